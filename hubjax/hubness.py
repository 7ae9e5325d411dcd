"""How unevenly points occur among one another's nearest neighbours."""

import functools
from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
from jax import Array

from hubjax.geometry import kth_largest, map_distance_rows


class Hubness(NamedTuple):
    """Measures of the k-occurrences N_j of n points. Lower is more even.

    Attributes:
        skewness: The third standardised moment of N; NaN when all counts are equal.
        hub_occurrence: The share of the nk neighbour slots held by points with N_j ≥ 2k.
        antihub_occurrence: The share of points with N_j = 0.
        robinhood_index: The share of occurrences that would have to move to make N even.
    """

    skewness: Array
    hub_occurrence: Array
    antihub_occurrence: Array
    robinhood_index: Array


def k_occurrence(z: Array, k: int) -> Array:
    """How many other points have each of the (n, d) points among their k nearest; (n,).

    All points tied at the k-th distance count, so the mean can exceed k.
    """

    def count(distances: Array) -> Array:
        radius = -kth_largest(-distances, k)
        return jnp.sum((distances <= radius) & (distances < jnp.inf), axis=0, dtype=jnp.float32)

    return map_distance_rows(count, z).sum(0)


@functools.partial(jax.jit, static_argnames="k")
def measure_hubness(z: Array, *, k: int = 5) -> Hubness:
    """The four measures for (n, d) points under Euclidean distance; k is capped at n - 1."""
    chex.assert_rank(z, 2)
    chex.assert_axis_dimension_gt(z, 0, 1)
    k = min(k, len(z) - 1)
    counts = k_occurrence(z.astype(jnp.promote_types(z.dtype, jnp.float32)), k)
    deviations = counts - counts.mean()
    skewness = jnp.mean(deviations**3) / jnp.mean(deviations**2) ** 1.5
    return Hubness(
        skewness=jnp.where(counts.min() == counts.max(), jnp.nan, skewness),
        hub_occurrence=jnp.sum(counts * (counts >= 2 * k)) / (len(z) * k),
        antihub_occurrence=jnp.mean(counts == 0),
        robinhood_index=jnp.abs(deviations).sum() / (2 * counts.sum()),
    )
