import jax
import numpy as np
import optax
import pytest

from hubjax.affinity import joint_probabilities
from hubjax.losses import nohub_loss, nohub_s_loss
from hubjax.solvers import solve_adam
from tests.helpers import episode, unit


@pytest.mark.parametrize("supervised", [False, True])
def test_follows_adam_on_the_public_loss(supervised):
    x, labels, _ = episode([2, 2, 2], [8, 8, 8])
    p = joint_probabilities(x, 10.0)

    def loss(z):
        if supervised:
            return nohub_s_loss(z, p, labels, alpha=0.2)
        return nohub_loss(z, p)

    z, adam, losses = unit(x).astype(np.float32), optax.adam(0.1, eps=5e-6), []
    state = adam.init(z)
    descend, update = jax.jit(jax.value_and_grad(loss)), jax.jit(adam.update)
    for _ in range(12):
        value, gradient = descend(z)
        change, state = update(gradient, state)
        z = unit(z + np.asarray(change)).astype(np.float32)
        losses.append(value)
    found = solve_adam(x, p, support_labels=labels if supervised else None, steps=12, history=True)
    np.testing.assert_allclose(found.points, z, atol=1e-3)
    np.testing.assert_allclose(found.diagnostics.history, losses, atol=1e-4)
    assert found.diagnostics.objective == pytest.approx(float(descend(z)[0]), abs=1e-4)
    assert solve_adam.eval_shape(x, p, steps=12).diagnostics.history is None


def test_is_differentiable_also_through_a_dead_coordinate():
    x, *_ = episode([1, 1], [4, 4])
    x[:, 0] = 0
    p = joint_probabilities(x, 4.0)

    @jax.jit
    @jax.value_and_grad
    def similarity(alpha):
        z = solve_adam(x, p, alpha=alpha, steps=3, adam_epsilon=1e-2).points
        return z[0] @ z[1]

    slope = (similarity(0.31)[0] - similarity(0.29)[0]) / 0.02
    assert similarity(0.3)[1] == pytest.approx(float(slope), rel=0.02)
