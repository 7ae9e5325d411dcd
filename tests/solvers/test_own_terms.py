import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import hubjax
from hubjax.affinity import joint_probabilities
from hubjax.losses import nohub_loss
from hubjax.solvers import solve_adam, solve_lowrank
from tests.helpers import apply, context, episode, unit

X, LABELS, _ = episode([2, 2, 2], [8, 8, 8], noise=1.5)


@pytest.fixture(scope="module")
def p():
    return joint_probabilities(X, 10.0)


def tighter(z, p, support_labels):
    """Added to noHub's loss at α = 0.2, it gives that at α = 0.4."""
    return nohub_loss(z, p, alpha=0.4) - nohub_loss(z, p, alpha=0.2)


def whole(z, p, support_labels):
    return nohub_loss(z, p, alpha=0.4)


def gram(embedded):
    return np.asarray(embedded.points) @ np.asarray(embedded.points).T


@pytest.mark.parametrize("solve", [solve_adam, solve_lowrank])
def test_a_term_or_a_whole_loss_gives_what_the_same_built_in_loss_does(solve, p):
    options = {"steps": 10} if solve is solve_adam else {"tolerance": 1e-4}
    expected = solve(X, p, alpha=0.4, **options)
    assert abs(gram(expected) - gram(solve(X, p, alpha=0.2, **options))).max() > 0.2
    for own in ({"extra_loss": tighter}, {"loss": whole}):
        found = solve(X, p, **options, **own)
        np.testing.assert_allclose(gram(found), gram(expected), atol=0.02)
        assert found.diagnostics.objective == pytest.approx(float(expected[1].objective), abs=1e-4)


def test_any_optimiser(p):
    z = unit(X).astype(np.float32)
    expected = unit(z - 3 * jax.grad(nohub_loss)(z, p))
    found = solve_adam(X, p, steps=1, optimiser=optax.sgd(3.0)).points
    np.testing.assert_allclose(found, expected, atol=1e-5)
    searched = solve_adam(X, p, steps=20, optimiser=optax.lbfgs()).diagnostics.objective
    assert searched == pytest.approx(float(solve_lowrank(X, p)[1].objective), abs=2e-3)


def test_an_embedding_gives_a_term_the_labels_and_its_own_fields():
    def together(z, p, support_labels):
        support = z[: len(support_labels)]
        return -jnp.mean((support_labels[:, None] == support_labels) * (support @ support.T))

    class Weighted(hubjax.NoHub):
        weight: float = 1.0

        def extra_loss(self, z, p, support_labels):
            return self.weight * together(z, p, support_labels)

    methods = Weighted(weight=0.0), Weighted(), hubjax.NoHub().with_loss(extra_loss=together)
    without, own, given = (gram(apply(method, X, LABELS, context(3))) for method in methods)
    np.testing.assert_allclose(own, given, atol=1e-3)
    assert own[0, 1] > 0.98 > without[0, 1]


def test_a_loss_that_is_no_scalar_is_explained(p):
    with pytest.raises(hubjax.InputError, match="must return one number"):
        solve_adam(X, p, extra_loss=lambda z, p, _: z[0])


def test_nohub_without_base_features_has_a_gradient_when_points_are_fewer_than_dimensions():
    x, labels, _ = episode([1] * 5, [15] * 5, 512)
    method, bare = hubjax.NoHub(steps=3), hubjax.Context(ways=5)
    gradient = jax.jit(jax.grad(lambda x: jnp.vdot(*method(x, labels, bare).points[:2])))(x)
    assert np.isfinite(gradient).all()
    assert abs(gradient).max() > 0
