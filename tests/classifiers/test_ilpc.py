import numpy as np
import pytest
from scipy.special import log_softmax

from hubjax import Classifier
from tests.helpers import apply, context, episode, unit


def fitting_losses(z, labels, known):
    weights, bias = unit([z[known & (labels == k)].mean(0) for k in range(4)]), np.zeros((4, 1))
    theta, velocity, losses = np.hstack([weights, bias]), 0, 0
    z, truth = np.c_[z, np.ones(len(z))], np.eye(4)[labels]
    for _ in range(50):
        log_p = log_softmax(z @ theta.T, 1)
        losses = losses - (truth * log_p).sum(1)
        velocity = 0.9 * velocity + (np.exp(log_p) - truth).T @ z / len(z) + 5e-4 * theta
        theta = theta - 0.1 * velocity
    return losses


def plain_ilpc(z, support_labels):
    """The published steps in float64: the queries' last scores, and the number of rounds."""
    products = z @ z.T
    graph = np.where(products >= np.sort(products)[:, [-21]], products.clip(0) ** 3, 0)
    graph = (graph + graph.T) * (1 - np.eye(40))
    graph /= np.sqrt(np.outer(graph.sum(1), graph.sum(1)))
    labels, known = np.r_[support_labels, np.zeros(32, int)], np.arange(40) < 8
    scores, rounds = np.zeros((40, 4)), 0
    while not known.all():
        rounds += 1
        given = np.eye(4)[labels] * known[:, None]
        plan = np.linalg.solve(np.eye(40) - 0.8 * graph, given)[~known].clip(0) ** 3
        for _ in range(100):
            plan /= plan.sum(1, keepdims=True)
            plan *= (10 - given.sum(0)).clip(1e-30) / plan.sum(0)
        scores[~known], labels[~known] = plan / plan.sum(1, keepdims=True), plan.argmax(1)
        order = np.argsort(fitting_losses(z, labels, known))
        picks = np.hstack([order[(~known & (labels == k))[order]][:3] for k in range(4)])
        if len(picks) < 5:
            break
        known[picks] = True
    return scores[8:], rounds


@pytest.mark.parametrize("seed", range(3))
def test_matches_a_float64_version(seed):
    x, labels, _ = episode([2] * 4, [8] * 4, seed=seed, noise=1.5)
    z = unit(x - x.mean(0))
    expected, rounds = plain_ilpc(z, labels)
    found = apply(Classifier.named("ilpc"), z, labels, context(4))
    np.testing.assert_allclose(found.probabilities, expected, atol=1e-3)
    assert found.diagnostics.steps == rounds > 2
