import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.decomposition import PCA
from sklearn.neighbors import NearestNeighbors

from hubjax.math import geometry
from tests.helpers import blobs


def test_a_zero_vector_stays_zero_with_a_finite_gradient():
    zero = jnp.zeros((1, 3))
    assert not geometry.normalize(zero).any()
    assert np.isfinite(jax.grad(lambda x: geometry.normalize(x).sum())(zero)).all()


@pytest.mark.parametrize("shape", [(5, 3), (33, 128), (100, 400)])
def test_gram(shape):
    x = np.random.default_rng(0).normal(size=shape)
    np.testing.assert_allclose(geometry.gram(jnp.asarray(x)), x @ x.T, atol=1e-3)


def test_distances_survive_a_large_offset():
    x = blobs([10, 10])[0] + 1000
    expected = cdist(x[:12], x[12:], "sqeuclidean")
    np.testing.assert_allclose(geometry.squared_distances(x[:12], x[12:]), expected, rtol=1e-4)


@pytest.mark.parametrize("block_entries", [2**24, 400])
def test_neighbours_match_scikit_learn_whole_and_in_blocks(monkeypatch, block_entries):
    monkeypatch.setattr(geometry, "_BLOCK_ENTRIES", block_entries)
    x, _ = blobs([20, 20, 13])
    expected = NearestNeighbors(n_neighbors=4).fit(x).kneighbors(return_distance=False)
    np.testing.assert_array_equal(geometry.nearest_neighbours(jnp.asarray(x), 4), expected)


def test_duplicates_are_not_their_own_neighbours_and_the_count_is_capped():
    found = geometry.nearest_neighbours(jnp.ones((3, 2)), 10)
    assert [sorted(row) for row in found.tolist()] == [[1, 2], [0, 2], [0, 1]]


@pytest.mark.parametrize("dimensions", [8, 60])
def test_principal_coordinates_match_scikit_learn(dimensions):
    x, _ = blobs([10, 10], dimensions)
    found = geometry.principal_coordinates(x - x.mean(0), 5)
    np.testing.assert_allclose(abs(found), abs(PCA(5).fit_transform(x)), atol=1e-3)


@pytest.mark.parametrize("k", [1, 5, 9])
def test_kth_largest_counts_ties(k):
    values = np.random.default_rng(0).integers(0, 12, (30, 20)).astype(np.float32)
    found = jax.jit(geometry.kth_largest, static_argnums=1)(values, k)
    np.testing.assert_array_equal(found, np.sort(values)[:, [-k]])
