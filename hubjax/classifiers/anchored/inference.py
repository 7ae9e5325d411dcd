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
_RARITY = 0.2  # The weight in novelty of a class's log share, beside a cosine of typical size.
_POOLED_PAIRS = 5  # A class with few pairs of points is taken to be as tight as the others.


class _State(NamedTuple):
    assignment: Array
    scores: Array
    weights: Array  # Of the means and of the neighbours, relative to their constants.
    potentials: Array


def mean_cosines(evidence: Evidence, members: Array, lift: float) -> Array:
    """Takes each point's cosine to each class mean, leaving the point itself out of the mean.

    `members` are the (K, n_Q) weights of the queries. A mean's squared length is the average
    cosine between its points, which is no larger for a class that has few.
    """
    linked = evidence.labelled.shape[1]
    sums = evidence.to_supports + matmul(members, evidence.cosines[linked:])
    mass = evidence.shots + members.sum(1, keepdims=True)
    within = jnp.sum(members * (sums + evidence.to_supports)[:, linked:], axis=1, keepdims=True)
    within += evidence.among_supports
    pairs = jnp.maximum(mass**2 - evidence.shots - jnp.sum(members**2, axis=1, keepdims=True), 0)
    weights = 1 / (pairs + _POOLED_PAIRS)
    pooled = (jnp.sum(weights * within) + 0.01) / (jnp.sum(weights * pairs) + 0.1)
    squared_lengths = jnp.maximum(weights * (within + _POOLED_PAIRS * pooled), 0)
    others = jnp.maximum(mass - jnp.hstack([evidence.labelled, members]), 1e-3)
    return (sums / others + lift) * jax.lax.rsqrt(squared_lengths + lift)


def reached(evidence: Evidence, members: Array) -> Array:
    """Averages (K, m) memberships over the other points one and two steps away."""
    one_step = matmul(members, evidence.walk)
    returns = jnp.sum(evidence.walk * evidence.walk.T, axis=0)
    return (one_step + jnp.maximum(matmul(one_step, evidence.walk) - returns * members, 0)) / 2


def neighbour_shares(evidence: Evidence, assignment: Array) -> Array:
    """Finds each class's share of the points one and two steps away, tempered by its size."""
    shots = evidence.labelled.sum(1, keepdims=True)
    members = jnp.hstack(
        [evidence.labelled * jnp.sqrt(shots.mean() / jnp.maximum(shots, 1)), assignment]
    )
    sizes = members.sum(1, keepdims=True)
    return reached(evidence, members) * jnp.sqrt(sizes.mean() / jnp.maximum(sizes, 1e-3))


def _refitted(weights: Array, terms: Array, evidence: Evidence, persistence: float) -> Array:
    """Takes a damped Newton step of the (2,) weights on the supports' own leave-one-out loss."""
    labelled = evidence.labelled
    terms, shots = terms[..., : labelled.shape[1]], labelled.sum(1, keepdims=True)
    # Classes count about equally, and a lone support has nothing to be judged by.
    say = jnp.sum(labelled * (shots > 1) * jnp.minimum(shots.mean() / jnp.maximum(shots, 1), 3), 0)
    chances = jax.nn.softmax(jnp.sum(weights[:, None, None] * terms, axis=0), axis=0)
    excess = terms - jnp.sum(chances * terms, axis=1, keepdims=True)
    slope = jnp.sum(say * labelled * excess, axis=(1, 2)) - persistence * (weights - 1)
    excess = (jnp.sqrt(say * chances + 1e-30) * excess).reshape(2, -1)
    (a, b), (_, d) = matmul(excess, excess.T) + persistence * jnp.eye(2, dtype=excess.dtype)
    step = jnp.stack([d * slope[0] - b * slope[1], a * slope[1] - b * slope[0]]) / (a * d - b * b)
    return jnp.maximum(weights + 0.7 * step, 0.05)


def _relative_sizes(scores: Array, asked: Array) -> Array:
    return len(scores) * jax.nn.softmax(scores, axis=0).mean(1, keepdims=True, where=asked)


def evened(scores: Array, potentials: Array, asked: Array) -> Array:
    """Takes a step of the (K, 1) potentials towards those that give all classes equal shares."""
    return potentials - 2 * jnp.log(_relative_sizes(scores + potentials, asked) + 0.01)


def _class_shares(
    scores: Array, asked: Array, state: _State, balance: ArrayLike, constants: Constants
) -> tuple[Array, Array]:
    """Returns the log prior of each query's class, and the potentials that even the classes out.

    It is the other queries' count of the class, or the potentials if the classes look equal.
    """
    ways, queries = len(scores), asked.sum(dtype=scores.dtype)
    others = state.assignment.sum(1, keepdims=True) - state.assignment
    # Among a handful of queries, a count of none says little about a class.
    credit = constants.absent_queries + (2 * ways / queries) ** 3
    counted = jnp.log(jnp.maximum(others, 0) + credit)
    unevenness = jnp.mean((_relative_sizes(scores, asked) - 1) ** 2)
    equal = balance / (1 + (unevenness / constants.unevenness) ** 2)
    equal = jnp.where(too_few_queries(queries, ways), 0, equal)
    potentials = evened(scores, state.potentials, asked)
    return counted + (potentials - counted) * equal, potentials


def softened(scores: Array, anchored: Array, asked: Array, confidence: float) -> Array:
    """Softens the scores, the more so the more labels differ from those of the start."""
    counts = jax.nn.softmax(scores, axis=0).sum(1, keepdims=True, where=asked)
    agreeing = jnp.sum(
        (anchored + jnp.log(counts + 0.1)).argmax(0) == scores.argmax(0), where=asked
    )
    agreement = ((agreeing + 1) / (asked.sum() + 1)).astype(scores.dtype)
    return jax.nn.softmax(confidence * agreement**1.5 * scores, axis=0)


def unfit(evidence: Evidence, fit: Array) -> Array:
    """Turns (n_Q,) fits into novelty: minus the mean of a query's own and its neighbours'."""
    linked = evidence.labelled.shape[1]
    everyone = jnp.hstack([jnp.full(linked, fit.mean(where=evidence.asked)), fit])
    return -(fit + matmul(everyone, evidence.walk)[linked:]) / 2


def _novelty(evidence: Evidence, assignment: Array, cosines: Array) -> Array:
    """Scores how badly each query, and its neighbours, fit the supports of their classes."""
    asked = evidence.asked
    fits = [
        c * jax.lax.rsqrt(jnp.mean(c**2, where=asked) + 1e-6) for c in (cosines, evidence.plain)
    ]
    fit = jnp.sum(assignment * (fits[0] + fits[1]), axis=0) / 2
    # By Bayes' rule, a loose fit to a rare class is likelier to be a foreign row.
    counts = assignment.sum(1, keepdims=True) + 1
    rarity = jnp.sum(assignment * jnp.log(counts.mean() / counts), axis=0)
    return _RARITY * rarity + unfit(evidence, fit)


def infer(
    evidence: Evidence, constants: Constants, *, anchor: ArrayLike = 1.0, balance: ArrayLike = 1.0
) -> tuple[Array, Array]:
    """Returns the queries' (K, n_Q) probabilities and (n_Q,) novelty."""
    (ways, linked), asked = evidence.labelled.shape, evidence.asked
    shots = evidence.labelled.sum() / ways
    sharpness = constants.sharpness * shots ** (1 / 3) / jnp.sqrt(evidence.typical_cosine)
    nobody = jnp.zeros((ways, len(asked)), evidence.cosines.dtype)
    to_anchors = mean_cosines(evidence, nobody, constants.lift)[:, linked:]
    trust = constants.trust / jnp.maximum(anchor, 0.01) / jnp.sqrt(jnp.maximum(evidence.shots, 1))

    def assign(state: _State, temperature: Array) -> _State:
        fit = jnp.sum(state.assignment * to_anchors, axis=0)
        belongs = jnp.clip(2 * fit / jnp.maximum(fit.mean(where=asked), 1e-3), 0, 1)
        means = mean_cosines(evidence, trust * belongs * state.assignment**2, constants.lift)
        votes = jnp.log(neighbour_shares(evidence, state.assignment) + constants.stray_vote)
        terms = jnp.stack([sharpness * means, constants.vote * votes])
        weights = _refitted(state.weights, terms, evidence, constants.persistence)
        scores = temperature * jnp.sum(weights[:, None, None] * terms[..., linked:], axis=0)
        prior, potentials = _class_shares(scores, asked, state, balance, constants)
        assignment = (state.assignment + asked * jax.nn.softmax(scores + prior, axis=0)) / 2
        return _State(assignment, scores + prior, weights, potentials)

    def step(state: _State, temperature: Array) -> tuple[_State, None]:
        # So few points have nothing to tell each other, and take only the last round.
        counts = (evidence.points > 2 * ways) | (temperature == 1)
        return jax.lax.cond(counts, assign, lambda same, _: same, state, temperature), None

    start = asked * jax.nn.softmax(constants.first_temperature * sharpness * to_anchors, axis=0)
    first = _State(start, nobody, jnp.ones(2, start.dtype), nobody[:, :1])
    cooling = jnp.linspace(0, 0.5, _ROUNDS, dtype=start.dtype)[::-1]
    last, _ = jax.lax.scan(step, first, constants.first_temperature**cooling)
    probabilities = softened(last.scores, sharpness * to_anchors, asked, constants.confidence)
    return probabilities, _novelty(evidence, last.assignment, to_anchors)
