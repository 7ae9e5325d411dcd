"""The k largest or smallest entries of each row.

XLA may recompute a float for each of its readers and round each copy differently, so that a
row's maximum equals none of its entries. A barrier makes all readers here share one array.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array

_Selection = Callable[[Array, int], Array]


def _select(values: Array, k: int, by_sorting: _Selection, by_passes: _Selection) -> Array:
    values = jax.lax.optimization_barrier(jax.lax.stop_gradient(values))
    # A CPU sorts one row at a time; k vectorised passes are faster while they stay in cache.
    if k > 8 or values.size > 2**16:
        return by_sorting(values, k)
    return jax.lax.platform_dependent(
        values, cpu=lambda v: by_passes(v, k), default=lambda v: by_sorting(v, k)
    )


def _largest_by_sorting(values: Array, k: int) -> Array:
    return values >= jax.lax.top_k(values, k)[0].min(-1, keepdims=True)


def _largest_by_passes(values: Array, k: int) -> Array:
    cutoff = values.max(-1, keepdims=True)
    for _ in range(k - 1):
        reached = jnp.sum(values >= cutoff, -1, keepdims=True, dtype=jnp.float32) >= k
        runner_up = jnp.where(values < cutoff, values, -jnp.inf).max(-1, keepdims=True)
        cutoff = jnp.where(reached, cutoff, runner_up)
    return values >= cutoff


def among_largest(values: Array, k: int) -> Array:
    """Marks the k largest entries along the last axis, and all that tie with the k-th."""
    return _select(values, k, _largest_by_sorting, _largest_by_passes)


def _positions_by_passes(values: Array, k: int) -> Array:
    n, found = values.shape[1], []
    columns = jnp.arange(n, dtype=jnp.float32)
    for _ in range(k):  # This avoids argmin, which XLA does not vectorise on a CPU.
        is_least = values == values.min(1, keepdims=True)
        found.append(jnp.where(is_least, columns, n - 1).min(1, keepdims=True))
        values = jnp.where(columns == found[-1], jnp.inf, values)
    return jnp.hstack(found).astype(jnp.int32)


def smallest_positions(values: Array, k: int) -> Array:
    """Finds the columns of each row's k smallest entries, smallest first; (m, n) -> (m, k).

    Of equal entries, the leftmost comes first.
    """
    return _select(values, k, lambda v, k: jax.lax.top_k(-v, k)[1], _positions_by_passes)
