import errno
import json

import numpy as np
import pytest

import hubjax
from hubjax import InputError


@pytest.fixture
def run(feature_dir, tmp_path):
    def run(**changes):
        settings = {"embeddings": "cl2", "classifiers": "laplacianshot", "episodes": 4, **changes}
        return hubjax.evaluate(feature_dir, output_dir=tmp_path, **settings)

    return run


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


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


def test_other_results_are_replaced_only_on_request(run, tmp_path):
    run(save_predictions=True)
    run(batch_size=1)
    before = contents(tmp_path)
    assert "predictions.npz" in before
    for change in ({"seed": 1}, {"split": "val"}, {"parameters": {"laplacianshot.lam": 0.1}}):
        with pytest.raises(InputError, match="other settings or other data"):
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
