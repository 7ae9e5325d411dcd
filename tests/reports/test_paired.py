"""Tables across runs: pairing, averages, bold figures and display names."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import hubjax
from hubjax import cli
from hubjax.reports.table import Column, Number
from tests.helpers import blobs, half_interval


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """Each of two embeddings in a run of its own, on each of two sets."""
    folder, found = tmp_path_factory.mktemp("runs"), {}
    for seed, data in enumerate(("birds", "cars")):
        features, labels = blobs([20] * 6, seed=seed, noise=2)
        np.savez(folder / data, features=features, labels=labels)
        for embedding in ("none", "l2"):
            found[data, embedding] = hubjax.evaluate(
                folder / f"{data}.npz",
                embeddings=embedding,
                classifiers="simpleshot",
                episodes=8,
                output_dir=folder / f"run-{data}-{embedding}",
            ).per_episode[f"{embedding}/simpleshot/accuracy"]
    return [str(path) for path in sorted(folder.glob("run-*"))], found


def test_rows_of_different_runs_are_paired_and_averaged(runs, tmp_path):
    folders, found = runs
    flags = ["--baseline=none/simpleshot", "--rename=l2:Ours & co", "--rename=cars:Cars", "--holm"]
    flags += [f"--output_dir={tmp_path}", "--formats=csv,tex,md"]
    assert cli.main(["report", *folders, *flags]) == 0
    gaps = found["birds", "l2"] - found["birds", "none"]
    differences = pd.read_csv(tmp_path / "tables/differences.csv", index_col=0)
    assert differences.loc["l2/simpleshot"].iloc[:2].tolist() == pytest.approx(
        [gaps.mean(), half_interval(gaps)]
    )
    summary = pd.read_csv(tmp_path / "tables/summary.csv", index_col=0)
    average = np.mean([found["birds", "l2"], found["cars", "l2"]])
    assert summary.loc["l2/simpleshot", "Average"] == pytest.approx(average)
    latex = (tmp_path / "tables/summary_float.tex").read_text()
    for text in (r"Ours \& co + SimpleShot", "Cars, 5-way", "8 episodes of the balanced", "Holm"):
        assert text in latex
    assert "| Ours &amp; co + SimpleShot |" in (tmp_path / "report.md").read_text()


@pytest.mark.parametrize(
    ("flag", "message"), [("--baseline=cl2/tim", "Unknown baseline"), ("--rename=l3:x", "one of")]
)
def test_unknown_names(runs, flag, message, capsys):
    assert cli.main(["report", *runs[0], flag]) == 2
    assert message in capsys.readouterr().err


def test_bold_follows_scipys_paired_test_and_holms_correction():
    rng = np.random.default_rng(0)
    best, noise = rng.normal(80, 10, 50), stats.zscore(rng.normal(size=50))
    samples = {gap: best - gap + noise * (gap > 0) for gap in (0, 0.1, 0.26, 0.34, 1)}
    cells = {gap: Number(values.mean(), None, (values,)) for gap, values in samples.items()}
    p = [stats.ttest_rel(best, samples[gap], alternative="greater").pvalue for gap in (0.26, 0.34)]
    assert p[1] < 0.05 / 3 < 0.05 / 2 < p[0] < 0.05
    assert Column("", cells, best="high").winners() == {0, 0.1}
    assert Column("", cells, best="high").winners(holm=True) == {0, 0.1, 0.26}


@pytest.mark.parametrize("saved_by_row", [True, False])
def test_revisions_of_a_method_are_never_merged(runs, tmp_path, saved_by_row):
    birds, _, cars, _ = runs[0]
    revised = shutil.copytree(cars, tmp_path / "revised")
    summary = json.loads((revised / "results.json").read_text())
    summary["revisions"]["l2"] = 2
    summary["results"][0]["embedding_revision"] = "2" if saved_by_row else None
    (revised / "results.json").write_text(json.dumps(summary))
    flags = [f"--output_dir={tmp_path}", "--formats=csv"]
    assert cli.main(["report", birds, str(revised), runs[0][1], *flags]) == 0
    for name in ("summary", "nohub_tables6_9"):
        table = pd.read_csv(tmp_path / f"tables/{name}.csv", index_col=0)
        assert sorted(table.index) == [
            "l2/simpleshot l2.revision=1",
            "l2/simpleshot l2.revision=2",
            "none/simpleshot",
        ]
        assert table.filter(like="Average").isna().all(axis=None)
