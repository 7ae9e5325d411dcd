"""What users stored with the release opens whole, and what they left unfinished goes on."""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import hubjax
from hubjax import cli
from hubjax.backbones import load_backbone
from hubjax.evaluation import make_study
from tests.helpers import ROOT, unpickled

SAMPLES = ROOT / "tests/released/30f0814"
COMMANDS = json.loads((SAMPLES / "commands.json").read_text())
EXPECTED = dict(np.load(SAMPLES / "expected.npz"))
SAVED = json.loads((SAMPLES / "finished/results.json").read_text())

pytestmark = [
    pytest.mark.filterwarnings("ignore::UserWarning"),
    pytest.mark.usefixtures("among_copies"),
]


def with_students_intervals(row):
    """The release took 1.96 σ / √E, where 12 episodes need t = 2.201 and σ / √11."""
    factor = 2.200985 / 1.96 * (12 / 11) ** 0.5
    hubness = {measure: factor * value for measure, value in row["hubness_ci95"].items()}
    intervals = {field: factor * row[field] for field in ("ci95", "difference_ci95")}
    return row | intervals | {"hubness_ci95": hubness}


def assert_is_the_finished_run(results, computed_from=None, summarised_now=True):
    for row, saved in zip(results.rows, SAVED["results"], strict=True):
        saved = with_students_intervals(saved) if summarised_now else saved
        for field in saved.keys() - {"seconds"}:
            assert getattr(row, field) == pytest.approx(saved[field], abs=1e-5), field
    assert [vars(rank) for rank in results.ranking] == list(map(pytest.approx, SAVED["ranking"]))
    assert [choice.chosen for choice in results.tuning] == [c["chosen"] for c in SAVED["tuning"]]
    for part in ("per_episode", "predictions", "diagnostics"):
        for key, values in np.load(SAMPLES / f"finished/{part}.npz").items():
            margins = {"rel": 1e-3, "abs": 1e-3} if values.dtype.kind == "f" else {}
            found = getattr(results, part)[key]
            if key.endswith("/steps") and computed_from is not None:
                # The stopping tolerance is near float32's rounding, which differs by processor.
                assert found[:computed_from].tolist() == values[:computed_from].tolist(), key
                margins = {"abs": 1}
            if key.endswith("/descent") and computed_from is not None:
                found, values = found[0], values[0]  # Its interval is now Student's too.
            assert found == pytest.approx(values, **margins), key


def test_finished_results_give_their_report_and_only_its_files_are_replaced():
    before = Path("finished/report.md").read_text()
    assert cli.main(["report", "finished", "--formats=md,csv"]) == 0
    table = pd.read_csv("finished/tables/accuracy_1.csv", index_col=0)
    for row in SAVED["results"]:
        assert table.loc[row["embedding"], row["classifier"]] == pytest.approx(row["accuracy"])
        assert f"{row['accuracy']:.2f}" in before


def test_the_file_list_tells_a_released_report_from_the_users_files():
    Path("finished/notes.md").write_text("mine")
    hubjax.evaluate(output_dir="finished", overwrite=True, **COMMANDS["run"], seed=1)
    assert [path.name for path in Path("finished").glob("*.md")] == ["notes.md"]


def test_the_same_command_is_at_home_in_its_finished_folder():
    assert_is_the_finished_run(hubjax.evaluate(output_dir="finished", **COMMANDS["run"]))


def test_an_interrupted_run_goes_on():
    steps = []
    results = hubjax.evaluate(output_dir="interrupted", progress=steps.append, **COMMANDS["run"])
    assert steps[:2] == [4, 6]  # All of the tuning, and half of the test episodes.
    assert sum(steps) == 16
    assert_is_the_finished_run(results, computed_from=6)


def test_an_episode_file_replays_and_its_seed_draws_it_again():
    settings = {"embeddings": "cl2", "classifiers": "simpleshot", "batch_size": 2}
    replayed = hubjax.evaluate("features", episode_file="finished/episodes.npz", **settings)
    assert replayed.rows[0].accuracy == pytest.approx(SAVED["results"][0]["accuracy"])
    hubjax.evaluate("features", output_dir="again", ways=3, queries=4, episodes=12, **settings)
    np.testing.assert_equal(
        *(dict(np.load(f"{run}/episodes.npz")) for run in ("again", "finished"))
    )


@pytest.mark.parametrize("fingerprint", COMMANDS["fingerprints"], ids=lambda text: text[:8])
def test_a_released_run_keeps_its_fingerprint(fingerprint):
    settings = COMMANDS["fingerprints"][fingerprint]
    if settings.get("embeddings") == "all":  # As it was then.
        methods = unpickled("small_objects")["methods"]
        settings = {
            f"{kind}s": [method.name for method in methods if method.kind == kind]
            for kind in ("embedding", "classifier")
        }
    assert make_study(features="features", **settings).fingerprint == fingerprint


def test_extracted_features_open_and_the_same_weights_give_them_again():
    released = hubjax.load_features("extracted")
    assert released.labels.tolist() == ["ash"] * 4 + ["birch"] * 4
    assert released.contents.row_names[0] == "ash/0.png"
    assert cli.main([*COMMANDS["extract"], "--output_dir=again"]) == 0
    np.testing.assert_allclose(hubjax.load_features("again").features, released.features, atol=1e-5)
    assert (
        cli.main(["predict", "--support=extracted", "--query=again", "--classifier=simpleshot"])
        == 0
    )


def test_an_interrupted_training_goes_on(capsys):
    before = load_backbone(None, "training").network.conv1[0].kernel[...]
    assert cli.main([*COMMANDS["train"], "--output_dir=training"]) == 0
    assert "has 1 of the 2 steps" in capsys.readouterr().out
    after = load_backbone(None, "training").network.conv1[0].kernel[...]
    moved = abs(EXPECTED["trained_kernel"] - before).max()
    assert abs(EXPECTED["trained_kernel"] - after).max() < 0.05 * moved


@pytest.mark.parametrize("name", ["default", "nohub_s_siamese"])
def test_a_pickled_estimator_answers_as_it_did(name):
    shutil.rmtree("features")  # It was fitted with these as its base features.
    estimator = unpickled(name)
    assert estimator.classes_.tolist() == ["ash", "birch", "cedar"]
    found = estimator.predict_proba(EXPECTED["query"])
    if name == "default":  # `anchored` is at a later revision.
        assert estimator.model_.methods.name == "cl2/anchored"
        assert np.mean(found.argmax(1) == EXPECTED[name].argmax(1)) >= 0.85
    else:
        np.testing.assert_allclose(found, EXPECTED[name], atol=2e-3)
    again = pickle.loads(pickle.dumps(estimator))
    assert again.get_params() == estimator.get_params()
    np.testing.assert_array_equal(*(e.predict(EXPECTED["query"]) for e in (again, estimator)))


def test_pickled_results():
    results = unpickled("results")
    assert isinstance(results, hubjax.Results)
    assert results["cl2/simpleshot"] is results.rows[0]
    assert_is_the_finished_run(results, summarised_now=False)


def test_a_pickled_feature_set():
    data, again = unpickled("feature_set"), hubjax.load_features("features")
    assert isinstance(data, hubjax.FeatureSet)
    np.testing.assert_array_equal(data.features, again.features)
    settings = {"embeddings": "l2", "classifiers": "simpleshot", "episodes": 4}
    first, second = (hubjax.evaluate(source, **settings) for source in (data, again))
    assert (first.data, first.rows[0].accuracy) == (second.data, second.rows[0].accuracy)


def test_pickled_methods_and_records():
    found = unpickled("small_objects")
    assert [type(method)() for method in found["methods"]] == found["methods"]
    assert found["context"].class_shares().tolist() == pytest.approx([0, 1 / 3, 2 / 3])
    assert isinstance(found["embedded"], hubjax.Embedded)
    assert found["classified"].labels.tolist() == [0, 1]
    assert found["classified"].diagnostics == hubjax.Diagnostics(3)
    assert 0 < found["hubness"].robinhood_index < 1
    y = hubjax.laplacian.update(np.ones((31, 2)), np.zeros((31, 2)), found["graph"], 1.0)
    np.testing.assert_allclose(y, 0.5)
    assert found["preprocessing"].crop == 84
