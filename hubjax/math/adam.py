"""Adam, as the methods that run it within an episode need it."""

import optax
from jax import Array

# Keeps the derivative of Adam's square root finite, and is lost in rounding beside its epsilon.
_EPSILON_UNDER_ROOT = 1e-24


def differentiable_adam(
    learning_rate: float | Array, epsilon: float | Array = 1e-8
) -> optax.GradientTransformation:
    """Returns optax's Adam, set up so that a gradient can be taken through its steps."""
    return optax.adam(learning_rate, eps=epsilon, eps_root=_EPSILON_UNDER_ROOT)
