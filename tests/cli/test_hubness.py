import numpy as np
import pytest
from scipy.stats import skew
from sklearn.neighbors import NearestNeighbors

from hubjax import cli


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_reports_the_measures_and_the_worst_hub_of_unlabelled_rows(tmp_path, capsys, metric):
    z = np.random.default_rng(0).normal(size=(40, 30)) + 1
    np.savez(tmp_path / "z.npz", features=z, names=[f"row\x1b{i}" for i in range(40)])
    assert (
        cli.main(["hubness", f"--features={tmp_path}/z.npz", f"--metric={metric}", "--top=1"]) == 0
    )
    counts = np.bincount(
        NearestNeighbors(metric=metric).fit(z).kneighbors()[1].ravel(), minlength=40
    )
    printed, hub = capsys.readouterr().out, counts.argmax()
    assert f"{skew(counts):.4f}" in printed
    assert printed.split()[-3:] == [str(hub), rf"row\x1b{hub}", str(counts.max())]


def test_one_point_is_too_few(tmp_path, capsys):
    np.save(tmp_path / "z.npy", np.ones((1, 3)))
    assert cli.main(["hubness", f"--features={tmp_path}/z.npy"]) == 2
    assert "at least two points" in capsys.readouterr().err
