"""Assigns the queries in damped mean-field rounds. Scores and assignments are (K, points)."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from hubjax.classifiers.anchored.constants import Constants
from hubjax.classifiers.anchored.evidence import Evidence
from hubjax.core.context import too_few_queries
from hubjax.math.geometry import matmul

_ROUNDS = 8
# Novelty is higher in rare classes: this weighs a class's log share against a typical cosine.
_RARITY_WEIGHT = 0.2
# Each class's tightness is shrunk towards that of all classes, as if by this many more pairs.
_POOLED_PAIRS = 5


class _State(NamedTuple):
    assignment: Array
    scores: Array
    weights: Array  # (2,) fitted factors on the class means' term and on the neighbours' term.
    potentials: Array  # (K, 1) offsets to the scores that would make all classes equally large.


def mean_cosines(evidence: Evidence, members: Array, cosine_offset: float) -> Array:
    """Computes each point's cosine to each class mean, leaving the point itself out of the mean.

    `members` holds the (K, n_Q) weights of the queries; supports weigh 1. A mean of few points is
    too long on average, which would penalise small classes. So its squared length is estimated
    without that bias, as the average cosine between two different members.
    """
    supports = evidence.labelled.shape[1]
    sums = evidence.to_supports + matmul(members, evidence.cosines[supports:])
    mass = evidence.shots + members.sum(1, keepdims=True)
    within = jnp.sum(members * (sums + evidence.to_supports)[:, supports:], axis=1, keepdims=True)
    within += evidence.among_supports
    pairs = jnp.maximum(mass**2 - evidence.shots - jnp.sum(members**2, axis=1, keepdims=True), 0)
    weights = 1 / (pairs + _POOLED_PAIRS)
    pooled = (jnp.sum(weights * within) + 0.01) / (jnp.sum(weights * pairs) + 0.1)
    squared_lengths = jnp.maximum(weights * (within + _POOLED_PAIRS * pooled), 0)
    others = jnp.maximum(mass - jnp.hstack([evidence.labelled, members]), 1e-3)
    return (sums / others + cosine_offset) * jax.lax.rsqrt(squared_lengths + cosine_offset)


def neighbour_average(evidence: Evidence, members: Array) -> Array:
    """Averages (K, m) memberships over the other points that one or two steps of the walk reach."""
    one_step = matmul(members, evidence.walk)
    returns = jnp.sum(evidence.walk * evidence.walk.T, axis=0)
    return (one_step + jnp.maximum(matmul(one_step, evidence.walk) - returns * members, 0)) / 2


def neighbour_shares(evidence: Evidence, assignment: Array) -> Array:
    """Finds each class's share of each point's neighbours; (K, m).

    A large class is near to more points by chance, so shares are divided by the root of its size.
    """
    shots = evidence.labelled.sum(1, keepdims=True)
    members = jnp.hstack(
        [evidence.labelled * jnp.sqrt(shots.mean() / jnp.maximum(shots, 1)), assignment]
    )
    sizes = members.sum(1, keepdims=True)
    return neighbour_average(evidence, members) * jnp.sqrt(sizes.mean() / jnp.maximum(sizes, 1e-3))


def _refit_weights(
    weights: Array, terms: Array, evidence: Evidence, weight_penalty: float
) -> Array:
    """Takes a damped Newton step of the (2,) weights on the supports' leave-one-out cross-entropy.

    `terms` holds the (2, K, m) scores that the weights multiply.
    """
    labelled = evidence.labelled
    terms, shots = terms[..., : labelled.shape[1]], labelled.sum(1, keepdims=True)
    # Classes count about equally. A class's only support is left out, as nothing could predict it.
    sample_weights = jnp.sum(
        labelled * (shots > 1) * jnp.minimum(shots.mean() / jnp.maximum(shots, 1), 3), 0
    )
    probabilities = jax.nn.softmax(jnp.sum(weights[:, None, None] * terms, axis=0), axis=0)
    excess = terms - jnp.sum(probabilities * terms, axis=1, keepdims=True)
    slope = jnp.sum(sample_weights * labelled * excess, axis=(1, 2))
    slope -= weight_penalty * (weights - 1)
    excess = (jnp.sqrt(sample_weights * probabilities + 1e-30) * excess).reshape(2, -1)
    (a, b), (_, d) = matmul(excess, excess.T) + weight_penalty * jnp.eye(2, dtype=excess.dtype)
    step = jnp.stack([d * slope[0] - b * slope[1], a * slope[1] - b * slope[0]]) / (a * d - b * b)
    return jnp.maximum(weights + 0.7 * step, 0.05)


def _relative_sizes(scores: Array, real_queries: Array) -> Array:
    """Computes each class's soft share of the queries, as a multiple of 1 / K; (K, 1)."""
    return len(scores) * jax.nn.softmax(scores, axis=0).mean(1, keepdims=True, where=real_queries)


def sinkhorn_step(scores: Array, potentials: Array, real_queries: Array) -> Array:
    """Moves the (K, 1) potentials towards those that give all classes equal shares."""
    return potentials - 2 * jnp.log(_relative_sizes(scores + potentials, real_queries) + 0.01)


def _class_shares(
    scores: Array, real_queries: Array, state: _State, balance: ArrayLike, constants: Constants
) -> tuple[Array, Array]:
    """Returns the (K, n_Q) log prior of each query's class, and the updated potentials.

    The prior is the log count of the other queries in the class. The more equal the classes look,
    the more it is replaced by the potentials, which balance them.
    """
    ways, queries = len(scores), real_queries.sum(dtype=scores.dtype)
    others = state.assignment.sum(1, keepdims=True) - state.assignment
    # Among a handful of queries, a count of none says little about a class.
    pseudo_count = constants.pseudo_count + (2 * ways / queries) ** 3
    log_counts = jnp.log(jnp.maximum(others, 0) + pseudo_count)
    unevenness = jnp.mean((_relative_sizes(scores, real_queries) - 1) ** 2)
    balancing = balance / (1 + (unevenness / constants.unevenness) ** 2)
    balancing = jnp.where(too_few_queries(queries, ways), 0, balancing)
    potentials = sinkhorn_step(scores, state.potentials, real_queries)
    return log_counts + (potentials - log_counts) * balancing, potentials


def final_probabilities(
    scores: Array, initial_scores: Array, real_queries: Array, confidence: float
) -> Array:
    """Turns the last scores into probabilities.

    The more labels the rounds have changed, the less sure they are, and the flatter the softmax.
    """
    counts = jax.nn.softmax(scores, axis=0).sum(1, keepdims=True, where=real_queries)
    agreeing = jnp.sum(
        (initial_scores + jnp.log(counts + 0.1)).argmax(0) == scores.argmax(0), where=real_queries
    )
    agreement = ((agreeing + 1) / (real_queries.sum() + 1)).astype(scores.dtype)
    return jax.nn.softmax(confidence * agreement**1.5 * scores, axis=0)


def smoothed_novelty(evidence: Evidence, fit: Array) -> Array:
    """Turns (n_Q,) fits into novelty: minus the mean of a query's own fit and its neighbours'."""
    supports = evidence.labelled.shape[1]
    all_fits = jnp.hstack([jnp.full(supports, fit.mean(where=evidence.real_queries)), fit])
    return -(fit + matmul(all_fits, evidence.walk)[supports:]) / 2


def _novelty(evidence: Evidence, assignment: Array, cosines: Array) -> Array:
    """Scores how badly each query, and its neighbours, fit the supports of their classes."""
    real_queries = evidence.real_queries
    fits = [
        c * jax.lax.rsqrt(jnp.mean(c**2, where=real_queries) + 1e-6)
        for c in (cosines, evidence.plain_cosines)
    ]
    fit = jnp.sum(assignment * (fits[0] + fits[1]), axis=0) / 2
    # By Bayes' rule, a loose fit to a rare class is likelier to be an outlier.
    counts = assignment.sum(1, keepdims=True) + 1
    rarity = jnp.sum(assignment * jnp.log(counts.mean() / counts), axis=0)
    return _RARITY_WEIGHT * rarity + smoothed_novelty(evidence, fit)


def infer(
    evidence: Evidence, constants: Constants, *, anchor: ArrayLike = 1.0, balance: ArrayLike = 1.0
) -> tuple[Array, Array]:
    """Assigns the queries, and returns their (K, n_Q) probabilities and (n_Q,) novelty."""
    (ways, supports), real_queries = evidence.labelled.shape, evidence.real_queries
    shots = evidence.labelled.sum() / ways
    sharpness = constants.sharpness * shots ** (1 / 3) / jnp.sqrt(evidence.typical_cosine)
    no_queries = jnp.zeros((ways, len(real_queries)), evidence.cosines.dtype)
    to_support_means = mean_cosines(evidence, no_queries, constants.cosine_offset)[:, supports:]
    query_weight = (
        constants.query_weight
        / jnp.maximum(anchor, 0.01)
        / jnp.sqrt(jnp.maximum(evidence.shots, 1))
    )

    def assign(state: _State, temperature: Array) -> _State:
        # A query far from its class's supports may be an outlier, and counts less in the mean.
        fit = jnp.sum(state.assignment * to_support_means, axis=0)
        inlier_weights = jnp.clip(2 * fit / jnp.maximum(fit.mean(where=real_queries), 1e-3), 0, 1)
        means = mean_cosines(
            evidence, query_weight * inlier_weights * state.assignment**2, constants.cosine_offset
        )
        votes = jnp.log(neighbour_shares(evidence, state.assignment) + constants.vote_smoothing)
        terms = jnp.stack([sharpness * means, constants.vote_weight * votes])
        weights = _refit_weights(state.weights, terms, evidence, constants.weight_penalty)
        scores = temperature * jnp.sum(weights[:, None, None] * terms[..., supports:], axis=0)
        prior, potentials = _class_shares(scores, real_queries, state, balance, constants)
        assignment = (state.assignment + real_queries * jax.nn.softmax(scores + prior, axis=0)) / 2
        return _State(assignment, scores + prior, weights, potentials)

    def step(state: _State, temperature: Array) -> tuple[_State, None]:
        # Two points a class or fewer say little about each other, so only the last round runs.
        runs = (evidence.points > 2 * ways) | (temperature == 1)
        return jax.lax.cond(runs, assign, lambda same, _: same, state, temperature), None

    start = real_queries * jax.nn.softmax(
        constants.first_temperature * sharpness * to_support_means, axis=0
    )
    first = _State(start, no_queries, jnp.ones(2, start.dtype), no_queries[:, :1])
    cooling = jnp.linspace(0, 0.5, _ROUNDS, dtype=start.dtype)[::-1]
    last, _ = jax.lax.scan(step, first, constants.first_temperature**cooling)
    probabilities = final_probabilities(
        last.scores, sharpness * to_support_means, real_queries, constants.confidence
    )
    return probabilities, _novelty(evidence, last.assignment, to_support_means)
