import hypothesis
import jax
import numpy as np
import pytest
from hypothesis import strategies as st
from scipy.special import softmax
from scipy.stats import entropy

from hubjax.affinity import joint_probabilities, search_sharpness
from tests.helpers import episode, unit


def plain_probabilities(x, perplexity, labels):
    similarity = unit(x) @ unit(x).T
    if labels is not None:
        similarity[: len(labels), : len(labels)] = np.where(labels[:, None] == labels, 1, -1)
    np.fill_diagonal(similarity, -1)
    rows = []
    for row in similarity:
        beta, low, high = 1.0, None, None
        for _ in range(20):
            excess = entropy(softmax(beta * row)) - np.log(perplexity)
            if abs(excess) <= 0.01 * np.log(perplexity):
                break
            if excess > 0:
                low, beta = beta, 2 * beta if high is None else (beta + high) / 2
            else:
                high, beta = beta, beta / 2 if low is None else (beta + low) / 2
        rows.append(softmax(beta * row))
    return np.maximum((np.array(rows) + np.array(rows).T) / (2 * len(x)), 1e-12)


@pytest.mark.parametrize("supervised", [False, True])
@pytest.mark.parametrize("perplexity", [5, 20, 500])
def test_matches_a_row_by_row_search_in_float64(supervised, perplexity):
    x, labels, _ = episode([2, 3, 1], [10, 10, 10])
    labels = labels if supervised else None
    found = joint_probabilities(x, perplexity, support_labels=labels)
    np.testing.assert_allclose(found, plain_probabilities(x, perplexity, labels), rtol=2e-4)


@hypothesis.given(st.integers(0, 999), st.floats(2, 28), st.sampled_from([0.1, 0.01, 0.001]))
def test_the_search_reaches_its_tolerance(seed, perplexity, tolerance):
    similarity = np.random.default_rng(seed).uniform(-1, 1, (8, 30))
    beta = np.asarray(search_sharpness(similarity, perplexity, tolerance=tolerance))
    reached = entropy(softmax(beta[:, None] * similarity, axis=1), axis=1)
    np.testing.assert_allclose(reached, np.log(perplexity), rtol=tolerance + 1e-5)


@hypothesis.given(st.integers(0, 999), st.floats(1.01, 1000), st.integers(0, 12))
def test_is_a_symmetric_distribution_despite_zeros_and_duplicates(seed, perplexity, copies):
    x = np.random.default_rng(seed).normal(size=(12, 4))
    x[:copies], x[-1] = x[0], 0
    p = np.asarray(joint_probabilities(x, perplexity))
    np.testing.assert_allclose(p, p.T, rtol=1e-6)
    assert p.sum() == pytest.approx(1, abs=1e-5)


def test_gradients_reach_the_features():
    x, *_ = episode([1, 1], [5, 5])
    gradient = np.asarray(jax.jit(jax.grad(lambda x: joint_probabilities(x, 4.0)[0, 1]))(x))
    assert np.isfinite(gradient).all()
    assert gradient.any()
