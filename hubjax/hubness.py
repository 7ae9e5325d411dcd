"""Hubness: how unevenly points occur among one another's nearest neighbours."""

import functools
import numbers
from collections.abc import Callable
from typing import Any, Literal, NamedTuple, get_args

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from hubjax.errors import InputError, unknown_name
from hubjax.math.geometry import distance_block_rows, map_distance_rows, normalize, root
from hubjax.math.reductions import REDUCTIONS, Reduction
from hubjax.runtime.kernels.selection import among_largest

Metric = Literal["euclidean", "cosine"]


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


def _capped(k: Any, n: int) -> int:
    if not isinstance(k, numbers.Integral) or k < 1:
        raise InputError(f"k must be a whole number at least 1, not {k!r}.")
    if n < 2:
        raise InputError("Hubness needs at least two points.")
    return min(int(k), n - 1)


@functools.partial(jax.jit, static_argnames="k")
def summarise_occurrences(counts: Array, k: int) -> Hubness:
    """Measures hubness from (n,) k-occurrences."""
    counts = counts.astype(jnp.float32)
    deviations = counts - counts.mean()
    skewness = jnp.mean(deviations**3) / jnp.mean(deviations**2) ** 1.5
    return Hubness(
        skewness=jnp.where(counts.min() == counts.max(), jnp.nan, skewness),
        hub_occurrence=jnp.sum(counts * (counts >= 2 * k)) / (len(counts) * k),
        antihub_occurrence=jnp.mean(counts == 0),
        robinhood_index=jnp.abs(deviations).sum() / (2 * counts.sum()),
    )


def _secondary(z: Array, metric: Metric, reduction: Reduction) -> Callable[[Array], Array]:
    """Returns the map from blocks of squared distances to the reduction's secondary distances."""
    secondary = REDUCTIONS[reduction]
    k = min(secondary.neighbours, len(z) - 1)

    def primary(squared: Array) -> Array:
        return squared / 2 if metric == "cosine" else root(squared)

    in_blocks = map_distance_rows(lambda block: secondary.local_scales(primary(block), k), z)
    column_scales = tuple(scale.ravel()[: len(z)] for scale in in_blocks)

    def rescale(squared: Array) -> Array:
        distances = primary(squared)
        row_scales = secondary.local_scales(distances, k)
        rescaled = secondary.rescale(distances, row_scales, column_scales)
        return jnp.where(squared < jnp.inf, rescaled, jnp.inf)

    return rescale


@functools.partial(jax.jit, static_argnames=("k", "metric", "reduction"))
def k_occurrence(
    z: Array, *, k: int = 5, metric: Metric = "euclidean", reduction: Reduction | None = None
) -> Array:
    """Counts how many other points have each of the (n, d) points among their k nearest; (n,).

    All points tied at the k-th distance count, so the mean can exceed k. k is capped at n - 1.
    With a `reduction`, neighbours are found by its secondary distance. CSLS always uses cosines.
    """
    chex.assert_rank(z, 2)
    if metric not in get_args(Metric):
        raise unknown_name("metric", metric, get_args(Metric))
    if reduction is not None and reduction not in REDUCTIONS:
        raise unknown_name("reduction", reduction, REDUCTIONS)
    k, z = _capped(k, len(z)), z.astype(jnp.promote_types(z.dtype, jnp.float32))
    if reduction == "csls":
        metric = "cosine"
    if metric == "cosine":
        # A zero vector gets an axis of its own, where its cosine with every other point is 0.
        z = jnp.hstack([normalize(z), ~z.any(1, keepdims=True)])
    rescale = _secondary(z, metric, reduction) if reduction else None

    def count(distances: Array) -> Array:
        distances = rescale(distances) if rescale else distances
        return jnp.sum(among_largest(-distances, k) & (distances < jnp.inf), 0, jnp.float32)

    return map_distance_rows(count, z).sum(0).astype(jnp.int32)


@functools.partial(jax.jit, static_argnames=("k", "metric", "reduction"))
def measure_hubness(
    z: Array, *, k: int = 5, metric: Metric = "euclidean", reduction: Reduction | None = None
) -> Hubness:
    """Measures the hubness of (n, d) points, perhaps after a reduction."""
    counts = k_occurrence(z, k=k, metric=metric, reduction=reduction)
    return summarise_occurrences(counts, _capped(k, len(z)))


def hubness_from_distances(distances: ArrayLike, *, k: int = 5) -> Hubness:
    """Measures hubness from (n, n) distances. Row i is from point i; the diagonal is ignored."""
    distances = np.asarray(distances)
    if distances.ndim != 2 or len(set(distances.shape)) > 1 or distances.dtype.kind not in "iuf":
        raise InputError(
            f"distances must be a square matrix of numbers, not {distances.shape} of "
            f"{distances.dtype}. For points, use measure_hubness."
        )
    n = len(distances)
    k, counts = _capped(k, n), np.zeros(n, np.int32)
    for start in range(0, n, distance_block_rows(n)):
        block = distances[start : start + distance_block_rows(n)].astype(np.float64)
        np.fill_diagonal(block[:, start:], np.inf)
        radius = np.partition(block, k - 1, axis=1)[:, [k - 1]]
        if np.isnan(block).any() or (radius == np.inf).any():
            raise InputError(f"Each row of distances needs {k} finite values, and no NaN.")
        counts += (block <= radius).sum(0)
    return summarise_occurrences(counts, k)


def hubness_from_neighbours(neighbours: ArrayLike, *, k: int | None = None) -> Hubness:
    """Measures hubness from (n, m) lists of each point's neighbours, nearest first.

    A point's entry in its own list is ignored. By default, k is the length of the shortest list.
    """
    lists = np.asarray(neighbours)
    usable = lists.ndim == 2 and lists.size and lists.dtype.kind in "iu"
    if not usable or lists.min() < 0 or lists.max() >= len(lists):
        raise InputError("neighbours must be (n, m) whole numbers from 0 to n - 1, a row a point.")
    if (np.diff(np.sort(lists, axis=1), axis=1) == 0).any():
        raise InputError("A row of neighbours names a point twice. List each once.")
    others = lists != np.arange(len(lists))[:, None]
    available = int(others.sum(1).min())
    k = _capped(max(available, 1) if k is None else k, len(lists))
    if k > available:
        raise InputError(f"k is {k}, but some points list only {available} others. Lower k.")
    kept = lists[others & (others.cumsum(1) <= k)].astype(np.intp)
    return summarise_occurrences(np.bincount(kept, minlength=len(lists)), k)
