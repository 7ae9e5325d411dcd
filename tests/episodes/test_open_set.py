import numpy as np
import pytest
from scipy import stats

from hubjax import FeatureSet, InputError
from hubjax.episodes import Protocol
from hubjax.episodes.replay import Replay
from hubjax.math.statistics import class_counts

LABELS = np.random.default_rng(0).permutation(np.repeat(np.arange(8), [6] * 4 + [30] * 4))
DATA = FeatureSet(np.ones((len(LABELS), 1)), LABELS)
SIZES = {"data": DATA, "ways": 3, "shots": 2, "queries": 4}


def protocol(**settings):
    return Protocol.named("open", **SIZES | {"outlier_ways": 4} | settings)


@pytest.mark.parametrize("broad", [False, True])
def test_outliers_are_distinct_rows_of_other_classes_added_to_the_balanced_episode(broad):
    support, query = protocol(broad_outliers=broad).draw(range(500))
    balanced = Protocol.named("balanced", **SIZES).draw(range(500))
    np.testing.assert_array_equal(support, balanced.support)
    assert np.diff(np.sort(np.hstack([support, query]))).all()
    is_outlier = protocol(broad_outliers=broad).batch(range(500)).query_labels < 0
    inliers, outliers = (query[kind].reshape(500, -1) for kind in (~is_outlier, is_outlier))
    np.testing.assert_array_equal(np.sort(inliers), np.sort(balanced.query))
    assert outliers.shape == (500, 16)
    assert (set(class_counts(LABELS[outliers], 8).flat) == {0, 4}) != broad
    assert np.ptp(is_outlier.mean(0)) < 0.15  # A position does not give an outlier away.
    assert stats.chisquare(np.bincount(outliers.flat)[LABELS == 7]).pvalue > 1e-3
    assert np.bincount(LABELS[outliers].flat) / outliers.size == pytest.approx(1 / 8, abs=0.02)


@pytest.mark.parametrize(("broad", "checksum"), [(False, 5111248), (True, 5097658)])
def test_an_episode_depends_on_the_seed_and_its_number_alone(broad, checksum):
    many = protocol(broad_outliers=broad).draw(range(200)).query
    np.testing.assert_array_equal(
        protocol(broad_outliers=broad).draw(range(90, 99))[1], many[90:99]
    )
    assert (protocol(broad_outliers=broad, seed=1).draw(range(200)).query != many).mean() > 0.9
    assert (many * np.arange(28)).sum() == checksum


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"outlier_ways": 6}, "too few for 3 ways and 6 more"),
        ({"ways": 8, "broad_outliers": True}, "too few for 8 ways and 1 more"),
        ({"ways": 6, "broad_outliers": True}, "hardly ever supply 16 outliers"),
    ],
)
def test_too_little_data(settings, message):
    with pytest.raises(InputError, match=message):
        protocol(**settings)


@pytest.mark.parametrize(
    ("query", "mark", "message"),
    [
        ([1, 8], False, "class 2, which has no support"),
        ([1, 5], True, "no outlier"),
        ([8, 9], True, "no inlier"),
        ([1, 8], [True, True], "must be one value"),
    ],
)
def test_a_file_must_hold_what_it_declares(tmp_path, query, mark, message):
    np.savez(tmp_path / "e.npz", support=[[0, 4]], query=[query], open_set=mark)
    with pytest.raises(InputError, match=message):
        Replay(data=FeatureSet(np.ones((12, 1)), np.arange(12) // 4), path=tmp_path / "e.npz")
