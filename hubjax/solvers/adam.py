"""The paper's solver: Adam in the surrounding space, then back onto the sphere."""

import functools

import chex
import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.typing import ArrayLike

from hubjax.core.records import Diagnostics, Embedded
from hubjax.losses import PairLoss
from hubjax.math.geometry import gram, normalize
from hubjax.runtime.kernels.products import symmetric_matmul

_State = tuple[Array, optax.OptState]

# Keeps the derivative of Adam's square root finite, and is lost in rounding beside its epsilon.
_EPSILON_UNDER_ROOT = 1e-30


@functools.partial(jax.jit, static_argnames=("steps", "history"))
def solve_adam(
    start: Array,
    p: Array,
    *,
    support_labels: Array | None = None,
    alpha: ArrayLike = 0.2,
    kappa: ArrayLike = 0.5,
    epsilon: ArrayLike = 5.0,
    steps: int = 50,
    learning_rate: float | Array = 0.1,
    adam_epsilon: float | Array = 5e-6,
    history: bool = False,
) -> Embedded:
    """Minimises `nohub_loss` (`nohub_s_loss` with labels) over (n, d) unit points with Adam.

    Args:
        start: (n, d) points; rows are scaled to unit length.
        p: (n, n) neighbour probabilities.
        support_labels: (n_S,) labels for noHub-S's uniformity term.
        alpha: The weight of L_LSP. The default is noHub's; `nohub_s_loss` has 0.3.
        kappa: The concentration.
        epsilon: The exaggeration between supports of different classes.
        steps: How many steps to take. There is no convergence test, so it is differentiable.
        learning_rate: Adam's step size.
        adam_epsilon: Adam's epsilon. The authors average the loss over 500 episodes, which
            equals solving each alone with 500 times their 1e-8.
        history: Whether to keep the (steps,) losses, each from before its step.
    """
    chex.assert_rank(start, 2)
    chex.assert_shape(p, (len(start), len(start)))
    loss = PairLoss.build(p, support_labels, alpha=alpha, kappa=kappa, epsilon=epsilon)
    adam = optax.adam(learning_rate, eps=adam_epsilon, eps_root=_EPSILON_UNDER_ROOT)

    def step(state: _State, _: None) -> tuple[_State, Array | None]:
        z, moments = state
        value, forces = loss.value_and_forces(gram(z))
        change, moments = adam.update(symmetric_matmul(forces, z), moments)
        return (normalize(z + change), moments), value if history else None

    z = normalize(start.astype(p.dtype))
    (z, _), losses = jax.lax.scan(step, (z, adam.init(z)), length=steps)
    final, _ = loss.value_and_forces(gram(z))
    return Embedded(z, Diagnostics(steps=jnp.int32(steps), history=losses, objective=final))
