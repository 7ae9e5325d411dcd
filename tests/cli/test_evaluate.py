import json
import runpy
import shlex

import numpy as np
import pytest

from hubjax import cli
from hubjax.cli import evaluate
from hubjax.evaluation import make_study
from tests.helpers import ROOT, blobs

CHEAP = ["--embeddings=l2", "--classifiers=simpleshot", "--episodes=2", "--noreport"]


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved_results(folder):
    (path,) = folder.rglob("results.json")
    return json.loads(path.read_text())


@pytest.mark.optimised
def test_the_quickstart_gives_the_figures_in_the_readme(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["", f"--flagfile={ROOT}/experiments/quickstart.flags"])
    with pytest.raises(SystemExit, match=r"^0$"):
        runpy.run_module("experiments.main", run_name="__main__")
    done = capsys.readouterr()
    accuracy = {row["id"]: row["accuracy"] for row in saved_results(tmp_path)["results"]}
    assert accuracy["none/simpleshot"] == pytest.approx(74, abs=1)
    assert accuracy["nohub_s/simpleshot"] == pytest.approx(83, abs=1)
    assert "5-way 1-shot, balanced, 15 queries a class, 500 episodes, seed 0" in done.out
    assert f"{accuracy['nohub_s/simpleshot']:.2f} ±" in done.out
    assert "500/500" in done.err
    assert "Accuracy against hubness" in (tmp_path / done.out.split()[-1]).read_text()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--embeddings=nohubs"], "Did you mean nohub_s? Choose from: auto, bpa,"),
        (["--nohub.alpha=2"], "nohub.alpha must be a number at least 0 and at most 1"),
        (["--nohub.alhpa=0.1"], "Did you mean --nohub.alpha"),
        (["--shots=0"], "neither supports nor class features"),
        (["--shots=five"], "--shots=five"),
        (["--shots"], "Missing value for flag --shots"),
        (["--embeddings=l2,", "cl2"], "Unexpected argument 'cl2'"),
        (["--protocol=even"], "one of balanced"),
        (["--embeddings=tcpr"], "tcpr cannot run: it needs base features"),
        (["--baseline=cl2"], "Unknown baseline 'cl2'"),
        (["--protocol=effective", "--effective_ways=11"], "has only 10 classes"),
        (["--protocol=whole", "--support_fraction=0.001"], "leaves it no support"),
        (["--protocol=whole", "--memory_gib=0.01", *CHEAP], "Hubness cannot be measured"),
        (["--protocol=whole", "--memory_gib=0.05"], "nohub cannot run: one task of 1,797 points"),
        (["--class_prior=0:1"], "no weight for 1, 2,"),
        (["--class_prior=0:-1"], "one weight above 0"),
        (["--class_prior=ten:1"], "Unknown class_prior label 'ten'"),
        (["--sweep=nohub.alpha"], "sweep must be like"),
        (["--sweep=nohub.alhpa=1"], "Did you mean nohub.alpha"),
        (["--sweep=nohub.alpha=0.1,x"], "at most 1, not 'x'"),
        (["--sweep=laplacianshot.rectify=no"], "must be true or false"),
        (["--sweep=tim.tau=1,2"], "the run has no such method"),
        (["--sweep=ways=2,11"], "too few for 11 ways"),
        (["--sweep=ways=2,3", "--protocol=whole"], "fixed shape"),
        (["--tune=laplacianshot.lam=0.1,1"], "tune needs a val split"),
        (["--tune=ways=2,3"], "Unknown name to tune"),
        (["--published=tiered"], "nohub/tiered_resnet18"),
        (["--num_processes=2"], "Give all of --coordinator"),
        (["--split=val"], "digits has no splits"),
        (["--features=~nobody-here/x"], "does not exist"),
        (["--siamese.steps=10000000000"], "int32"),
        (["--ways=11"], "10 classes, too few for 11 ways"),
        (["--queries=174"], "Class 8 of digits has 174 examples, but 1 shots + 174 queries need"),
        (["--episode_file=absent.npz"], "absent.npz does not exist"),
        ([f"--output_dir={__file__}"], "a file is in the way"),
    ],
)
def test_bad_input_is_one_clear_error(capsys, arguments, message):
    assert cli.main(["evaluate", *arguments]) == 2
    assert message in capsys.readouterr().err


def test_help_shows_our_flags(capsys):
    assert cli.main(["evaluate", "--helpfull"]) == 0
    shown = capsys.readouterr().out
    for text in ("--episode_file", "--nohub_s.alpha=0.3", "--laplacianshot.graph", "at most 1"):
        assert text in shown


def test_missing_data_stops_and_offers_a_command_that_works(capsys, tmp_path):
    flagfile = f"--flagfile={ROOT}/experiments/tiered_5shot.flags"
    assert cli.main(["evaluate", flagfile, "--episodes=2", "--noreport"]) == 2
    error = capsys.readouterr().err
    assert "features/tiered_resnet18 has no features yet" in error
    assert "data/split/tiered (--split_dir)" in error
    assert "https://github.com/mboudiaf/TIM" in error
    assert not list(tmp_path.iterdir())

    assert cli.main(shlex.split(error.splitlines()[-1])[1:]) == 0
    saved = saved_results(tmp_path)
    assert (saved["data"]["source"], saved["settings"]["shots"]) == ("digits", 5)
    assert [row["id"] for row in saved["results"]] == [
        f"{embedding}/{classifier}"
        for embedding in ("cl2", "nohub", "nohub_s")
        for classifier in ("simpleshot", "laplacianshot")
    ]


@pytest.fixture(scope="module")
def many_classes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("many")
    for seed, split in enumerate(("train", "val", "test")):
        features, labels = blobs([20] * 20, seed=seed)
        np.savez(folder / f"{split}.npz", features=features, labels=labels)
    return folder


@pytest.mark.parametrize("path", sorted(ROOT.glob("experiments/*.flags")), ids=lambda p: p.stem)
def test_every_flag_file_makes_a_sound_plan(path, many_classes):
    arguments = [f"--flagfile={path}", f"--features={many_classes}", "--base_features="]
    given = evaluate.flag_set().parse(arguments, "")
    keywords = given.values_for(evaluate.Settings) | {"base_features": None}
    if keywords.get("class_features"):
        keywords["class_features"] = many_classes / "test.npz"
    study = make_study(parameters=given.parameters, **keywords)
    assert not any("no effect" in note and "settings of" not in note for note in study.notes)
    assert f"--flagfile=experiments/{path.name}" in path.read_text()


def test_runs_where_it_cannot_save(capsys, tmp_path):
    (tmp_path / "results").write_text("in the way")
    assert cli.main(["evaluate", *CHEAP]) == 0
    shown = capsys.readouterr()
    assert "l2/simpleshot" in shown.out
    assert "nothing will be saved" in shown.err
