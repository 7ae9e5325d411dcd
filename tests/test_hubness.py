import hypothesis
import jax.numpy as jnp
import numpy as np
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from scipy.stats import skew

from hubjax import geometry
from hubjax.hubness import k_occurrence, measure_hubness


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
    np.testing.assert_array_equal(k_occurrence(jnp.asarray(z), 5), plain_counts(z, 5))


def test_equal_counts_have_no_skewness():
    found = measure_hubness(np.random.default_rng(0).normal(size=(4, 3)))
    np.testing.assert_array_equal(found, [np.nan, 0, 0, 0])
