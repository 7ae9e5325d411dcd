"""Adapts the kernel exp(-λ distance²) of the k-means classifiers to the task."""

import math

import jax.numpy as jnp
from jax import Array

from hubjax.math.geometry import squared_norms

SHARPEN_HELP = "Raise λ for many classes, or for points that lie close together."

_PUBLISHED_WAYS = 5
# Centred unit points of up to 20 classes, the most in the papers, need a factor below this one.
_LARGEST_IGNORED_FACTOR = 2
_VARIANCE_FLOOR = 1e-16


def sharpening(z: Array, ways: int) -> Array:
    """Returns the factor on λ that makes the kernel as sharp on (n, d) points as in the papers.

    The papers chose λ for five classes and a total variance of 1. With a much softer kernel, each
    query is spread over many classes, and their prototypes merge. Squared distances grow with the
    variance, and a class needs a lead of ln K to outweigh the others in a softmax, so

        factor = ln max(K, 5) / (ln 5 · variance).

    A factor of at most 2 becomes 1, so that tasks like the papers' get the authors' results.
    """
    variance = jnp.maximum(squared_norms(z - z.mean(0)).mean(), _VARIANCE_FLOOR)
    factor = math.log(max(ways, _PUBLISHED_WAYS), _PUBLISHED_WAYS) / variance
    return jnp.where(factor > _LARGEST_IGNORED_FACTOR, factor, 1)
