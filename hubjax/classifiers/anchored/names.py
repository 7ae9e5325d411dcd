"""The evidence of class features, which are usually the text features of the classes' names."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from hubjax.classifiers.anchored.examples import Examples
from hubjax.math.geometry import largest, matmul, normalize


class Names(NamedTuple):
    """How well each of n rows matches each class's features.

    Attributes:
        named: (K, 1) which classes have class features.
        cosines: (K, n) the cosines to them.
    """

    named: Array
    cosines: Array


def match_names(x: Array, class_features: Array) -> Names:
    """Compares (n, d) rows with (K, d) class features, which are zeros for a class without."""
    cosines = matmul(normalize(class_features), normalize(x).T)
    return Names(class_features.any(1, keepdims=True), cosines)


def name_scores(names: Names, counted: Array, examples: Examples) -> tuple[Array, Array]:
    """Returns the (K, n) scores of the names, and each name's (K, 1) mean score.

    Scores are measured from each row's average name, in units of their standard deviation. So no
    encoder's scale matters, and there is no temperature to set.
    """
    named = names.named
    scores = (names.cosines - names.cosines.mean(0, where=named)) * named
    means = scores.mean(1, keepdims=True, where=counted)
    variance = jnp.mean((scores - means) ** 2, where=named & counted)
    scale = jax.lax.rsqrt(jnp.where(variance > 0, variance, 1))

    # A class without a name scores half-way between the average name and the best one, as that is
    # on its own examples. The other terms then decide whether a row goes to it.
    best = largest(scores, 0)
    best_on_examples = matmul(examples.members, best[:, None]) / jnp.maximum(examples.shots, 1)
    return scale * jnp.where(named, scores, best_on_examples / 2), scale * means
