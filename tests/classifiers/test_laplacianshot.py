import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.special import softmax, xlogy
from sklearn.neighbors import kneighbors_graph

from hubjax import Classifier, Context
from tests.helpers import apply, episode, unit


def plain_original(z, labels, lam, rectify):
    support, query = z[: len(labels)], z[len(labels) :]
    prototypes = np.array([support[labels == k].mean(0) for k in range(labels.max() + 1)])
    if rectify:
        query = query + support.mean(0) - query.mean(0)
        points = np.vstack([support, query])
        cosines = unit(points) @ unit(prototypes).T
        weights = softmax(10 * cosines, axis=1)
        for k in np.unique(cosines.argmax(1)):
            prototypes[k] = (weights[:, [k]] * points)[cosines.argmax(1) == k].mean(0)
    graph, unary = kneighbors_graph(query, 2).toarray(), cdist(query, prototypes, "sqeuclidean")
    y, energies = softmax(-unary, axis=1), []
    while len(energies) < 20:
        y = softmax(lam * graph @ y - unary, axis=1)
        energies.append(np.sum(xlogy(y, y) + y * (unary - lam * graph @ y)))
        if len(energies) >= 3 and abs(energies[-1] - energies[-2]) <= 1e-4 * abs(energies[-2]):
            break
    return y, len(energies)


def plain_nohub(z, labels, lam):
    support, query = z[: len(labels)], z[len(labels) :]
    prototypes = unit([support[labels == k].mean(0) for k in range(labels.max() + 1)])
    query = query + support.mean(0) - query.mean(0)
    points = np.vstack([support, query])
    weights = softmax(10 * unit(points) @ prototypes.T, axis=1)
    prototypes = unit((weights * (weights == weights.max(1, keepdims=True))).T @ points)
    links, unary = kneighbors_graph(query, 2).toarray(), cdist(query, prototypes, "sqeuclidean")
    y, energies = softmax(-unary, axis=1), []
    while len(energies) < 50:
        votes = (links + links.T) / 2 @ y
        y = softmax(lam * votes - unary, axis=1)
        energies.append(np.sum(xlogy(y, y) + y * (unary - lam * votes)))
        if len(energies) >= 2 and abs(energies[-1] - energies[-2]) <= 1e-4 * abs(energies[-2]):
            break
    return y, len(energies)


@pytest.mark.parametrize("lam", [0.0, 0.7, 1.5])
def test_the_default_variant_matches_a_float64_version(lam):
    x, labels, _ = episode([2, 2, 2], [12, 8, 10], noise=1.5)
    method = Classifier.named("laplacianshot", lam=lam, tolerance=1e-4)
    found = apply(method, unit(x), labels, Context(ways=3))
    expected, steps = plain_nohub(unit(x), labels, lam)
    np.testing.assert_allclose(found.probabilities, expected, atol=1e-4)
    assert found.diagnostics.steps == steps


@pytest.mark.parametrize("rectify", [False, True])
@pytest.mark.parametrize("lam", [0.0, 0.5, 1.5])
def test_the_original_variant_matches_a_float64_version(rectify, lam):
    x, labels, _ = episode([2, 2, 2], [12, 8, 10], noise=1.5)
    method = Classifier.named(
        "laplacianshot", variant="original", lam=lam, rectify=rectify, tolerance=1e-4
    )
    found = apply(method, unit(x).astype(np.float32), labels, Context(ways=3))
    expected, steps = plain_original(unit(x), labels, lam, rectify)
    np.testing.assert_allclose(found.probabilities, expected, atol=1e-4)
    assert found.diagnostics.steps == steps


def test_more_neighbours_than_queries_means_all_of_them():
    x, labels, _ = episode([1, 1], [3, 3])
    every, excess = (
        apply(Classifier.named("laplacianshot", neighbours=k), x, labels, Context(ways=2))
        for k in (5, 99)
    )
    np.testing.assert_allclose(excess.probabilities, every.probabilities, equal_nan=False)
