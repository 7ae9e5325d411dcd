import jax
import jax.numpy as jnp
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


SHARES = np.arange(15) / 14
TRUST = 0.9 * (1.1 - SHARES * (2 * SHARES - 1) ** 2) / 1.1


def plain_loss(points, z, labels):
    """The loss and the queries' probabilities, for three prototypes and then the anchors."""
    anchors, ends = points[3:, None], jnp.vstack([points[:3], z])
    cosines = jnp.sum(anchors * ends, -1, keepdims=True)
    tangents = ends - cosines * anchors
    logs = jnp.arccos(cosines) * tangents / jnp.linalg.norm(tangents, axis=-1, keepdims=True)
    distances = jnp.sum((logs[:, 3:, None] - logs[:, None, :3]) ** 2, -1) / 2
    support, query = (
        jax.nn.softmax(-15 * jnp.sum(weights[:, None, None] * part, 0) / TRUST.sum())
        for weights, part in ((TRUST, distances[:, :6]), (1 - TRUST, distances[:, 6:]))
    )
    entropy = jax.scipy.special.entr
    information = entropy(query).sum(1).mean() - 10 * entropy(query.mean(0)).sum()
    return information - jnp.log(support[np.arange(6), labels]).mean(), query


def test_takes_riemannian_adams_steps_in_float64():
    def along_sphere(vectors, points):
        return vectors - np.sum(vectors * points, 1, keepdims=True) * points

    x, labels, _ = episode([2, 2, 2], [5, 5, 5], noise=2)
    anchors = [(1 - r) * x[6:].sum(0) + r * x[:6].sum(0) for r in [1, *SHARES[1:]]]
    points = unit([x[:6][labels == k].mean(0) for k in range(3)] + anchors)
    descend, first, second, seen = jax.jit(jax.grad(plain_loss, has_aux=True)), 0, 0, []
    for j in range(40):
        with jax.enable_x64():
            gradient, query = map(np.asarray, descend(points, unit(x), labels))
        seen.append(query)
        gradient = along_sphere(gradient, points)
        first = 0.9 * first + 0.1 * gradient
        second = 0.999 * second + 0.001 * np.sum(gradient**2, 1, keepdims=True)
        rate, count = 1e-9 + (0.1 - 1e-9) * (1 + np.cos(np.pi * j / 4)) / 2, 2 * j + 1
        move = -rate * np.sqrt(1 - 0.999**count) / (1 - 0.9**count) * first / (second**0.5 + 1e-8)
        angle = np.linalg.norm(move, axis=1, keepdims=True)
        points = points * np.cos(angle) + unit(move) * np.sin(angle)
        first = along_sphere(first, points)
    found = apply(Classifier.named("oblique"), x, labels, Context(ways=3))
    np.testing.assert_allclose(found.probabilities, seen[-1], atol=1e-4)
    assert abs(seen[-1] - seen[0]).max() > 0.1
