"""Lets a task's own labels decide how much to believe each term."""

import jax
import jax.numpy as jnp
from jax import Array

from hubjax.classifiers.anchored.constants import Constants
from hubjax.classifiers.anchored.examples import Examples
from hubjax.math.geometry import matmul


def fit_weights(terms: Array, examples: Examples, constants: Constants) -> Array:
    """Finds the (J,) factors on (J, K, n) terms that best predict the examples' labels.

    This is stacking (Wolpert, 1992), since no term holds an example's own label. It minimises

        Σ_i cross-entropy(y_i, softmax(Σ_j w_j terms_ji)) + weight_penalty / 2 · Σ_j (log w_j)²

    by damped Gauss-Newton steps. Nothing could predict a class's only example, so such classes are
    left out. If all are, the factors stay at 1.
    """
    can_be_held_out = examples.shots > 1
    targets, terms = examples.targets * can_be_held_out, terms[:, :, examples.rows]
    lowest = jnp.finfo(terms.dtype).min

    def step(_: Array, log_weights: Array) -> Array:
        weighted = jnp.exp(log_weights)[:, None, None] * terms
        scores = jnp.where(can_be_held_out, weighted.sum(0), lowest)
        probabilities = jax.nn.softmax(scores, axis=0)
        excess = weighted - jnp.sum(probabilities * weighted, axis=1, keepdims=True)
        slope = jnp.sum(targets * excess, axis=(1, 2)) - constants.weight_penalty * log_weights
        counted = excess * probabilities * targets.sum(0)
        curvature = matmul(counted.reshape(len(terms), -1), excess.reshape(len(terms), -1).T)
        # Adding the slope's size keeps each step short while the minimum is far away.
        damping = jnp.diag(constants.weight_penalty + jnp.abs(slope))
        return log_weights + jnp.linalg.solve(curvature + damping, slope)

    start = jnp.zeros(len(terms), terms.dtype)
    return jnp.exp(jax.lax.fori_loop(0, constants.rounds, step, start))
