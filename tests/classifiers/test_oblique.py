import numpy as np
import pytest
from scipy.special import softmax

from hubjax import Classifier, Context
from tests.helpers import apply, episode, unit


def log_map(anchor, points):
    tangent = points - np.outer(points @ anchor, anchor)
    return np.arccos(points @ anchor)[:, None] * unit(tangent)


@pytest.mark.parametrize("first_anchor", ["support", "query"])
def test_the_first_pass_matches_explicit_tangent_vectors(first_anchor):
    x, labels, _ = episode([2, 2, 2], [5, 5, 5], noise=2)
    prototypes = unit([x[:6][labels == k].mean(0) for k in range(3)])
    shares = np.arange(15) / 14
    anchors = unit([(1 - r) * x[6:].sum(0) + r * x[:6].sum(0) for r in shares])
    if first_anchor == "support":
        anchors[0] = anchors[-1]
    trust = 0.9 * (1.1 - shares * (2 * shares - 1) ** 2) / 1.1
    distances = [
        np.sum((log_map(a, unit(x[6:]))[:, None] - log_map(a, prototypes)) ** 2, -1) / 2
        for a in anchors
    ]
    expected = softmax(-15 * np.tensordot(1 - trust, distances, 1) / trust.sum(), axis=1)
    method = Classifier.named("oblique", steps=1, first_anchor=first_anchor)
    np.testing.assert_allclose(
        apply(method, x, labels, Context(ways=3)).probabilities, expected, atol=1e-5
    )
