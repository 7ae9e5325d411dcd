import jax
import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.decomposition import PCA
from sklearn.neighbors import NearestNeighbors

from hubjax.math import geometry
from tests.helpers import blobs


def test_a_zero_vector_stays_zero_with_a_finite_gradient():
    zero = np.zeros((1, 3))
    assert not np.asarray(jax.jit(geometry.normalize)(zero)).any()
    assert np.isfinite(jax.jit(jax.grad(lambda x: geometry.normalize(x).sum()))(zero)).all()


@pytest.mark.parametrize("shape", [(5, 3), (33, 128), (100, 400)])
def test_gram(shape):
    x = np.random.default_rng(0).normal(size=shape)
    np.testing.assert_allclose(jax.jit(geometry.gram)(x), x @ x.T, atol=1e-3)


def test_distances_survive_a_large_offset():
    x = blobs([10, 10])[0] + 1000
    expected = cdist(x[:12], x[12:], "sqeuclidean")
    found = jax.jit(geometry.squared_distances)(x[:12], x[12:])
    np.testing.assert_allclose(found, expected, rtol=1e-4)


@pytest.mark.parametrize("block_entries", [2**24, 400])
def test_neighbours_match_scikit_learn_whole_and_in_blocks(monkeypatch, block_entries):
    monkeypatch.setattr(geometry, "_BLOCK_ENTRIES", block_entries)
    x, _ = blobs([20, 20, 13])
    expected = NearestNeighbors(n_neighbors=4).fit(x).kneighbors(return_distance=False)
    found = jax.jit(lambda x: geometry.nearest_neighbours(x, 4))(x)
    np.testing.assert_array_equal(found, expected)


def test_duplicates_are_not_their_own_neighbours_and_the_count_is_capped():
    found = jax.jit(geometry.nearest_neighbours, static_argnums=1)(np.ones((3, 2)), 10)
    assert [sorted(row) for row in found.tolist()] == [[1, 2], [0, 2], [0, 1]]


@pytest.mark.parametrize("dimensions", [8, 60])
def test_principal_coordinates_match_scikit_learn(dimensions):
    x, _ = blobs([10, 10], dimensions)
    found = jax.jit(geometry.principal_coordinates, static_argnums=1)(x - x.mean(0), 5)
    np.testing.assert_allclose(abs(found), abs(PCA(5).fit_transform(x)), atol=1e-3)
