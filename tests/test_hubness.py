import hypothesis
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from scipy.stats import norm, skew
from sklearn.neighbors import NearestNeighbors

from hubjax import InputError
from hubjax.hubness import (
    hubness_from_distances,
    hubness_from_neighbours,
    k_occurrence,
    measure_hubness,
)
from hubjax.math import geometry


def plain_counts(z, k):
    distances = cdist(z, z)
    return (distances <= np.sort(distances, axis=1)[:, [k]]).sum(0) - 1


@hypothesis.given(st.integers(0, 999), st.sampled_from([1, 5]), st.booleans())
def test_measures_match_scipy_also_with_ties(seed, k, on_a_grid):
    z = np.random.default_rng(seed).normal(size=(40, 3 if on_a_grid else 30))
    z = z.round() if on_a_grid else z
    counts = plain_counts(z, k)
    expected = [
        skew(counts),
        counts[counts >= 2 * k].sum() / (40 * k),
        np.mean(counts == 0),
        abs(counts - counts.mean()).sum() / (2 * counts.sum()),
    ]
    np.testing.assert_allclose(measure_hubness(z, k=k), expected, atol=1e-5)


def test_counts_in_blocks(monkeypatch):
    monkeypatch.setattr(geometry, "_BLOCK_ENTRIES", 300)
    z = np.random.default_rng(0).normal(size=(43, 10))
    np.testing.assert_array_equal(k_occurrence(jnp.asarray(z), k=5), plain_counts(z, 5))


@pytest.mark.parametrize("reduction", ["csls", "local_scaling", "nicdm", "mutual_proximity"])
def test_a_reduction_gives_the_neighbours_of_its_published_distance(reduction, monkeypatch):
    monkeypatch.setattr(geometry, "_BLOCK_ENTRIES", 1000)
    z = np.random.default_rng(0).normal(size=(67, 40)) + 1
    d = cdist(z, z, "cosine" if reduction == "csls" else "euclidean")
    near = np.sort(d)[:, 1:]
    farther = norm.sf(d, near.mean(1), near.std(1))
    secondary = {
        "csls": 2 * d - np.add.outer(*[near[:, :10].mean(1)] * 2),
        "local_scaling": 1 - np.exp(-(d**2) / np.outer(near[:, 4], near[:, 4])),
        "nicdm": d / np.sqrt(np.outer(*[near[:, :5].mean(1)] * 2)),
        "mutual_proximity": 1 - farther * farther.T,
    }[reduction]
    found = measure_hubness(z, reduction=reduction)
    np.testing.assert_allclose(found, hubness_from_distances(secondary), atol=1e-6)
    assert found.skewness < skew(plain_counts(z, 5)) / 2


def test_equal_counts_have_no_skewness():
    found = measure_hubness(np.random.default_rng(0).normal(size=(4, 3)))
    np.testing.assert_array_equal(found, [np.nan, 0, 0, 0])


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_points_distances_and_neighbour_lists_agree(metric):
    z = np.random.default_rng(0).normal(size=(40, 30)) + 1
    index = NearestNeighbors(metric=metric).fit(z)
    expected = measure_hubness(z, metric=metric)
    for found in (
        hubness_from_distances(cdist(z, z, metric)),
        hubness_from_neighbours(index.kneighbors(n_neighbors=5)[1]),
        hubness_from_neighbours(
            index.kneighbors(z, 6)[1].astype(np.uint8)
        ),  # With the point itself.
        hubness_from_neighbours(index.kneighbors(z, 9)[1], k=5),
    ):
        np.testing.assert_allclose(found, expected, atol=1e-6)


def test_integers_do_not_overflow_and_a_duplicate_is_not_the_point_itself():
    z = np.random.default_rng(0).integers(0, 256, (20, 30), np.uint8).repeat(2, axis=0)
    np.testing.assert_array_equal(k_occurrence(z, k=1), 1)
    distances = cdist(z, z, "sqeuclidean").astype(np.int32)
    np.testing.assert_allclose(hubness_from_distances(distances), measure_hubness(z), atol=1e-6)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: measure_hubness(np.eye(3), metric="manhattan"), "Choose from: euclidean, cosine"),
        (lambda: measure_hubness(np.eye(3), k=0), "at least 1"),
        (lambda: hubness_from_distances(np.ones((3, 4))), "square"),
        (lambda: hubness_from_distances(np.full((3, 3), np.nan)), "no NaN"),
        (lambda: hubness_from_neighbours([[1], [-1]]), "from 0 to n - 1"),
        (lambda: hubness_from_neighbours([[1], [2], [0]], k=2), "only 1 others"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(InputError, match=message):
        call()
