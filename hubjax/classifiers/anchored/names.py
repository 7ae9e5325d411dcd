"""`anchored` with class features, where a class may have no support. Arrays are (K, points)."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from hubjax.classifiers.anchored.constants import NameConstants
from hubjax.classifiers.anchored.evidence import Evidence
from hubjax.classifiers.anchored.inference import evened, mean_cosines, reached, softened, unfit
from hubjax.math.geometry import largest, matmul, normalize, squared_norms

_ROUNDS = 10
_USUAL_POINTS = 64
_STAND_IN = 0.7  # At 1, a class without a name swallows those whose names score low.
_MANY_WAYS = 24  # The constants were chosen on few more, and do not follow K beyond this.

_State = tuple[Array, Array, Array]  # The assignment, its scores and the potentials.


class Names(NamedTuple):
    """What the class features say of the queries.

    Attributes:
        named: (K, 1) which classes have any.
        scores: (K, n_Q) in units of their own spread, so that no encoder's scale matters.
        cosines: (K, n_Q) as they are.
    """

    named: Array
    scores: Array
    cosines: Array


def read_names(
    z: Array, present: Array, support_labels: Array, class_features: Array, constants: NameConstants
) -> Names:
    """Scores (n, d) unit points against (K, d) class features, of which some may be zeros."""
    named, supports = class_features.any(1, keepdims=True), len(support_labels)
    names, counted = normalize(class_features), named & present
    apart = (names - names.mean(0, where=named)) * named
    # A name near the middle of all would seldom win, so short offsets are partly lengthened.
    scores = matmul(apart, z.T) * (squared_norms(apart)[:, None] + 1e-12) ** -0.25
    scores -= scores.mean(0, where=named)
    leans = scores.mean(1, keepdims=True, where=present)
    variance = jnp.mean((scores - leans) ** 2 + constants.lean_variance * leans**2, where=counted)
    scores *= jax.lax.rsqrt(variance + 1e-12)

    members = jax.nn.one_hot(support_labels, len(names), dtype=z.dtype, axis=0)
    of_supports, judges = jnp.where(named, scores[:, :supports], -jnp.inf), members * named
    best, unbiased = largest(of_supports, 0), largest(of_supports - constants.centring * leans, 0)
    # Where a class has no name, a share of the best name's score for its supports stands in.
    stand_in = matmul(members, unbiased[:, None]) / jnp.maximum(members.sum(1), 1)[:, None]
    # Names that do not fit their own supports are not believed.
    hits = (jnp.sum(judges * scores[:, :supports]) + 3) / (jnp.sum(judges * best) + 3)
    belief = jax.nn.sigmoid(constants.doubt * jnp.sqrt(judges.sum() + 3) * (hits - 0.5))
    scores = belief * jnp.where(named, scores[:, supports:], _STAND_IN * stand_in)
    return Names(named, scores, matmul(names, z[supports:].T))


def infer_with_names(
    evidence: Evidence,
    names: Names,
    constants: NameConstants,
    *,
    anchor: ArrayLike = 1.0,
    balance: ArrayLike = 1.0,
) -> tuple[Array, Array]:
    """Returns the queries' (K, n_Q) probabilities and (n_Q,) novelty."""
    (ways, linked), asked, c = evidence.labelled.shape, evidence.asked, constants
    queries = asked.sum(dtype=evidence.cosines.dtype)
    leans = names.named * names.scores.mean(1, keepdims=True, where=asked)
    size, choice = evidence.points / _USUAL_POINTS, min(ways, _MANY_WAYS)
    sharpness = jax.lax.rsqrt(evidence.typical_cosine)
    of_means = c.means * size**c.size_power * sharpness
    of_names = c.names * size**-c.names_size_power
    trust = c.trust / jnp.maximum(anchor, 0.01) / jnp.sqrt(jnp.maximum(evidence.shots, 1))

    def step(state: _State, _: None) -> tuple[_State, None]:
        u, potentials = state[0], state[2]
        counts, members = u.sum(1, keepdims=True), u**2
        classes = jnp.exp(-jnp.sum(counts / queries * jnp.log(counts / queries + 1e-9)))
        breadth = jnp.minimum(classes / choice, 1)
        peers = jnp.maximum(members.sum(1, keepdims=True) - members, 0) + evidence.shots / trust
        means = mean_cosines(evidence, trust * members, c.lift)[:, linked:]
        shares = reached(evidence, jnp.hstack([evidence.labelled, u]))[:, linked:]
        # What a name gives to all queries is bias, but only if they are of many classes.
        centred = names.scores - c.centring * (1 - 1 / classes) * leans
        needed = c.peers * size**-c.peers_size_power
        scores = (
            of_names * breadth**c.breadth_power * centred
            + of_means * means * peers / (peers + needed)
            + c.vote * queries / (queries + c.voters) * jnp.log(shares + c.stray_vote)
        )
        # The fewer classes the batch seems to hold, the more an empty class is ruled out.
        weight = c.prior * classes**-c.prior_power
        counted = weight * jnp.log(jnp.maximum(counts - u, 0) + c.absent_queries)
        potentials = evened(scores, potentials, asked)
        equal = balance * c.balance * jax.nn.sigmoid(c.steepness * (classes / ways - c.even))
        scores += counted + equal * (potentials - counted)
        u += c.damping * (asked * jax.nn.softmax(scores, axis=0) - u)
        return (u, scores, potentials), None

    to_anchors = mean_cosines(evidence, 0 * names.scores, c.lift)[:, linked:]
    first = c.first_names * names.scores + c.first_means * sharpness * to_anchors
    start = asked * jax.nn.softmax(first, axis=0), first, 0 * evidence.shots
    (u, scores, _), _ = jax.lax.scan(step, start, length=_ROUNDS)
    return softened(scores, first, asked, c.confidence), _novelty(evidence, names, u, to_anchors)


def _novelty(evidence: Evidence, names: Names, u: Array, to_anchors: Array) -> Array:
    """Scores how badly each query, and its neighbours, fit their classes' names and supports."""
    total, weight = jnp.zeros_like(u[0]), jnp.zeros_like(u[0])
    for known, cosines in ((names.named, names.cosines), (evidence.shots > 0, to_anchors)):
        share = jnp.sum(u * known, axis=0)
        fit = jnp.sum(u * known * cosines, axis=0) / (share + 1e-6)
        fit -= jnp.sum(share * fit) / (share.sum() + 1e-6)
        total += share * fit * jax.lax.rsqrt(jnp.sum(share * fit**2) / (share.sum() + 1e-6) + 1e-8)
        weight += share
    return unfit(evidence, total / (weight + 1e-6))
