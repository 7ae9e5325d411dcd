"""Picks the items whose labels would help most.

Labels are modelled as a Gaussian process, in which two rows covary if short random walks on
`anchored`'s neighbour graph lead from both to the same places. Each pick is the row that most
lowers the summed variance of all items. On validation classes, favouring unsure rows did worse.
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
from hubjax.prediction.folds import fixed_sample

_NOISE = 0.3  # The variance of a label about the process, whose own is 1.
# The limits of one graph.
_MOST_EXAMPLES = 1024
_MOST_ITEMS = 1536
_MOST_PICKS = 256


@jax.jit
def _covariance(x: Array) -> Array:
    """Returns the (n, n) prior covariance of the labels of (n, D) rows."""
    n, constants = len(x), Constants()
    z = Auto()(x, jnp.zeros(0, int), Context(ways=0)).points
    z = normalize(z - z.mean(0))
    cosines, _ = whitened_cosines(z, jnp.float32(n), jnp.arange(n), z[:, :0].T, constants.ridge)
    step = random_walk(cosines * (1 - jnp.eye(n)), jnp.ones(n, bool), constants.locality).T
    return gram(normalize(jnp.sqrt(step + matmul(step, step))))


def _pick(examples: np.ndarray, items: np.ndarray, count: int) -> list[int]:
    """Picks `count` items greedily, on one graph."""
    known = len(examples)
    prior = np.asarray(_covariance(np.vstack([examples, items])), float)
    of_examples = prior[:known, :known] + _NOISE * np.eye(known)
    across = prior[:known, known:]
    covariance = prior[known:, known:] - across.T @ np.linalg.solve(of_examples, across)

    # A label of item i lowers the summed variance by Σ_j C_ij² / (C_ii + noise), and then takes
    # f fᵀ off C. Keeping those factors f in place of a new C makes each pick one product.
    variances = np.diag(covariance).copy()
    squared_sums = np.sum(covariance**2, axis=0)
    factors = np.zeros((count, len(items)))
    picks: list[int] = []
    for turn in range(count):
        gains = squared_sums / (variances + _NOISE)
        gains[picks] = -np.inf
        best = int(gains.argmax())
        picks.append(best)
        factor = (covariance[best] - factors[:, best] @ factors) / np.sqrt(variances[best] + _NOISE)
        covariance_times_factor = covariance @ factor - (factors @ factor) @ factors
        squared_sums += factor * (factor * (factor @ factor) - 2 * covariance_times_factor)
        variances -= factor**2
        factors[turn] = factor
    return picks


def suggest(examples: np.ndarray, items: np.ndarray, count: int) -> np.ndarray:
    """Picks `count` of the (n, D) items, best first, given (n_S, D) examples, or none."""
    if count == 0 or len(items) == 1:
        return np.arange(count)
    examples = examples[fixed_sample(_MOST_EXAMPLES, len(examples))]
    # Many picks are made in turns from several random groups, so that time grows only linearly.
    groups = math.ceil(count / _MOST_PICKS)
    shuffled = np.random.RandomState(0).permutation(len(items))
    picked = np.zeros(count, int)
    for group in range(groups):
        rows = np.sort(shuffled[group::groups][:_MOST_ITEMS])
        turns = range(group, count, groups)
        picked[turns] = rows[_pick(examples, items[rows], len(turns))]
    return picked
