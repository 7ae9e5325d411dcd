import numpy as np
import pytest

from hubjax import FeatureSet, InputError
from hubjax.episodes.replay import Replay

DATA = FeatureSet(np.ones((12, 1)), np.arange(12) // 4)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"support": [[0, 4]]}, "no array named query"),
        ({"support": [[0, 4]], "query": [[12]]}, "has 12 rows"),
        ({"support": [[0, 4]], "query": [[-1]]}, "from -1"),
        ({"support": [[0, 4]], "query": [[1.0]]}, "whole row indices"),
        ({"support": [0, 4], "query": [1]}, "a line per episode"),
        ({"support": [[0, 4]], "query": [[1], [2]]}, "1 episodes and queries for 2"),
        ({"support": [[0, 4]], "query": [[4]]}, "row 4 among both"),
        ({"support": [[0, 4]], "query": [[8]]}, "class 2, which has no support"),
        ({"support": [[0, 1]], "query": [[2]]}, "only one class"),
        ({"support": [[0, 4, 5], [0, 4, 8]], "query": [[1], [1]]}, "Episode 1 .* 3 classes"),
        ({"support": [[0, 4]], "query": [[1]], "format_version": 2}, "Upgrade"),
    ],
)
def test_bad_files(tmp_path, arrays, message):
    np.savez(tmp_path / "episodes.npz", **arrays)
    with pytest.raises(InputError, match=message):
        Replay(data=DATA, path=tmp_path / "episodes.npz")


def test_uneven_episodes_are_described_as_such(tmp_path):
    np.savez(tmp_path / "episodes.npz", support=[[0, 1, 4]] * 3, query=[[2, 3]] * 3)
    replay = Replay(data=DATA, path=tmp_path / "episodes.npz", episodes=2)
    assert replay.describe().startswith("2-way uneven shots, 2 unbalanced queries, 2 episodes")
    assert replay.record()["shots"] is None
