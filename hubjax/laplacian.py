"""The mathematics of LaplacianShot (Ziko et al., ICML 2020).

Throughout, y is an (n_Q, K) soft assignment with rows that sum to 1, `unary` the (n_Q, K)
squared distances from queries to prototypes, `graph` the (n_Q, n_Q) matrix W, and `lam` is λ.
"""

import functools

import chex
import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from hubjax.core.records import Classified, Diagnostics
from hubjax.math.geometry import (
    inverse_norms,
    matmul,
    normalize,
    squared_distances,
    subtract_max,
)
from hubjax.math.graphs import Graph, neighbour_graph, propagator
from hubjax.math.loops import iterate, record

__all__ = ["bound", "energy", "neighbour_graph", "rectify_prototypes", "solve", "update"]

# Under half of five, so that the papers' five-way episodes keep their authors' answers.
_MOST_LOST_CLASSES = 2
_RECTIFICATION_SHARPNESS = 10.0

_State = tuple[Array, Array, Array, Array | None]


def shift_queries(z: Array, supports: int) -> Array:
    """Shifts the queries among (n, d) points so that their mean is that of the supports."""
    is_query = jnp.arange(len(z)) >= supports
    contrast = jnp.where(is_query, -1 / (len(z) - supports), 1 / supports)
    return z + is_query[:, None] * matmul(contrast, z)


def _collapses(means: Array, shrunken: Array) -> Array:
    """Tells whether several of (K, d) means are nearest to another class's shrunken prototype."""
    is_lost = squared_distances(means, shrunken).argmin(1) != jnp.arange(len(means))
    return is_lost.sum() > _MOST_LOST_CLASSES


@functools.partial(jax.jit, static_argnames="unit")
def rectify_prototypes(points: Array, prototypes: Array, *, unit: bool = True) -> Array:
    """Moves each of (K, d) prototypes to a weighted mean of the points nearest to it in angle.

    With w_i = softmax(10 cos(z_i, prototypes)), prototype k becomes Σ w_ik z_i / n_k over its n_k
    points, as in the LaplacianShot authors' program. This shrinks it towards the origin by its
    mean weight, which nears 1/K for many classes or uncentred points. The least shrunken
    prototype would then take every query. So if three or more classes would lose their own
    weighted mean to another prototype, none is shrunken: the divisors are Σ w_ik.

    Args:
        points: (n, d) supports and queries; the supports' labels play no part.
        prototypes: Where they start.
        unit: Whether to scale the result to unit length, as the noHub authors do. A class that
            attracts no point then gets the zero vector; otherwise it keeps its prototype.
    """
    chex.assert_rank([points, prototypes], 2)
    cosines = matmul(points, normalize(prototypes).T).T * inverse_norms(points)
    members = jax.nn.one_hot(cosines.argmax(0), len(prototypes), dtype=points.dtype, axis=0)
    weights = members * jax.nn.softmax(_RECTIFICATION_SHARPNESS * cosines, axis=0)
    totals = matmul(weights, points)
    if unit:
        return normalize(totals)

    def divided_by(divisors: Array) -> Array:
        has_points = divisors > 0
        return jnp.where(has_points, totals / jnp.where(has_points, divisors, 1), prototypes)

    means = divided_by(weights.sum(1, keepdims=True))
    shrunken = divided_by(members.sum(1, keepdims=True))
    return jnp.where(_collapses(means, shrunken), means, shrunken)


def _entropy_and_unary(y: Array, unary: Array) -> Array:
    chex.assert_equal_shape([y, unary])
    return jnp.sum(y * (jnp.log(jnp.maximum(y, 1e-20)) + unary))


@jax.jit
def energy(y: Array, unary: Array, graph: Graph, lam: ArrayLike) -> Array:
    """Computes the relaxed objective R(Y) = Σ Y (ln Y + unary) - (λ/2) tr(YᵀWY)."""
    return _entropy_and_unary(y, unary) - jnp.sum(y.T * propagator(graph)(y.T)) * lam / 2


@jax.jit
def bound(y: Array, previous: Array, unary: Array, graph: Graph, lam: ArrayLike) -> Array:
    """Computes the bound on R(Y) that linearises its pairwise term at the assignment `previous`.

    It equals R at `previous`, and lies above R everywhere if W is positive semi-definite.
    """
    votes = propagator(graph)(previous.T).T
    return _entropy_and_unary(y, unary) - jnp.sum((y - previous / 2) * votes) * lam


def minimise_bound(votes: Array, unary: Array, lam: ArrayLike) -> tuple[Array, Array]:
    """Returns Y = softmax(λ votes - unary) and ln Y. All are (K, n_Q), for speed on a CPU."""
    logits = subtract_max(votes * lam - unary, axis=0)
    kernel = jnp.exp(logits)
    totals = kernel.sum(0)
    return kernel / totals, logits - jnp.log(totals)


@jax.jit
def update(previous: Array, unary: Array, graph: Graph, lam: ArrayLike) -> Array:
    """Returns the assignment that minimises `bound`: softmax(λ W previous - unary), by rows."""
    chex.assert_equal_shape([previous, unary])
    return minimise_bound(propagator(graph)(previous.T), unary.T, lam)[0].T


@functools.partial(jax.jit, static_argnames=("steps", "original_test", "history"))
def solve(
    unary: Array,
    graph: Graph,
    lam: ArrayLike,
    *,
    steps: int = 50,
    tolerance: ArrayLike = 1e-6,
    original_test: bool = False,
    history: bool = False,
) -> Classified:
    """Repeats `update` from softmax(-unary); returns the assignment at which it settles.

    Both published programs stop on a quantity that weights the pairwise term by λ, where
    `energy` has λ/2. We stop as they do, and record `energy`.

    Args:
        unary, graph, lam: As for `update`.
        steps: The most updates to make.
        tolerance: The relative change of the monitored quantity at which to stop.
        original_test: Monitor YᵀWY from the third update on, as the LaplacianShot authors do,
            and not YᵀW Y_previous from the second, as the noHub authors do.
        history: Whether to keep the (steps + 1,) energies, starting before the first update.
    """
    chex.assert_rank(unary, 2)
    first_test = 3 if original_test else 2

    start = jax.nn.softmax(subtract_max(-unary))
    value = energy(start, unary, graph, lam)
    unary, spread = unary.T, propagator(graph)

    def step(i: Array, state: _State) -> tuple[_State, Array]:
        _, last_votes, last_monitored, energies = state
        y, log_y = minimise_bound(last_votes, unary, lam)
        votes, own = spread(y), y * (log_y + unary)
        monitored = jnp.sum(own - y * (votes if original_test else last_votes) * lam)
        settled = jnp.abs(monitored - last_monitored) <= jnp.abs(last_monitored) * tolerance
        energies = record(energies, i + 1, jnp.sum(own - y * votes * lam / 2))
        return (y, votes, monitored, energies), settled & (i + 1 >= first_test)

    first = (start.T, spread(start.T), value, jnp.full(steps + 1, value) if history else None)
    (y, _, _, energies), taken, converged = iterate(step, first, steps)
    return Classified(y.T, Diagnostics(taken, converged, energies))
