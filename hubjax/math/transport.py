"""Soft assignments whose class totals are given."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

_MASS_FLOOR = 1e-30


class _State(NamedTuple):
    rounds: Array
    potentials: Array
    plan: Array
    change: Array


def sinkhorn_from(
    potentials: Array,
    logits: Array,
    targets: Array,
    *,
    fixed: ArrayLike = 0.0,
    active: Array | None = None,
    tolerance: ArrayLike,
    rounds: int,
) -> tuple[Array, Array]:
    """Scales exp(logits) so that each point sums to 1, then each class to its target, in turns.

    The class scales are kept as logarithms and every round starts again from the logits, so
    nothing is lost to underflow, however large the logits are.

    Args:
        potentials: (K,) logarithms of the class scales to start from.
        logits: (K, m), finite. Classes come first, which lets a CPU vectorise over the points.
        targets: (K,) totals that the classes should reach among these points; zero is allowed.
        fixed: (K,) mass that labelled points add to both sides of each class's equation.
        active: (m,) mask of the points that take part; the others get zeros.
        tolerance: Stops when no point's sum has changed by more in a round.
        rounds: The most rounds.

    Returns:
        (K, m) assignment, just after a scaling of the classes, and its potentials.
    """
    wanted = jnp.maximum(targets + fixed, _MASS_FLOOR)

    def advance(state: _State) -> _State:
        shares = jax.nn.softmax(logits + state.potentials[:, None], axis=0)
        if active is not None:
            shares = jnp.where(active, shares, 0)
        scales = wanted / jnp.maximum(shares.sum(1) + fixed, _MASS_FLOOR)
        plan = shares * scales[:, None]
        change = jnp.abs(plan.sum(0) - state.plan.sum(0)).max()
        potentials = state.potentials + jnp.log(jnp.maximum(scales, _MASS_FLOOR))
        return _State(state.rounds + 1, potentials, plan, change)

    start = _State(
        jnp.int32(0),
        potentials,
        jnp.zeros_like(logits),
        jnp.full((), jnp.inf, logits.dtype),
    )
    last = jax.lax.while_loop(
        lambda state: (state.change > tolerance) & (state.rounds < rounds), advance, start
    )
    return last.plan, last.potentials


def sinkhorn(logits: Array, targets: Array, **options: Any) -> Array:
    """The assignment of `sinkhorn_from`, starting with equal scales."""
    return sinkhorn_from(jnp.zeros(len(logits), logits.dtype), logits, targets, **options)[0]


def as_probabilities(plan: Array) -> Array:
    """A (K, m) assignment as (m, K) rows that sum to 1."""
    plan = jnp.maximum(plan, _MASS_FLOOR)
    return (plan / plan.sum(0)).T
