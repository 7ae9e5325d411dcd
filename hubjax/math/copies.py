"""Finds the rows that are copies of one another, up to rounding."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from hubjax.math.geometry import matmul, squared_norms

_ROUNDING = 1e-5  # Relative to a row's length.


def first_copies(x: Array, present: Array) -> Array:
    """Maps each of (n, d) rows to the first row that equals it, which may be itself; (n,).

    Two rows are equal if they differ by no more than the rounding of a network in float32. A row
    that is not `present` equals no other.
    """
    x = jax.lax.stop_gradient(x)
    centred = x - x.mean(0, where=present[:, None])
    # A large offset makes the first length too long, and one wild row the second.
    tolerances = _ROUNDING**2 * jnp.minimum(squared_norms(x), squared_norms(centred))

    # Copies lie side by side along any direction. This one has no pattern that data could share.
    direction = np.random.RandomState(0).standard_normal(x.shape[1])
    order = jnp.where(present, matmul(x, jnp.asarray(direction, x.dtype)), jnp.inf).argsort()
    steps = squared_norms(jnp.diff(x[order], axis=0))
    differs = (steps > tolerances[order[1:]]) | ~present[order[1:]]
    groups = jnp.cumsum(jnp.append(False, differs))
    firsts = jax.ops.segment_min(order, groups, len(x))
    return jnp.zeros_like(order).at[order].set(firsts[groups])
