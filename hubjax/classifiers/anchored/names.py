"""`anchored` with class features, where a class may have no support.

Class features are usually the text features of the classes' names, so comments call them names.
Arrays are (K, points).
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from hubjax.classifiers.anchored.constants import NameConstants
from hubjax.classifiers.anchored.evidence import Evidence
from hubjax.classifiers.anchored.inference import (
    final_probabilities,
    mean_cosines,
    neighbour_average,
    sinkhorn_step,
    smoothed_novelty,
)
from hubjax.math.geometry import largest, matmul, normalize, squared_norms

_ROUNDS = 10
_USUAL_POINTS = 64
# A class without a name gets this share of the best name's score on its supports. At 1, it would
# take the queries of all classes whose names score low.
_IMPUTED_SHARE = 0.7
# The constants were chosen on tasks of up to 40 classes, so a larger K counts as this many.
_MANY_WAYS = 24

_State = tuple[Array, Array, Array]  # The assignment, its scores and the potentials.


class NameScores(NamedTuple):
    """How well each query matches each class's features.

    Attributes:
        named: (K, 1) which classes have class features.
        scores: (K, n_Q) divided by their standard deviation, so that no encoder's scale matters.
        cosines: (K, n_Q) the raw cosines.
    """

    named: Array
    scores: Array
    cosines: Array


def score_class_features(
    z: Array, present: Array, support_labels: Array, class_features: Array, constants: NameConstants
) -> NameScores:
    """Scores (n, d) unit points against (K, d) class features, of which some may be zeros."""
    named, supports = class_features.any(1, keepdims=True), len(support_labels)
    directions, counted = normalize(class_features), named & present
    offsets = (directions - directions.mean(0, where=named)) * named
    # A name near the mean of all names would seldom win, so short offsets are partly lengthened.
    scores = matmul(offsets, z.T) * (squared_norms(offsets)[:, None] + 1e-12) ** -0.25
    scores -= scores.mean(0, where=named)
    bias = scores.mean(1, keepdims=True, where=present)
    variance = jnp.mean((scores - bias) ** 2 + constants.bias_variance * bias**2, where=counted)
    scores *= jax.lax.rsqrt(variance + 1e-12)

    members = jax.nn.one_hot(support_labels, len(directions), dtype=z.dtype, axis=0)
    of_supports, named_supports = jnp.where(named, scores[:, :supports], -jnp.inf), members * named
    best, unbiased = largest(of_supports, 0), largest(of_supports - constants.centring * bias, 0)
    # A class without a name gets one score for all queries: the best name's, on its supports.
    imputed = matmul(members, unbiased[:, None]) / jnp.maximum(members.sum(1), 1)[:, None]
    # NameScores count less if the supports score much lower on their own name than on the best one.
    score_ratio = (jnp.sum(named_supports * scores[:, :supports]) + 3) / (
        jnp.sum(named_supports * best) + 3
    )
    reliability = jax.nn.sigmoid(
        constants.reliability_slope * jnp.sqrt(named_supports.sum() + 3) * (score_ratio - 0.5)
    )
    scores = reliability * jnp.where(named, scores[:, supports:], _IMPUTED_SHARE * imputed)
    return NameScores(named, scores, matmul(directions, z[supports:].T))


def infer_with_names(
    evidence: Evidence,
    name_scores: NameScores,
    constants: NameConstants,
    *,
    anchor: ArrayLike = 1.0,
    balance: ArrayLike = 1.0,
) -> tuple[Array, Array]:
    """Assigns the queries, and returns their (K, n_Q) probabilities and (n_Q,) novelty."""
    (ways, supports), real_queries, c = evidence.labelled.shape, evidence.real_queries, constants
    queries = real_queries.sum(dtype=evidence.cosines.dtype)
    bias = name_scores.named * name_scores.scores.mean(1, keepdims=True, where=real_queries)
    size, capped_ways = evidence.points / _USUAL_POINTS, min(ways, _MANY_WAYS)
    sharpness = jax.lax.rsqrt(evidence.typical_cosine)
    # As the batch grows, its class means become more reliable than the names.
    mean_weight = c.mean_weight * size**c.mean_size_power * sharpness
    name_weight = c.name_weight * size**-c.name_size_power
    query_weight = (
        c.query_weight / jnp.maximum(anchor, 0.01) / jnp.sqrt(jnp.maximum(evidence.shots, 1))
    )

    def step(state: _State, _: None) -> tuple[_State, None]:
        u, potentials = state[0], state[2]
        counts, members = u.sum(1, keepdims=True), u**2
        perplexity = jnp.exp(-jnp.sum(counts / queries * jnp.log(counts / queries + 1e-9)))
        breadth = jnp.minimum(perplexity / capped_ways, 1)
        others = (
            jnp.maximum(members.sum(1, keepdims=True) - members, 0) + evidence.shots / query_weight
        )
        means = mean_cosines(evidence, query_weight * members, c.cosine_offset)[:, supports:]
        shares = neighbour_average(evidence, jnp.hstack([evidence.labelled, u]))[:, supports:]
        # Some names score high for every query, so part of each name's mean score is subtracted.
        # Less is subtracted when the batch holds few classes, since a high mean is then real.
        centred = name_scores.scores - c.centring * (1 - 1 / perplexity) * bias
        needed = c.half_weight_members * size**-c.members_size_power
        scores = (
            name_weight * breadth**c.breadth_power * centred
            + mean_weight * means * others / (others + needed)
            + c.vote_weight
            * queries
            / (queries + c.half_weight_queries)
            * jnp.log(shares + c.vote_smoothing)
        )
        # The fewer classes the batch seems to hold, the more an empty class is ruled out.
        prior_weight = c.prior_weight * perplexity**-c.prior_power
        log_counts = prior_weight * jnp.log(jnp.maximum(counts - u, 0) + c.pseudo_count)
        potentials = sinkhorn_step(scores, potentials, real_queries)
        balancing = (
            balance
            * c.balance
            * jax.nn.sigmoid(c.balance_slope * (perplexity / ways - c.balance_threshold))
        )
        scores += log_counts + balancing * (potentials - log_counts)
        u += c.damping * (real_queries * jax.nn.softmax(scores, axis=0) - u)
        return (u, scores, potentials), None

    to_support_means = mean_cosines(evidence, 0 * name_scores.scores, c.cosine_offset)[:, supports:]
    first = (
        c.initial_name_weight * name_scores.scores
        + c.initial_mean_weight * sharpness * to_support_means
    )
    start = real_queries * jax.nn.softmax(first, axis=0), first, 0 * evidence.shots
    (u, scores, _), _ = jax.lax.scan(step, start, length=_ROUNDS)
    probabilities = final_probabilities(scores, first, real_queries, c.confidence)
    return probabilities, _novelty(evidence, name_scores, u, to_support_means)


def _novelty(
    evidence: Evidence, name_scores: NameScores, u: Array, to_support_means: Array
) -> Array:
    """Scores how badly each query, and its neighbours, fit their classes' names and supports."""
    total, weight = jnp.zeros_like(u[0]), jnp.zeros_like(u[0])
    by_name = name_scores.named, name_scores.cosines
    by_supports = evidence.shots > 0, to_support_means
    for known, cosines in (by_name, by_supports):
        share = jnp.sum(u * known, axis=0)
        fit = jnp.sum(u * known * cosines, axis=0) / (share + 1e-6)
        fit -= jnp.sum(share * fit) / (share.sum() + 1e-6)
        total += share * fit * jax.lax.rsqrt(jnp.sum(share * fit**2) / (share.sum() + 1e-6) + 1e-8)
        weight += share
    return smoothed_novelty(evidence, total / (weight + 1e-6))
