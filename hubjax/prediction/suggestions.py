"""Picks the queries whose labels would help most.

Labels are taken for a Gaussian process in which two rows covary as far as short walks on
`anchored`'s neighbour graph lead from both to the same places. Each pick is the row that most
lowers the summed variance of all queries. On validation classes, favouring unsure rows did worse.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from hubjax.classifiers.anchored.constants import Constants
from hubjax.classifiers.anchored.evidence import random_walk, whitened_cosines
from hubjax.core.context import Context
from hubjax.embeddings.auto import Auto
from hubjax.math.geometry import gram, matmul, normalize
from hubjax.prediction.folds import at_most

_NOISE = 0.3  # The variance of a label about the process, whose own is 1.
_MOST_SUPPORTS, _MOST_QUERIES, _MOST_PICKS = 1024, 1536, 256  # In one graph.


@jax.jit
def _covariance(x: Array) -> Array:
    """(n, D) features -> (n, n)."""
    n, constants = len(x), Constants()
    z = Auto()(x, jnp.zeros(0, int), Context(ways=0)).points
    z = normalize(z - z.mean(0))
    cosines, _ = whitened_cosines(z, jnp.float32(n), jnp.arange(n), z[:, :0].T, constants.ridge)
    step = random_walk(cosines * (1 - jnp.eye(n)), jnp.ones(n, bool), constants.locality).T
    return gram(normalize(jnp.sqrt(step + matmul(step, step))))


def _pick(support: np.ndarray, queries: np.ndarray, count: int) -> list[int]:
    prior, known = np.asarray(_covariance(np.vstack([support, queries])), float), len(support)
    labelled, across = prior[:known, :known] + _NOISE * np.eye(known), prior[:known, known:]
    covariance = prior[known:, known:] - across.T @ np.linalg.solve(labelled, across)
    variances, reach = np.diag(covariance).copy(), np.sum(covariance**2, axis=0)
    # What the picks explain is kept as factors, so that a pick takes one product.
    factors, picks = np.zeros((count, len(queries))), list[int]()
    for factor in factors:
        gains = reach / (variances + _NOISE)
        gains[picks] = -np.inf
        picks.append(best := int(gains.argmax()))
        new = (covariance[best] - factors[:, best] @ factors) / np.sqrt(variances[best] + _NOISE)
        reach += new * (new * (new @ new) - 2 * (covariance @ new - (factors @ new) @ factors))
        variances -= new**2
        factor[:] = new
    return picks


def suggest(support: np.ndarray, queries: np.ndarray, count: int) -> np.ndarray:
    """Picks `count` of the (n_Q, D) queries, best first, given (n_S, D) supports, or none."""
    if count == 0 or len(queries) == 1:
        return np.arange(count)
    # Many picks are made in turns from several random groups, so that time grows only linearly.
    groups = math.ceil(count / _MOST_PICKS)
    order = np.random.RandomState(0).permutation(len(queries))
    support, picked = support[at_most(_MOST_SUPPORTS, len(support))], np.zeros(count, int)
    for group in range(groups):
        rows, own = np.sort(order[group::groups][:_MOST_QUERIES]), picked[group::groups]
        own[:] = rows[_pick(support, queries[rows], len(own))]
    return picked
