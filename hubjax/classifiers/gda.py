"""Gaussian discriminant analysis beside the class names (Wang et al., ICLR 2024)."""

from typing import ClassVar

import jax
import jax.numpy as jnp
from jax import Array

from hubjax.classifiers.from_names import FromNames
from hubjax.core.context import Context, Task
from hubjax.core.parameters import parameter
from hubjax.core.records import Classified
from hubjax.math.geometry import class_means, gram, matmul, subtract_max

_NO_SCATTER = 1e-9


def _precision_times(residuals: Array, means: Array) -> Array:
    """Returns M Λ for (K, D) means M, or zeros if the (n, D) residuals have no scatter.

    It solves an (n, n) or a (D, D) system, whichever is smaller.
    """
    (n, dimensions), total = residuals.shape, jnp.sum(residuals**2)
    ridge = jnp.where(total > _NO_SCATTER, total / max(n - 1, 1), 1)
    scatter = gram(residuals if n < dimensions else residuals.T)
    factor = jax.scipy.linalg.cho_factor(scatter + ridge * jnp.eye(len(scatter), dtype=means.dtype))
    if n < dimensions:  # Woodbury's identity.
        weights = jax.scipy.linalg.cho_solve(factor, matmul(residuals, means.T))
        solved = (means - matmul(weights.T, residuals)) / ridge
    else:
        solved = jax.scipy.linalg.cho_solve(factor, means.T).T
    return dimensions * (total > _NO_SCATTER) * solved


class GDA(FromNames, name="gda"):
    """Adds to the zero-shot logits a linear discriminant with a shrunk, shared covariance.

    With C the supports' scatter about their class means m_k, and N their number,

        Λ = D (C + I tr C / (N - 1))⁻¹,   logit_ik = τ z_i·t_k + α (z_i - m_k / 2)ᵀ Λ m_k.
    """

    title: ClassVar[str] = "GDA"
    paper: ClassVar[str] = "wang2024hard"
    needs_supports: ClassVar[bool] = True

    alpha: float = parameter(
        default=0.1, at_least=0, help="α, the discriminant's weight. The authors tune it."
    )

    def __call__(self, z: Array, support_labels: Array, context: Context) -> Classified:
        support, _, query, _, logits = self.episode(z, support_labels, context)
        means, centre = class_means(support, support_labels, context.ways), support.mean(0)
        weights = _precision_times(support - means[support_labels], means - centre)
        offsets = jnp.sum(weights * (means - centre), axis=1, keepdims=True) / 2
        scores = logits + self.alpha * (matmul(weights, (query - centre).T) - offsets)
        return Classified(jax.nn.softmax(subtract_max(scores.T)))

    def notes(self, task: Task) -> list[str]:
        if task.supports == task.ways:
            return ["at one shot there is no scatter, so it is zero_shot."]
        return []

    def working_bytes(self, task: Task) -> int:
        return super().working_bytes(task) + 16 * min(task.supports, task.dimensions) ** 2
