"""Logistic regression on the supports: the usual linear probe."""

from typing import ClassVar

import jax
import jax.numpy as jnp
from jax import Array

from hubjax.core.context import Context
from hubjax.core.methods import Classifier
from hubjax.core.parameters import parameter
from hubjax.core.records import Classified, Diagnostics
from hubjax.math.geometry import gram_multiplier, matmul, normalize
from hubjax.math.loops import iterate

_State = tuple[Array, Array]


def _variance_bound(x: Array) -> Array:
    """Bounds the largest eigenvalue of XᵀX, for (n, d) X, by the Frobenius norm."""
    return jnp.linalg.norm(matmul(x, x.T) if len(x) <= x.shape[1] else matmul(x.T, x))


class Logistic(Classifier, name="logistic"):
    """Fits logistic regression to the supports at unit length, with classes weighted equally.

    It minimises Σ_i CE(W z_i + b, y_i) / (K n_{y_i}) + ‖W‖² / (2 C n_S), as scikit-learn does, by
    Nesterov's method. W stays a combination of the supports, so the unknowns are (K, n_S + 1):
    its coefficients, then b.
    """

    title: ClassVar[str] = "Logistic regression"

    c: float = parameter(default=10.0, above=0, help="C, the inverse strength of the penalty.")
    max_steps: int = parameter(default=2000, at_least=1, help="The most gradient steps.")
    tolerance: float = parameter(
        default=1e-4, at_least=0, help="Stop when no support's probabilities are off by more."
    )

    def __call__(self, z: Array, support_labels: Array, context: Context) -> Classified:
        supports, ways = len(support_labels), context.ways
        members = jax.nn.one_hot(support_labels, ways, dtype=z.dtype, axis=0)
        weights = 1 / (ways * members.sum(1)[support_labels])
        z = normalize(z)
        # The free intercept absorbs this shift, which lets it and W take steps of their own size.
        support, query = jnp.split(z - matmul(weights[None], z[:supports]), [supports])
        logits_of = gram_multiplier(support)

        # For two classes scikit-learn penalises the rows' difference, which is twice as much.
        penalty = (2 if ways == 2 else 1) / (self.c * supports)
        # The cross-entropy's curvature in the logits is at most 1/2.
        curvature = _variance_bound(jnp.sqrt(weights)[:, None] * support) / 2 + penalty
        momentum = 2 / (1 + jnp.sqrt(penalty / curvature)) - 1

        def step(_: Array, state: _State) -> tuple[_State, Array]:
            now, before = state
            ahead = now + momentum * (now - before)
            coefficients, intercept = ahead[:, :-1], ahead[:, -1:]
            predicted = jax.nn.softmax(logits_of(coefficients) + intercept, axis=0)
            errors = weights * (predicted - members)
            slope, intercept_slope = errors + penalty * coefficients, errors.sum(1, keepdims=True)
            residual = jnp.maximum(jnp.abs(slope / weights).max(), jnp.abs(intercept_slope).max())
            moved = ahead - jnp.hstack([slope / curvature, 2 * intercept_slope])
            return (moved, now), residual < self.tolerance

        start = jnp.zeros((ways, supports + 1), z.dtype)
        (fitted, _), steps, converged = iterate(step, (start, start), self.max_steps)
        scores = matmul(query, matmul(fitted[:, :-1], support).T) + fitted[:, -1]
        return Classified(jax.nn.softmax(scores), Diagnostics(steps, converged), scores)
