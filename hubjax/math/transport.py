"""Sinkhorn scaling: soft assignments whose class totals are given.

Plans are (K, m). Classes come first, which lets a CPU vectorise over the points.
"""

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from hubjax.math.geometry import largest
from hubjax.math.loops import iterate

_MASS_FLOOR = 1e-30


def _nonzero(mass: Array) -> Array:
    return jnp.where(jnp.abs(mass) < _MASS_FLOOR, _MASS_FLOOR, mass)


@jax.custom_jvp
def _divide(a: Array, b: Array) -> Array:
    """Returns a / b. Its derivative never squares b, which would underflow for a tiny mass."""
    return a / b


@_divide.defjvp
def _divide_jvp(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple[Array, Array]:
    quotient = _divide(*primals)
    return quotient, (tangents[0] - quotient * tangents[1]) / primals[1]


def sinkhorn_round(plan: Array, totals: ArrayLike, fixed: ArrayLike = 0.0) -> tuple[Array, Array]:
    """Scales each point to sum to 1, then each class to its total; returns the (K,) scales too.

    `fixed` is mass that counts towards the (K,) totals without being in the plan.
    """
    shares = _divide(plan, _nonzero(plan.sum(0)))
    scales = _divide(jnp.maximum(totals, _MASS_FLOOR), _nonzero(shares.sum(1) + fixed))
    return shares * scales[:, None], scales


def log_sinkhorn_round(
    logits: Array, potentials: Array, totals: ArrayLike, fixed: ArrayLike = 0, active: ArrayLike = 1
) -> tuple[Array, Array]:
    """Runs `sinkhorn_round` on exp(logits + potentials); returns the plan and new potentials.

    The (K,) potentials are the logarithms of the class scales so far. Each round starts again
    from the logits, so nothing is lost to underflow, however large they are.
    """
    logits += potentials[:, None]
    plan, scales = sinkhorn_round(jnp.exp(logits - largest(logits, 0)) * active, totals, fixed)
    return plan, potentials + jnp.log(jnp.maximum(scales, _MASS_FLOOR))


def has_settled(plan: Array, previous: Array, tolerance: ArrayLike) -> Array:
    """Tells whether no point's sum has changed by more than the tolerance, so Sinkhorn can stop."""
    return ~(jnp.abs(plan.sum(0) - previous.sum(0)).max() > tolerance)  # NaN stops it too.


def sinkhorn(
    logits: Array,
    targets: Array,
    *,
    potentials: Array | None = None,
    fixed: ArrayLike = 0.0,
    active: ArrayLike = 1,
    tolerance: ArrayLike,
    rounds: int,
) -> tuple[Array, Array]:
    """Scales exp(logits) until each point sums to 1 and each class to its target.

    Returns the (K, m) plan, just after a scaling of the classes, and its potentials.

    Args:
        logits: (K, m), finite.
        targets: (K,) totals that the classes should reach among these points; zero is allowed.
        potentials: (K,) logarithms of the class scales to start from; zeros by default.
        fixed: (K,) mass that labelled points add to both sides of each class's equation.
        active: (m,) mask of the points that take part; the others get zeros.
        tolerance: See `has_settled`.
        rounds: The most rounds.
    """
    totals = (targets + fixed).astype(logits.dtype)

    def step(_: Array, state: tuple[Array, Array]) -> tuple[tuple[Array, Array], Array]:
        previous, potentials = state
        plan, potentials = log_sinkhorn_round(logits, potentials, totals, fixed, active)
        return (plan, potentials), has_settled(plan, previous, tolerance)

    empty = jnp.zeros_like(logits)
    start = empty, empty[:, 0] if potentials is None else potentials
    return iterate(step, start, rounds)[0]


def as_probabilities(plan: Array) -> Array:
    """Turns a (K, m) plan into (m, K) rows that sum to 1."""
    plan = jnp.maximum(plan, _MASS_FLOOR)
    return _divide(plan, plan.sum(0)).T
