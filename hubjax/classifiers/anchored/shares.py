"""Infers how common each class is among the items. Arrays are (K, n), or (K, 1) for the classes."""

import jax
import jax.numpy as jnp
from jax import Array

from hubjax.classifiers.anchored.constants import Constants
from hubjax.core.context import too_few_queries


def _count(is_item: Array, like: Array) -> Array:
    return jnp.maximum(is_item.sum(dtype=like.dtype), 1)


def relative_sizes(probabilities: Array, is_item: Array) -> Array:
    """Computes each class's share of the items, as a multiple of 1 / K."""
    counts = jnp.sum(probabilities * is_item, axis=1, keepdims=True)
    return len(probabilities) * counts / _count(is_item, counts)


def unevenness(probabilities: Array, is_item: Array) -> Array:
    """Computes the variance of the relative sizes: 0 for equal classes, and K - 1 for just one."""
    return jnp.mean((relative_sizes(probabilities, is_item) - 1) ** 2)


def log_prior(assignment: Array, is_item: Array, expected_sizes: Array) -> Array:
    """Computes the log count of the other items in each class, under a Dirichlet prior.

    The prior's concentration is estimated from the variance of the class sizes, less the part that
    chance explains. So an empty class is ruled out firmly only if the sizes are clearly uneven.
    """
    items = _count(is_item, assignment)
    by_chance = len(assignment) / items
    excess = jnp.maximum(unevenness(assignment, is_item) - by_chance, 0)
    concentration = (1 + by_chance) / (excess + 1 / items)
    others = jnp.maximum(assignment.sum(1, keepdims=True) - assignment, 0)
    return jnp.log(others + concentration * expected_sizes)


def chance_of_balance(scores: Array, is_item: Array, constants: Constants) -> Array:
    """Judges, from 0 to 1, whether the classes are equally common.

    Few classes often look equal by accident, so the chance is at most 1 - 1 / K.
    """
    ways = len(scores)
    excess = unevenness(jax.nn.softmax(scores, axis=0), is_item) / constants.unevenness
    return jnp.where(too_few_queries(is_item.sum(), ways), 0, (1 - 1 / ways) / (1 + excess**2))


def sinkhorn_step(scores: Array, is_item: Array) -> Array:
    """Returns the offsets to the scores that move the classes towards equal sizes."""
    sizes = relative_sizes(jax.nn.softmax(scores, axis=0), is_item)
    return -jnp.log(sizes + 1 / _count(is_item, sizes))
