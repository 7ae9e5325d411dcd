"""A folder of results grows by new rows and episodes, and keeps what it has."""

import numpy as np
import pytest

import hubjax
from hubjax import InputError, cli
from hubjax.evaluation.engine import Engine

START = {"embeddings": "cl2", "classifiers": "laplacianshot", "episodes": 4, "batch_size": 4}


@pytest.fixture
def run(feature_dir, tmp_path, monkeypatch):
    """Returns the results, and the first and last episode that was computed, by row."""
    computed, compute = {}, Engine.compute

    def watched(engine, episodes):
        for variant in engine._plan.variants:
            computed.setdefault(variant.id, []).extend(episodes)
        return compute(engine, episodes)

    monkeypatch.setattr(Engine, "compute", watched)
    monkeypatch.setattr("hubjax.evaluation.resuming.first_change", lambda *_: None)  # Not new work.

    def run(**changes):
        computed.clear()
        results = hubjax.evaluate(feature_dir, **{**START, "output_dir": tmp_path, **changes})
        return results, {id: (min(done), max(done)) for id, done in computed.items()}

    return run


def assert_same(found, expected):
    assert [row.id for row in found.rows] == [row.id for row in expected.rows]
    assert found.tuning == expected.tuning
    np.testing.assert_equal(found.predictions, expected.predictions)
    assert found.per_episode.keys() == expected.per_episode.keys()
    for key, values in expected.per_episode.items():
        # Another batch size rounds differently, which can take a convergence test one step more.
        slack = 1 if key.endswith("steps") else 1e-5
        np.testing.assert_allclose(found.per_episode[key], values, atol=slack)
    assert found.diagnostics.keys() == expected.diagnostics.keys()
    for key in (key for key in found.diagnostics if key.endswith("descent")):
        np.testing.assert_allclose(found.diagnostics[key], expected.diagnostics[key], atol=1e-4)


def test_only_new_rows_and_new_episodes_are_computed(run, tmp_path):
    first, _ = run(save_predictions=True)
    again, computed = run()
    assert computed == {}
    assert again.rows == first.rows == hubjax.load_results(tmp_path).rows

    more = {"classifiers": "simpleshot,laplacianshot", "sweep": "laplacianshot.lam=0.1,0.7"}
    old, new = (f"cl2/laplacianshot laplacianshot.lam={lam}" for lam in (0.7, 0.1))
    assert run(**more)[1] == dict.fromkeys(["cl2/simpleshot", new], (0, 3))
    grown, computed = run(**more, episodes=8)
    assert computed == dict.fromkeys(["cl2/simpleshot", new, old], (4, 7))
    fresh, computed = run(**more, episodes=8, overwrite=True, save_predictions=True)
    assert computed[old] == (0, 7)
    assert_same(grown, fresh)
    assert_same(hubjax.load_results(tmp_path / "results.json"), fresh)


def test_a_run_that_lacks_saved_rows_or_episodes_is_refused(run):
    run()
    for change in ({"episodes": 3}, {"classifiers": "simpleshot"}, {"precision": "fast"}):
        with pytest.raises(InputError, match="--overwrite"):
            run(**change)


def test_tuning_is_not_repeated_and_a_swept_seed_reuses_its_run(run):
    tune = {"tune": "laplacianshot.lam=0.1,1", "tune_episodes": 4}
    run(**tune)
    grown, computed = run(**tune, sweep="seed=0,1")
    assert computed
    assert all("seed=1" in id for id in computed)
    assert_same(grown, run(**tune, sweep="seed=0,1", overwrite=True)[0])


def test_each_swept_protocol_value_gives_the_episodes_of_its_own_run(run):
    fixed = {"classifiers": "simpleshot", "protocol": "dirichlet", "output_dir": None}
    swept, _ = run(**fixed, sweep={"concentration": [0.5, 9], "seed": [3, 4]})
    alone, _ = run(**fixed, concentration=9, seed=3)
    frame = swept.to_frame()
    assert frame["accuracy"].nunique() == 4
    row = frame.query("concentration == 9 and seed == 3").iloc[0]
    assert (row["accuracy"], row["cl2.centre"]) == (alone.rows[0].accuracy, "base")


def test_the_command_prints_a_finished_folder_as_it_was(tmp_path, capsys):
    command = ["evaluate", "--embeddings=l2", "--classifiers=simpleshot", "--episodes=2"]
    assert cli.main([*command, f"--output_dir={tmp_path}", "--noreport"]) == 0
    first = capsys.readouterr().out
    assert cli.main([*command, f"--output_dir={tmp_path}", "--noreport"]) == 0
    assert capsys.readouterr().out == first.replace("Saved to", "Read from")
