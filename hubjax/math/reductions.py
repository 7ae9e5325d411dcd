"""Secondary distances, which reduce hubness by allowing for how dense each point's region is.

Each reduction has two steps. `local_scales` summarises each row of (m, n) distances, for example by
its k-th smallest, and ignores infinite entries. `rescale` then adjusts each distance by the
summaries of its two ends.
"""

from collections.abc import Callable
from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.special import log_ndtr

Reduction = Literal["csls", "local_scaling", "nicdm", "mutual_proximity"]

_FLOOR = 1e-4  # The smallest radius or deviation, as a share of the mean distance.


def _nearest(distances: Array, k: int) -> Array:
    return -jax.lax.top_k(-distances, k)[0]


def _mean(distances: Array) -> Array:
    counted = distances < jnp.inf
    return jnp.where(counted, distances, 0).sum(1) / jnp.maximum(counted.sum(1), 1)


def _floored(values: Array, distances: Array) -> Array:
    return jnp.maximum(values, _FLOOR * _mean(distances) + 1e-15)


def _radius(distances: Array, k: int) -> tuple[Array]:
    return (_floored(_nearest(distances, k)[:, -1], distances),)


def _mean_radius(distances: Array, k: int) -> tuple[Array]:
    return (_floored(_nearest(distances, k).mean(1), distances),)


def _mean_and_deviation(distances: Array, _: int) -> tuple[Array, Array]:
    mean, counted = _mean(distances), distances < jnp.inf
    squares = jnp.where(counted, jnp.where(counted, distances, 0) - mean[:, None], 0) ** 2
    variance = squares.sum(1) / jnp.maximum(counted.sum(1), 1)
    return mean, _floored(jnp.sqrt(variance + 1e-30), distances)


def _mutual_proximity(
    d: Array, row_mean: Array, row_deviation: Array, column_mean: Array, column_deviation: Array
) -> Array:
    """Returns -ln of the chance that both ends are nearer to each other than to a random point."""
    return -log_ndtr((row_mean - d) / row_deviation) - log_ndtr(
        (column_mean - d) / column_deviation
    )


class Secondary(NamedTuple):
    """A hubness reduction. It ranks pairs as the published formula does, without rounding ties.

    Attributes:
        local_scales: Gives (m,) summaries of (m, n) distances, from their k nearest.
        combine: Takes the distances, then the summaries of the rows, then those of the columns.
        neighbours: The usual k.
    """

    local_scales: Callable[[Array, int], tuple[Array, ...]]
    combine: Callable[..., Array]
    neighbours: int

    def rescale(self, d: Array, rows: tuple[Array, ...], columns: tuple[Array, ...]) -> Array:
        """Returns (m, n) secondary distances."""
        return self.combine(d, *(summary[:, None] for summary in rows), *columns)


# CSLS expects cosine distances, 1 - cos.
REDUCTIONS: dict[str, Secondary] = {
    "csls": Secondary(_mean_radius, lambda d, a, b: 2 * d - a - b, 10),
    "local_scaling": Secondary(_radius, lambda d, a, b: (d / a) * (d / b), 5),
    "nicdm": Secondary(_mean_radius, lambda d, a, b: (d / a) * (d / b), 5),
    "mutual_proximity": Secondary(_mean_and_deviation, _mutual_proximity, 1),
}
