"""Three answers for a task, under three views of its class shares, and their mixture.

Assignments are (K, n_Q).
"""

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from hubjax.classifiers.anchored.evidence import Evidence
from hubjax.classifiers.anchored.weights import Weights
from hubjax.math.geometry import matmul
from hubjax.math.kmeans import Clusters
from hubjax.math.transport import sinkhorn_round

_FREE_ROUNDS, _BALANCED_ROUNDS, _LOPSIDED_ROUNDS, _SCALINGS_PER_ROUND = 10, 6, 4, 3

_State = tuple[Array, Array]


def _log_shares(assignment: Array) -> Array:
    return jnp.log(assignment.mean(1, keepdims=True) + 0.1 / len(assignment))


def _balance(logits: Array, potentials: Array) -> tuple[Array, Array]:
    """A few Sinkhorn rounds towards even classes, from the last round's (K, 1) potentials."""
    plan, scales = jax.nn.softmax(logits + potentials, axis=0), jnp.ones_like(potentials[:, 0])
    even = plan.shape[1] / len(plan)
    for _ in range(_SCALINGS_PER_ROUND):
        plan, change = sinkhorn_round(plan, even, 1e-6 * even * scales)  # No scale exceeds 1e6.
        scales *= change
    return plan / plan.sum(0), potentials + jnp.log(scales)[:, None]


def _cluster(evidence: Evidence, support_labels: Array, w: Weights) -> tuple[Array, Array]:
    """Kernel k-means with inferred class shares, and its continuation with even ones."""
    (ways, queries), n = evidence.inductive.shape, len(evidence.hubless)
    sizes = (ways, n - queries, queries)
    similarity = (
        w.hubless.at(*sizes) * evidence.hubless
        + w.whitened.at(*sizes) * evidence.whitened
        + w.graph.at(*sizes) * n / ways * evidence.graph
    ) * (1 - jnp.eye(n))  # A query's likeness to itself would hold it in whichever class it is.
    anchor = w.anchor.at(*sizes) * evidence.inductive
    labelled = jax.nn.one_hot(support_labels, ways, axis=0)
    clusters = Clusters(labelled, jnp.zeros((ways, queries)), lambda c: matmul(c, similarity))

    def attraction(prototypes: Array, assignment: Array) -> Array:
        return clusters.closeness(prototypes) / 2 - w.softness * assignment

    def free_round(state: _State, sharpness: Array) -> tuple[_State, None]:
        prior = w.shares.at(*sizes) * _log_shares(state[1])
        assignment = jax.nn.softmax(sharpness * attraction(*state) + anchor + prior, axis=0)
        return (clusters.moved(state[0], assignment, w.rate), assignment), None

    def balanced_round(_: Array, state: tuple[_State, Array]) -> tuple[_State, Array]:
        last, potentials = state
        assignment, potentials = _balance(w.balanced_sharpness * attraction(*last), potentials)
        return (clusters.moved(last[0], assignment, w.rate), assignment), potentials

    start = (clusters.means(clusters.unassigned), clusters.unassigned + 1 / ways)
    free, _ = jax.lax.scan(free_round, start, w.first_sharpness ** jnp.linspace(1, 0, _FREE_ROUNDS))
    even, _ = jax.lax.fori_loop(0, _BALANCED_ROUNDS, balanced_round, (free, jnp.zeros((ways, 1))))
    return free[1], even[1]


def _lopsided(logits: Array) -> Array:
    """Fixed prototypes, with the class shares found by expectation-maximisation."""
    assignment = jax.nn.softmax(logits, axis=0)
    for _ in range(_LOPSIDED_ROUNDS):
        assignment = jax.nn.softmax(logits + _log_shares(assignment), axis=0)
    return assignment


def infer(evidence: Evidence, support_labels: Array, w: Weights, balance: ArrayLike = 1.0) -> Array:
    """The mixture, before calibration. `balance` scales the chance of balance."""
    ways, queries = evidence.inductive.shape
    sizes = (ways, len(support_labels), queries)
    free, even = _cluster(evidence, support_labels, w)
    cost = jnp.sum(even * (jnp.log(even + 1e-6) - jnp.log(free + 1e-6))) / queries
    doubt = 1 - jnp.sum(free**2) / queries
    chance = balance * jax.nn.sigmoid(
        jnp.log(w.balance_odds.at(*sizes))
        - w.balance_cost * jnp.log(cost + 0.01)
        - w.balance_doubt * jnp.log(doubt + 0.01)
    )
    clustered = chance * even + (1 - chance) * free

    # Clustering splits a class that has most of the queries, so it needs an alternative.
    lopsided = _lopsided(w.lopsided_sharpness.at(*sizes) * evidence.inductive)
    unevenness = jnp.mean((ways * lopsided.mean(1) - 1) ** 2)
    chance = jax.nn.sigmoid(
        jnp.log(w.lopsided_odds.at(*sizes))
        - w.lopsided_spread * jnp.log(evidence.spread)
        + w.lopsided_unevenness * jnp.log(unevenness + 0.01)
    )
    return chance * lopsided + (1 - chance) * clustered


def calibrate(assignment: Array, weights: Weights) -> Array:
    """Softens an assignment without changing its winners."""
    return jax.nn.softmax(weights.calibration * jnp.log(assignment + 1e-12), axis=0)
