import jax
import numpy as np
from scipy.special import expit, softmax

from hubjax.classifiers.oslo import OSLO
from tests.helpers import context, episode, unit


def test_follows_the_published_steps():
    x, labels, _ = episode([1, 3, 2], [9, 9, 9], noise=1.5)
    support, query = np.split(unit(x - x.mean(0, dtype=float)), [6])
    sums = np.eye(3)[labels].T @ support
    w, u = unit(sums), 1 / 3
    for _ in range(2):
        logits = (u * (query @ w.T)).sum(1, keepdims=True) / 0.05
        u = softmax(expit(logits) * (query @ w.T) / 0.1, axis=1)
        w = unit(sums + (expit(logits) * u).T @ query)
    result, novelty = jax.jit(OSLO.with_novelty)(OSLO(), x, labels, context(3))
    np.testing.assert_allclose(result.probabilities, softmax(query @ w.T, axis=1), atol=1e-5)
    np.testing.assert_allclose(novelty, -logits[:, 0], atol=1e-4)
