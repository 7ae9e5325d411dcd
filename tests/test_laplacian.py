import hypothesis
import numpy as np
import pytest
from hypothesis import strategies as st
from scipy.special import rel_entr, softmax
from sklearn.neighbors import kneighbors_graph

from hubjax import InputError, laplacian
from tests.helpers import blobs, close_to, unit

seeds, weights = st.integers(0, 999), st.floats(0, 8)


def problem(seed, kind):
    rng = np.random.default_rng(seed)
    graph = laplacian.neighbour_graph(blobs([10, 10, 10], seed=seed, noise=2)[0], kind=kind)
    y, other = rng.dirichlet(np.full(3, 0.5), (2, 30))
    return np.asarray(graph, np.float64), rng.uniform(0, 2, (30, 3)), y, other


def test_graphs():
    z, _ = blobs([10, 15])
    links = kneighbors_graph(z, 3).toarray()
    symmetric = (links + links.T) / 2
    shifted = symmetric - np.linalg.eigvalsh(symmetric)[0] * np.eye(25)
    for kind, expected in {"directed": links, "symmetric": symmetric, "psd": shifted}.items():
        found = laplacian.neighbour_graph(z, neighbours=3, kind=kind)
        np.testing.assert_allclose(found, expected, atol=1e-5)
    with pytest.raises(InputError, match="symmetric, directed, psd"):
        laplacian.neighbour_graph(z, kind="mutual")


@hypothesis.given(seeds, weights)
def test_the_bound_touches_the_energy_and_lies_above_it_for_a_psd_graph(seed, lam):
    graph, unary, y, other = problem(seed, "psd")
    terms = (unary, graph, lam)
    assert laplacian.bound(y, y, *terms) == close_to(laplacian.energy(y, *terms), 1e-3)
    assert laplacian.bound(other, y, *terms) >= laplacian.energy(other, *terms) - 1e-3


@hypothesis.given(seeds, weights, st.floats(0, 1))
def test_the_update_minimises_the_bound(seed, lam, step):
    graph, unary, y, other = problem(seed, "symmetric")
    best = laplacian.update(y, unary, graph, lam)
    rival = (1 - step) * best + step * other
    terms = (y, unary, graph, lam)
    assert laplacian.bound(best, *terms) <= laplacian.bound(rival, *terms) + 1e-3


@hypothesis.given(seeds, weights)
def test_the_decrease_of_one_update_and_its_lower_limit(seed, lam):
    graph, unary, y, _ = problem(seed, "symmetric")
    new = np.asarray(laplacian.update(y, unary, graph, lam), np.float64)
    decrease = laplacian.energy(y, unary, graph, lam) - laplacian.energy(new, unary, graph, lam)
    change = new - y
    exact = rel_entr(y, new).sum() + lam / 2 * np.trace(change.T @ graph @ change)
    assert decrease == pytest.approx(exact, abs=2e-3)
    assert decrease >= (1 + lam * np.linalg.eigvalsh(graph)[0] / 2) * np.sum(change**2) - 2e-3


def largest_rise(graph, unary, lam):
    return np.diff(laplacian.solve(unary, graph, lam, history=True).diagnostics.history).max()


@hypothesis.given(seeds, weights)
def test_the_energy_never_rises_under_the_descent_condition(seed, lam):
    graph, unary, *_ = problem(seed, "symmetric")
    assert largest_rise(graph, unary, 2 / abs(np.linalg.eigvalsh(graph)[0])) <= 1e-3
    assert largest_rise(problem(seed, "psd")[0], unary, lam) <= 1e-3


def test_the_energy_can_rise_without_it():
    assert max(largest_rise(*problem(seed, "symmetric")[:2], 8.0) for seed in range(20)) > 0.01


def test_the_history_follows_the_updates_and_then_repeats():
    graph, unary, *_ = problem(0, "symmetric")
    found = laplacian.solve(unary, graph, 0.7, history=True)
    y = laplacian.update(np.zeros_like(unary), unary, graph, 0.0)
    steps, converged, history, _ = found.diagnostics
    for step in range(steps):
        assert history[step] == close_to(laplacian.energy(y, unary, graph, 0.7), 1e-3)
        y = laplacian.update(y, unary, graph, 0.7)
    np.testing.assert_allclose(found.probabilities, y, atol=1e-5)
    assert converged
    assert steps < 50
    assert (history[steps:] == history[-1]).all()


@pytest.mark.parametrize(
    ("ways", "offset", "shrinks"), [(5, 0, True), (20, 0, True), (5, 1, True), (20, 3, False)]
)
def test_prototypes_shrink_as_published_unless_several_classes_would_be_lost(ways, offset, shrinks):
    points = unit(blobs([6] * ways, 64)[0] + offset)
    prototypes = points[::6]
    weights = softmax(10 * points @ prototypes.T, axis=1)
    members = weights == weights.max(1, keepdims=True)
    divisors = members.sum(0) if shrinks else (members * weights).sum(0)
    expected = (members * weights).T @ points / divisors[:, None]
    found = laplacian.rectify_prototypes(points, prototypes, unit=False)
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_a_class_that_attracts_no_point():
    points, prototypes = np.array([[1.0, 0.1], [1.0, -0.1]]), np.array([[1.0, 0], [-2.0, 0]])
    np.testing.assert_allclose(laplacian.rectify_prototypes(points, prototypes)[1], [0, 0])
    kept = laplacian.rectify_prototypes(points, prototypes, unit=False)
    np.testing.assert_allclose(kept, prototypes, atol=1e-6)


@pytest.mark.parametrize("kind", ["symmetric", "directed"])
def test_a_sparse_graph_gives_the_dense_answer(kind):
    z, unary = blobs([10, 10, 10], noise=2)[0], problem(0, kind)[1]
    dense, sparse = (
        laplacian.solve(unary, laplacian.neighbour_graph(z, neighbours=4, kind=kind, sparse=s), 0.5)
        for s in (False, True)
    )
    np.testing.assert_allclose(sparse.probabilities, dense.probabilities, atol=1e-4)
