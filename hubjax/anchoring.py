"""The mathematics of `anchored`, this project's own classifier. docs/anchored.md derives it.

Assignments are (K, n_Q). Similarities are (n, n), with the supports first.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from hubjax.affinity import joint_probabilities
from hubjax.geometry import class_means, gram, matmul, normalize, squared_norms
from hubjax.kmeans import Clusters
from hubjax.solvers import solve_lowrank
from hubjax.solvers.lowrank import default_rank

FREE_ROUNDS, BALANCED_ROUNDS = 10, 6

_PERPLEXITY, _ALPHA, _EPSILON = 30.0, 0.2, 5.0
_SQUARINGS = 3
_SCALINGS_PER_ROUND = 3


class Weights(NamedTuple):
    """The method's constants. `python -m benchmarks.main --part=fit` finds them on val splits.

    A field that ends in `_shots` is the power of the mean number of shots that multiplies the
    field before it. Those that start with `odds` are coefficients of the log odds of balance.
    """

    hubless: float = 6.9
    hubless_shots: float = -0.228
    whitened: float = 12.1
    whitened_shots: float = 0.423
    graph: float = 3.37
    anchor: float = 1.39
    anchor_shots: float = 0.909
    shares: float = 1.19
    shares_shots: float = -0.248
    softness: float = 0.915
    support: float = 1.62
    rate: float = 0.468
    first_sharpness: float = 0.118
    balanced_sharpness: float = 1.67
    odds: float = -6.95
    odds_cost: float = -3.2
    odds_unevenness: float = -0.0898
    odds_doubt: float = -0.661
    odds_ways: float = 2.77
    odds_queries: float = -1.13
    calibration: float = 0.625


class Evidence(NamedTuple):
    """What the assignment is inferred from.

    Attributes:
        hubless: Inner products of the noHub-S points.
        whitened: Cosines after the episode's strong directions are evened out.
        graph: The chance of getting from one point to another in two steps between neighbours.
        inductive: (K, n_Q) SimpleShot's negative squared distances, halved.
    """

    hubless: Array
    whitened: Array
    graph: Array
    inductive: Array


def inductive_scores(z: Array, support_labels: Array, ways: int) -> Array:
    """`Evidence.inductive` for (n, d) points, up to a constant for each query."""
    means = class_means(z[: len(support_labels)], support_labels, ways)
    return matmul(means, z[len(support_labels) :].T) - squared_norms(means)[:, None] / 2


def whitened_cosines(centred: Array) -> Array:
    """Maps each eigenvalue a of the centred Gram matrix, at norm 1, to 1 - (1 - a)⁸.

    That is close to ridge whitening, and takes three products where that takes a factorisation.
    """
    identity = jnp.eye(len(centred), dtype=centred.dtype)
    remainder = identity - normalize(centred.ravel()).reshape(centred.shape)
    for _ in range(_SQUARINGS):
        remainder = matmul(remainder, remainder)
    scales = jax.lax.rsqrt(jnp.maximum(1 - jnp.diag(remainder), 1e-4))
    return (identity - remainder) * scales * scales[:, None]


def gather_evidence(z: Array, support_labels: Array, ways: int) -> Evidence:
    """For (n, d) unit points."""
    n, products = len(z), gram(z)
    centred = products - products.mean(0) - products.mean(1, keepdims=True) + products.mean()
    p = joint_probabilities(z, min(_PERPLEXITY, 0.6 * n), support_labels=support_labels)
    # A step of power iteration stands in for the principal components, so no base set is needed.
    probes = jax.random.normal(jax.random.key(0), (z.shape[1], default_rank(n, ways)), z.dtype)
    start = matmul(centred, matmul(z, probes))
    solution = solve_lowrank(
        start, p, support_labels=support_labels, alpha=_ALPHA, epsilon=_EPSILON
    )
    return Evidence(
        gram(solution.points),
        whitened_cosines(centred),
        n**2 * matmul(p, p),
        inductive_scores(z, support_labels, ways),
    )


def _balance(logits: Array, potentials: Array) -> tuple[Array, Array]:
    """A few Sinkhorn rounds towards even classes, from the last round's (K, 1) potentials."""
    kernel, scales = jax.nn.softmax(logits + potentials, axis=0), jnp.ones_like(potentials)
    for _ in range(_SCALINGS_PER_ROUND):
        unscaled = jnp.mean(kernel / jnp.sum(kernel * scales, 0), 1, keepdims=True)
        scales = 1 / (len(kernel) * unscaled + 1e-6)
    return kernel * scales / jnp.sum(kernel * scales, 0), potentials + jnp.log(scales)


def chance_of_balance(free: Array, balanced: Array, weights: Weights) -> Array:
    """A logistic model of how much balancing costs, and of how even and sure the free answer is."""
    ways, queries = free.shape
    cost = jnp.sum(balanced * (jnp.log(balanced + 1e-6) - jnp.log(free + 1e-6))) / queries
    unevenness = jnp.mean((ways * free.mean(1) - 1) ** 2)
    doubt = 1 - jnp.sum(free**2) / queries
    # The sizes stay within the range that the weights were fitted on.
    return jax.nn.sigmoid(
        weights.odds
        + weights.odds_cost * jnp.log(cost + 0.01)
        + weights.odds_unevenness * jnp.log(unevenness + 0.003)
        + weights.odds_doubt * jnp.log(doubt + 0.01)
        + weights.odds_ways * jnp.log(min(ways, 16) / 5)
        + weights.odds_queries * jnp.log(min(queries / ways, 60) / 15)
    )


def infer(
    evidence: Evidence, support_labels: Array, weights: Weights, balance: ArrayLike = 1.0
) -> Array:
    """The assignment before calibration. `balance` scales the chance of balance."""
    (ways, queries), n, w = evidence.inductive.shape, len(evidence.hubless), weights
    shots = min(len(support_labels) / ways, 20.0)
    similarity = (
        w.hubless * shots**w.hubless_shots * evidence.hubless
        + w.whitened * shots**w.whitened_shots * evidence.whitened
        + w.graph * n / ways * evidence.graph
    ) * (1 - jnp.eye(n))  # A query's likeness to itself would hold it in whichever class it is.
    anchor = w.anchor * shots**w.anchor_shots * evidence.inductive
    labelled = w.support * jax.nn.one_hot(support_labels, ways, axis=0)
    clusters = Clusters(labelled, jnp.zeros((ways, queries)), lambda c: matmul(c, similarity))

    def attraction(prototypes: Array, assignment: Array) -> Array:
        return clusters.closeness(prototypes) / 2 - w.softness * assignment

    def moved(prototypes: Array, assignment: Array) -> Array:
        return prototypes + w.rate * (clusters.means(assignment) - prototypes)

    def free_round(
        state: tuple[Array, Array], sharpness: Array
    ) -> tuple[tuple[Array, Array], None]:
        popularity = jnp.log(state[1].mean(1, keepdims=True) + 0.1 / ways)
        prior = w.shares * shots**w.shares_shots * popularity
        assignment = jax.nn.softmax(sharpness * attraction(*state) + anchor + prior, axis=0)
        return (moved(state[0], assignment), assignment), None

    def balanced_round(_: Array, state: tuple[Array, ...]) -> tuple[Array, ...]:
        assignment, potentials = _balance(w.balanced_sharpness * attraction(*state[:2]), state[2])
        return moved(state[0], assignment), assignment, potentials

    start = (clusters.means(clusters.unassigned), clusters.unassigned + 1 / ways)
    schedule = w.first_sharpness ** jnp.linspace(1, 0, FREE_ROUNDS)
    (prototypes, free), _ = jax.lax.scan(free_round, start, schedule)
    state = (prototypes, free, jnp.zeros((ways, 1)))
    _, balanced, _ = jax.lax.fori_loop(0, BALANCED_ROUNDS, balanced_round, state)
    chance = balance * chance_of_balance(free, balanced, w)
    return chance * balanced + (1 - chance) * free


def calibrate(assignment: Array, weights: Weights) -> Array:
    """Softens an assignment without changing its winners."""
    return jax.nn.softmax(weights.calibration * jnp.log(assignment + 1e-12), axis=0)
