import hypothesis
import jax
import numpy as np
import pytest
from hypothesis import strategies as st
from scipy.optimize import minimize
from scipy.spatial.distance import cdist
from scipy.special import logsumexp, rel_entr, softmax
from scipy.stats import kstest

from hubjax.affinity import joint_probabilities
from hubjax.hubness import measure_hubness
from hubjax.losses import (
    PairLoss,
    kl_divergence,
    lsp_loss,
    nohub_loss,
    nohub_s_loss,
    renyi_entropy,
    similarities,
    uniformity_loss,
)
from hubjax.math.geometry import normalize
from tests.helpers import blobs, close_to, episode, unit

seeds, kappas = st.integers(0, 999), st.floats(0.05, 10)
NOHUB, NOHUB_S = (jax.jit(jax.value_and_grad(loss)) for loss in (nohub_loss, nohub_s_loss))


def problem(seed):
    x, labels, _ = episode([2, 1, 3], [6, 6, 6], seed=seed)
    z = unit(np.random.default_rng(seed).normal(size=(len(x), 7)))
    return z, np.asarray(joint_probabilities(x, 8.0), np.float64), labels


@hypothesis.given(seeds, kappas)
def test_the_two_losses_make_up_the_kl_divergence(seed, kappa):
    z, p, _ = problem(seed)
    divergence = rel_entr(p, softmax(kappa * z @ z.T)).sum()
    parts = np.sum(p * np.log(p)) + lsp_loss(z, p, kappa) + uniformity_loss(z, kappa)
    assert parts == pytest.approx(divergence, abs=1e-4)
    assert kl_divergence(z, p, kappa) == pytest.approx(divergence, abs=1e-4)


@hypothesis.given(seeds, kappas)
def test_the_cross_entropy_of_q_is_the_sum_of_the_losses(seed, kappa):
    z, p, _ = problem(seed)
    q = np.asarray(similarities(z, kappa), np.float64)
    np.testing.assert_allclose(q, softmax(kappa * z @ z.T), rtol=1e-4)
    losses = lsp_loss(z, p, kappa) + uniformity_loss(z, kappa)
    assert -np.sum(p * np.log(q)) == close_to(losses, 1e-4)


@hypothesis.given(seeds, kappas)
def test_less_uniformity_loss_is_more_renyi_entropy(seed, kappa):
    z, _, _ = problem(seed)
    entropy = -np.log(np.mean(np.exp(-kappa * cdist(z, z, "sqeuclidean") / 2)))
    assert renyi_entropy(z, kappa) == pytest.approx(entropy, abs=1e-4)
    assert kappa + 2 * np.log(len(z)) - uniformity_loss(z, kappa) == pytest.approx(
        entropy, abs=1e-4
    )


def test_the_divergence_has_the_gradient_of_the_losses_where_p_has_zeros():
    z, p, _ = problem(0)
    p = np.where(p > np.median(p), p, 0)
    p /= p.sum()
    for_z, for_p = jax.grad(kl_divergence, (0, 1))(z, p, 0.5)
    np.testing.assert_allclose(for_z, 2 * NOHUB(z, p, alpha=0.5, kappa=0.5)[1], atol=1e-6)
    assert np.isfinite(for_p).all()


@hypothesis.given(seeds, kappas)
def test_lsp_is_the_laplacian_eigenmaps_objective(seed, kappa):
    z, p, _ = problem(seed)
    eigenmaps = np.sum(cdist(z, z, "sqeuclidean") * kappa * p / 2) - kappa
    assert lsp_loss(z, p, kappa) == pytest.approx(eigenmaps, abs=1e-5)


@hypothesis.given(seeds, kappas)
def test_uniformity_is_a_constant_minus_the_renyi_entropy(seed, kappa):
    z, *_ = problem(seed)
    renyi = -np.log(np.mean(np.exp(-kappa / 2 * cdist(z, z, "sqeuclidean"))))
    assert uniformity_loss(z, kappa) == pytest.approx(kappa + 2 * np.log(len(z)) - renyi, abs=1e-5)


def test_nohub_s_loss_pair_by_pair():
    z, p, labels = problem(0)
    logits = []
    for i, j in np.ndindex(p.shape):
        if max(i, j) >= len(labels):
            logits.append(0.7 * z[i] @ z[j])
        elif labels[i] != labels[j]:
            logits.append(0.7 * 8 * z[i] @ z[j])
    expected = -0.25 * 0.7 * np.sum(p * (z @ z.T)) + 0.75 * logsumexp(logits)
    found = nohub_s_loss(z, p, labels, alpha=0.25, kappa=0.7, epsilon=8.0)
    assert found == pytest.approx(expected, abs=1e-5)


@hypothesis.given(seeds, st.floats(0, 1), st.floats(0.05, 40), st.floats(0.5, 12), st.booleans())
def test_the_closed_form_gradient_is_that_of_the_public_loss(
    seed, alpha, kappa, epsilon, supervised
):
    z, p, labels = problem(seed)
    p = p * np.random.default_rng(seed).uniform(0.5, 1.5, p.shape)  # It need not be symmetric.
    weights = {"alpha": alpha, "kappa": kappa}
    if supervised:
        expected = NOHUB_S(z, p, labels, epsilon=epsilon, **weights)
    else:
        expected = NOHUB(z, p, **weights)
    loss = PairLoss.build(
        p.astype(np.float32), labels if supervised else None, epsilon=epsilon, **weights
    )
    value, forces = jax.jit(PairLoss.value_and_forces)(loss, (z @ z.T).astype(np.float32))
    assert value == pytest.approx(float(expected[0]), rel=1e-5, abs=1e-5)
    np.testing.assert_allclose(forces @ z, expected[1], atol=1e-4 * abs(expected[1]).max())


def minimise_uniformity(start):
    @jax.jit
    @jax.value_and_grad
    def loss(flat):
        return len(start) * uniformity_loss(normalize(flat.reshape(start.shape)), 4.0)

    with jax.enable_x64():
        found = minimize(loss, unit(start).ravel(), jac=True, method="L-BFGS-B")
    return unit(found.x.reshape(start.shape))


def test_minimisers_of_uniformity_approach_the_uniform_measure():
    # On the 2-sphere, each coordinate of the uniform measure is uniform on [-1, 1].
    gaps = []
    for n in (12, 200):
        z = minimise_uniformity(blobs([n], 3, noise=0.3)[0])
        gaps.append(max(kstest(column, "uniform", (-1, 2)).statistic for column in z.T))
    assert gaps[1] < min(0.04, gaps[0] / 2)


def test_uniform_points_have_no_mean_no_density_gradient_and_fewer_hubs():
    start = unit(blobs([150], 12)[0])
    z = minimise_uniformity(start)

    def density_slope(z):
        kernel = np.exp(z @ z.T)
        gradient = kernel @ z / kernel.sum(1, keepdims=True)
        return np.linalg.norm(gradient - z * np.sum(gradient * z, 1, keepdims=True), axis=1).mean()

    assert np.linalg.norm(z.mean(0)) < 0.02 < 0.5 < np.linalg.norm(start.mean(0))
    assert density_slope(z) < density_slope(start) / 20
    assert measure_hubness(z).robinhood_index < measure_hubness(start).robinhood_index / 1.5
