"""What `anchored` knows of a task. Similarities are (n, n), with the supports first."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from hubjax.affinity import MAX_PERPLEXITY_SHARE, joint_probabilities
from hubjax.math.geometry import class_means, gram, matmul, normalize, squared_norms
from hubjax.solvers import solve_lowrank
from hubjax.solvers.lowrank import default_rank

_PERPLEXITY, _ALPHA, _EPSILON = 30.0, 0.2, 5.0
_SQUARINGS = 3


class Evidence(NamedTuple):
    """What the assignment is inferred from.

    Attributes:
        hubless: Inner products of the noHub-S points.
        whitened: Cosines after the episode's strong directions are evened out.
        graph: The chance of getting from one point to another in two steps between neighbours.
        inductive: (K, n_Q) SimpleShot's negative squared distances, halved.
        spread: The mean squared distance among the queries, over that among supports of different
            classes. It is low if nearly all queries are of one class.
    """

    hubless: Array
    whitened: Array
    graph: Array
    inductive: Array
    spread: Array


def without_nuisance(z: Array, axes: Array | None) -> Array:
    """(n, D) unit points, damped along the (D, r) axes of `BaseStatistics.nuisance`, if any."""
    return normalize(z if axes is None else z - matmul(matmul(z, axes), axes.T))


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


def _spread(products: Array, support_labels: Array) -> Array:
    supports, queries = len(support_labels), len(products) - len(support_labels)
    among_queries = jnp.sum(1 - products[supports:, supports:]) / (queries * (queries - 1))
    different = support_labels[:, None] != support_labels
    among_supports = jnp.mean(1 - products[:supports, :supports], where=different)
    return jnp.clip(among_queries / jnp.maximum(among_supports, 1e-6), 0.1, 2)


def gather_evidence(z: Array, support_labels: Array, ways: int) -> Evidence:
    """For (n, d) unit points."""
    n, products = len(z), gram(z)
    centred = products - products.mean(0) - products.mean(1, keepdims=True) + products.mean()
    p = joint_probabilities(
        z, min(_PERPLEXITY, MAX_PERPLEXITY_SHARE * n), support_labels=support_labels
    )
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
        _spread(products, support_labels),
    )
