"""The paper's solver: Adam in the surrounding space, then back onto the sphere."""

import functools

import chex
import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.typing import ArrayLike

from hubjax.core.records import Diagnostics, Embedded
from hubjax.losses import Loss, PairLoss, with_terms
from hubjax.math.adam import differentiable_adam
from hubjax.math.geometry import gram, normalize
from hubjax.runtime.kernels.products import symmetric_matmul

_State = tuple[Array, optax.OptState]


@functools.partial(jax.jit, static_argnames=("steps", "history", "loss", "extra_loss", "optimiser"))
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
    loss: Loss | None = None,
    extra_loss: Loss | None = None,
    optimiser: optax.GradientTransformation | None = None,
) -> Embedded:
    """Minimises `nohub_loss` (`nohub_s_loss` with labels) over (n, d) unit points with Adam.

    Args:
        start: (n, d) points; rows are scaled to unit length.
        p: (n, n) neighbour probabilities.
        support_labels: (n_S,) labels for noHub-S's uniformity term.
        alpha: The weight of L_LSP. The default is noHub's; `nohub_s_loss` has 0.3.
        kappa: The concentration.
        epsilon: The exaggeration between supports of different classes.
        steps: How many steps to take. There is no convergence test.
        learning_rate: Adam's step size.
        adam_epsilon: Adam's epsilon. The authors average the loss over 500 episodes, which
            equals solving each alone with 500 times their 1e-8.
        history: Whether to keep the (steps,) losses, each from before its step.
        loss: A function (z, p, support_labels) -> scalar to minimise in place of noHub's.
        extra_loss: One to add. Each new function is compiled anew, so define it once.
        optimiser: Any optax optimiser, in place of Adam.
    """
    chex.assert_rank(start, 2)
    chex.assert_shape(p, (len(start), len(start)))
    pairs = PairLoss.build(p, support_labels, alpha=alpha, kappa=kappa, epsilon=epsilon)
    rule = optax.with_extra_args_support(
        optimiser or differentiable_adam(learning_rate, adam_epsilon)
    )

    def built_in(z: Array) -> tuple[Array, Array]:
        value, forces = pairs.value_and_forces(gram(z))
        return value, symmetric_matmul(forces, z)

    evaluate = with_terms(built_in, loss, extra_loss, p, support_labels)

    def step(state: _State, _: None) -> tuple[_State, Array | None]:
        z, moments = state
        value, gradient = evaluate(z)
        # Optimisers with a line search, such as L-BFGS, ask for these.
        known = {"value": value, "grad": gradient, "value_fn": lambda z: evaluate(normalize(z))[0]}
        change, moments = rule.update(gradient, moments, z, **known)
        return (normalize(z + change), moments), value if history else None

    z = normalize(start.astype(p.dtype))
    (z, _), losses = jax.lax.scan(step, (z, rule.init(z)), length=steps)
    final, _ = evaluate(z)
    return Embedded(z, Diagnostics(steps=jnp.int32(steps), history=losses, objective=final))
