import errno
import json
import re
import subprocess
import sys
import time

import numpy as np
import pytest

import hubjax
from hubjax import InputError
from hubjax.evaluation import resuming
from hubjax.evaluation.engine import Engine
from tests.helpers import environment


@pytest.fixture
def run(feature_dir, tmp_path):
    def run(**changes):
        settings = {"embeddings": "cl2", "classifiers": "laplacianshot", "episodes": 4, **changes}
        return hubjax.evaluate(feature_dir, output_dir=tmp_path, **settings)

    return run


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.glob("[!.]*")}


def test_the_folder_describes_the_run(run, feature_dir, tmp_path):
    results = run(parameters={"laplacianshot.lam": 0.3}, save_predictions=True)
    saved = json.loads((tmp_path / "results.json").read_text())
    assert saved["format_version"] == 1
    assert saved["data"]["source"] == str(feature_dir / "test.npz")
    assert saved["data"]["base"]["source"] == str(feature_dir / "train.npz")
    assert {"hubjax", "jax"} <= saved["versions"].keys()
    (row,) = saved["results"]
    assert row["accuracy"] == results.rows[0].accuracy
    assert row["parameters"]["laplacianshot.lam"] == 0.3
    assert row["protocol"]["episodes"] == saved["settings"]["episodes"] == 4
    assert list(np.load(tmp_path / "predictions.npz")) == [row["id"]] == ["cl2/laplacianshot"]
    assert np.load(tmp_path / "per_episode.npz")["cl2/laplacianshot/converged"].shape == (4,)
    assert np.load(tmp_path / "diagnostics.npz")["cl2/laplacianshot/history"].shape == (51,)


def test_other_results_are_replaced_only_on_request(run, feature_dir, tmp_path):
    run(save_predictions=True)
    run(batch_size=1)
    before = contents(tmp_path)
    assert "predictions.npz" in before
    for change, difference in (
        ({"seed": 1}, "seed=0, and this run has 1"),
        ({"episodes": 3}, "episodes=4, and this run has 3"),
        ({"split": "val"}, "other features"),
        ({"base_features": feature_dir / "val.npz"}, "other base features"),
        ({"classifiers": "simpleshot"}, "cl2/laplacianshot: this run lacks that pair"),
        ({"parameters": {"laplacianshot.lam": 0.1}}, "lam=0.7, and this run has 0.1"),
    ):
        with pytest.raises(InputError, match=f"{difference}.*--overwrite"):
            run(**change)
    assert contents(tmp_path) == before
    run(seed=1, overwrite=True)
    assert contents(tmp_path).keys() == before.keys() - {"predictions.npz"}


def test_a_full_disk_loses_nothing(run, tmp_path, monkeypatch):
    run()
    before = contents(tmp_path)

    def fail(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(np, "savez", fail)
    with pytest.raises(InputError, match="No space left"):
        run(seed=1, overwrite=True)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("failure", [KeyboardInterrupt, InputError])
def test_an_interrupted_run_goes_on_and_ends_with_the_same_figures(
    run, tmp_path, monkeypatch, failure
):
    settings = {"episodes": 40, "batch_size": 2, "save_predictions": True, "tune_episodes": 4}
    settings |= {"sweep": "shots=1,2", "tune": "laplacianshot.lam=0.1,1"}
    computed, compute = [], Engine.compute

    def stop(_):
        if len(computed) >= 34:
            raise failure

    monkeypatch.setattr(Engine, "compute", lambda e, at: computed.append(at) or compute(e, at))
    with pytest.raises(failure):
        run(progress=stop, **settings)
    assert not contents(tmp_path)
    with pytest.raises(InputError, match="other settings or other data"):
        run(**settings, seed=1)
    computed.clear()
    monkeypatch.setattr(resuming, "first_change", lambda *_: None)  # Only new work is counted.
    resumed = run(**settings)
    assert 0 < len(computed) < 16
    assert [path.name for path in tmp_path.glob(".*") if path.is_dir()] == []
    unbroken = run(**settings, overwrite=True)
    for part in ("per_episode", "predictions", "diagnostics", "tuning"):
        np.testing.assert_equal(getattr(resumed, part), getattr(unbroken, part))


@pytest.mark.slow
def test_a_killed_run_goes_on_and_keeps_others_out_meanwhile(tmp_path):
    flags = ["--embeddings=l2", "--classifiers=simpleshot", "--episodes=15000", "--noreport"]
    command = ["evaluate", *flags, "--queries=2", "--batch_size=4", f"--output_dir={tmp_path}"]
    with subprocess.Popen([sys.executable, "-m", "hubjax", *command], env=environment()) as first:
        while not list(tmp_path.glob(".unfinished-*/*.npz")):
            assert first.poll() is None
            time.sleep(0.02)
        with pytest.raises(InputError, match="Another run is writing"):
            hubjax.evaluate(output_dir=tmp_path, embeddings="l2", overwrite=True)
        first.kill()
    settings = {"embeddings": "l2", "classifiers": "simpleshot", "episodes": 15000, "queries": 2}
    steps, saved = [], max(np.load(path)["done"] for path in tmp_path.glob(".unfinished-*/*.npz"))
    resumed = hubjax.evaluate(output_dir=tmp_path, progress=steps.append, **settings)
    assert steps[0] == saved
    assert sum(steps) == 15000
    key = "l2/simpleshot/accuracy"
    np.testing.assert_equal(resumed.per_episode[key], hubjax.evaluate(**settings).per_episode[key])


def upgrade(monkeypatch):
    """Changes the release's number in every module, since each holds its own reference to it."""
    released = hubjax.__version__
    for name, module in list(sys.modules.items()):
        if name.partition(".")[0] == "hubjax":
            for attribute, value in list(vars(module).items()):
                if value is released:
                    monkeypatch.setattr(module, attribute, "9.0")


def test_an_upgrade_computes_only_the_rows_of_a_revised_method_again(run, tmp_path, monkeypatch):
    settings = {"classifiers": "simpleshot,laplacianshot", "episodes": 8, "batch_size": 2}
    with pytest.raises(ZeroDivisionError):
        run(progress=lambda _: 1 / 0, **settings)
    (piece,) = tmp_path.glob(".unfinished-*/*.npz")
    marked = dict(np.load(piece))
    marked["seconds/cl2/simpleshot"] = 1000.0
    marked["per_episode/cl2/laplacianshot/accuracy"] *= -1
    np.savez(piece, **marked)

    upgrade(monkeypatch)
    monkeypatch.setattr(hubjax.Classifier.registered()["laplacianshot"], "revision", 2)
    with pytest.warns(UserWarning, match="laplacianshot: its figures .* another revision"):
        found = run(**settings)
    assert json.loads(contents(tmp_path)["results.json"])["versions"]["hubjax"] == "9.0"
    assert found["cl2/simpleshot"].seconds > 1000
    fresh = run(**settings, overwrite=True)
    assert fresh.notes == []
    np.testing.assert_equal(found.per_episode, fresh.per_episode)


def test_nothing_that_another_revision_saved_stays(run, tmp_path, monkeypatch):
    expected = run(save_predictions=True).predictions
    np.savez(tmp_path / "predictions.npz", **{id: 0 * labels for id, labels in expected.items()})
    monkeypatch.setattr(hubjax.Embedding.registered()["cl2"], "revision", 2)
    with pytest.warns(UserWarning, match="cl2: its figures"):
        run()
    np.testing.assert_equal(dict(np.load(tmp_path / "predictions.npz")), expected)
    assert json.loads(contents(tmp_path)["results.json"])["revisions"]["cl2"] == 2


def test_only_a_method_that_a_journal_holds_is_said_to_be_revised(run, monkeypatch):
    monkeypatch.setattr(hubjax.Classifier.registered()["simpleshot"], "revision", 2)
    settings = {"classifiers": "simpleshot,laplacianshot", "tune": "laplacianshot.lam=0.1,1"}
    with pytest.raises(ZeroDivisionError):  # While tuning, which does not involve simpleshot.
        run(progress=lambda _: 1 / 0, tune_episodes=4, **settings)
    assert run(tune_episodes=4, **settings).notes == []


def test_a_truncated_summary_is_named_as_such(run, tmp_path):
    run()
    summary = tmp_path / "results.json"
    summary.write_bytes(summary.read_bytes()[:200])
    with pytest.raises(InputError, match=r"truncated or damaged.*--overwrite"):
        run()
    run(overwrite=True)
    assert json.loads(summary.read_text())["results"]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda saved: saved["results"][0].update(accuracy="high"), "$.results[0].accuracy"),
        (lambda saved: saved["results"][0].pop("ci95"), "missing required field `ci95`"),
        (lambda saved: saved["data"].pop("fingerprint"), "missing required field `fingerprint`"),
        (lambda saved: saved.update(results=[]), "$.results"),
    ],
)
def test_an_edited_summary_is_refused_with_the_place_of_the_fault(run, tmp_path, damage, message):
    run()
    saved = json.loads((tmp_path / "results.json").read_text())
    damage(saved)
    (tmp_path / "results.json").write_text(json.dumps(saved))
    with pytest.raises(InputError, match=rf"truncated or damaged.*{re.escape(message)}"):
        hubjax.load_results(tmp_path)


def test_a_path_that_is_not_utf8_is_read_back(run, tmp_path):
    run()
    saved = json.loads((tmp_path / "results.json").read_text())
    saved["data"]["source"] = saved["settings"]["features"] = "n\udcfc.npz"
    (tmp_path / "results.json").write_text(json.dumps(saved))
    assert hubjax.load_results(tmp_path).data["source"] == "n\udcfc.npz"


def test_damaged_arrays_are_computed_again(run, tmp_path):
    expected = run().per_episode
    (tmp_path / "per_episode.npz").write_bytes(b"PK")
    with pytest.warns(UserWarning, match="The saved rows are computed again"):
        run()
    np.testing.assert_equal(hubjax.load_results(tmp_path).per_episode, expected)


def test_an_interruption_while_new_rows_catch_up_loses_neither_kind(run, tmp_path):
    settings = {"episodes": 8, "batch_size": 2}
    first = run(**settings)
    both = {"classifiers": "simpleshot,laplacianshot", **settings}
    with pytest.raises(ZeroDivisionError):
        run(progress=lambda _: 1 / 0, **both)
    (piece,) = tmp_path.glob(".unfinished-*/*.npz")
    np.savez(piece, **{**np.load(piece), "seconds/cl2/simpleshot": 1000.0})
    resumed = run(**both)
    assert resumed.seconds["cl2/simpleshot"] > 1000
    assert resumed.seconds["cl2/laplacianshot"] == first.seconds["cl2/laplacianshot"]
    np.testing.assert_equal(resumed.per_episode, run(overwrite=True, **both).per_episode)


def test_a_second_run_is_kept_out_of_the_folder(run):
    def intrude(_):
        run(overwrite=True)

    with pytest.raises(InputError, match="Another run is writing"):
        run(progress=intrude)


def test_private_results_stay_private_when_they_are_replaced(run, tmp_path):
    run()
    (tmp_path / "results.json").chmod(0o600)
    run(overwrite=True)
    assert (tmp_path / "results.json").stat().st_mode & 0o777 == 0o600
