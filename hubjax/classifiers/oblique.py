"""Oblique Manifold (Qi et al., ICCV 2021). With one vector per image it is the unit sphere."""

from typing import ClassVar, Literal, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from hubjax.core.context import Context, Task, too_few_queries
from hubjax.core.methods import Classifier
from hubjax.core.parameters import parameter
from hubjax.core.records import Classified, Diagnostics
from hubjax.math.geometry import class_means, matmul, normalize, squared_norms, tangent
from hubjax.math.information import InformationLoss

_ETA = 1e-4


class _Adam(NamedTuple):
    """Riemannian Adam on rows of unit length, with one second moment for each row."""

    points: Array
    first: Array
    second: Array

    def step(self, gradient: Array, rate: Array, count: Array) -> "_Adam":
        gradient = tangent(gradient, self.points)
        first = 0.9 * self.first + 0.1 * gradient
        second = 0.999 * self.second + 0.001 * squared_norms(gradient)[:, None]
        correction = jnp.sqrt(1 - 0.999**count) / (1 - 0.9**count)
        move = -rate * correction * first / (jnp.sqrt(second) + 1e-8)
        angle = jnp.sqrt(squared_norms(move))[:, None]
        points = normalize(self.points * jnp.cos(angle) + move * jnp.sinc(angle / jnp.pi))
        return _Adam(points, tangent(first, points), second)


def _log_map(cosines: Array, norms: Array) -> tuple[Array, Array]:
    """Returns r and the squared length of the sphere's log map r (z - (a·z) a), given a·z, ‖z‖²."""
    angles = jnp.arccos(jnp.clip(cosines, _ETA - 1, 1 - _ETA))
    squared_sines = jnp.maximum(norms - cosines**2, 0)
    factors = angles * jax.lax.rsqrt(jnp.maximum(squared_sines, _ETA**2))
    return factors, factors**2 * squared_sines


def tangent_scores(prototypes: Array, anchors: Array, z: Array, weights: Array) -> Array:
    """Scores points by their distances to prototypes in the anchors' tangent spaces; (K, n).

    The score is -Σ_t weights_ti ‖Log_t(z_i) - Log_t(w_k)‖² / 2, up to a constant for each point.
    Only inner products enter, so the (anchors, n, d) tangent vectors are never formed.

    Args:
        prototypes: (K, d) unit rows w_k.
        anchors: (A, d) unit rows, at which the tangent spaces lie.
        z: (n, d) unit or zero rows.
        weights: (A, n).
    """
    to_points, to_prototypes = matmul(anchors, z.T), matmul(prototypes, anchors.T)
    point_factors = weights * _log_map(to_points, squared_norms(z))[0]
    factors, lengths = _log_map(to_prototypes, squared_norms(prototypes)[:, None])
    return (
        matmul(prototypes, z.T) * matmul(factors, point_factors)
        - matmul(factors * to_prototypes, point_factors * to_points)
        - matmul(lengths, weights) / 2
    )


class Oblique(Classifier, name="oblique"):
    """Fits prototypes and anchors to TIM's loss on distances in the anchors' tangent spaces."""

    title: ClassVar[str] = "Oblique Manifold"
    paper: ClassVar[str] = "qi2021transductive"
    assumes_balance: ClassVar[bool] = True
    takes_prior: ClassVar[bool] = True

    anchors: int = parameter(default=14, at_least=1, help="T, the anchors beside the first.")
    first_anchor: Literal["support", "query"] = parameter(
        default="support",
        help="Whose mean the first anchor is: support in the noHub tables, query in the original.",
    )
    marginal_weight: float = parameter(
        default=10.0, at_least=0, help="The reward for class shares near the prior."
    )
    tau: float = parameter(default=15.0, above=0, help="The scale of the logits.")
    steps: int = parameter(
        default=40, at_least=1, help="Forward passes; the prediction is that of the last."
    )
    learning_rate: float = parameter(default=0.1, above=0, help="The largest step size.")

    def __call__(self, z: Array, support_labels: Array, context: Context) -> Classified:
        supports, ways = len(support_labels), context.ways
        support_sum, query_sum = z[:supports].sum(0), z[supports:].sum(0)
        share = jnp.linspace(0, 1, self.anchors + 1, dtype=z.dtype)[:, None]
        anchors = share * support_sum + (1 - share) * query_sum
        if self.first_anchor == "support":
            anchors = anchors.at[0].set(support_sum)
        start = normalize(jnp.vstack([class_means(z[:supports], support_labels, ways), anchors]))
        z = normalize(z)

        support_weights = 0.9 * (1.1 - share * (2 * share - 1) ** 2) / 1.1
        weights = (
            jnp.where(jnp.arange(len(z)) < supports, support_weights, 1 - support_weights)
            / support_weights.sum()
        )
        marginal_weight = 0.0 if too_few_queries(len(z) - supports, ways) else self.marginal_weight
        loss = InformationLoss(
            1.0, marginal_weight, 1.0, context.class_shares(), floor_cross_entropy=False
        )

        def logits_of(points: Array) -> Array:
            return self.tau * tangent_scores(points[:ways], points[ways:], z, weights)

        def step(j: Array, adam: _Adam) -> _Adam:
            gradient = jax.grad(lambda p: loss.value(logits_of(p), support_labels))(adam.points)
            annealing = (1 + jnp.cos(jnp.pi * j / max(self.steps // 10, 1))) / 2
            # Both published programs count each step twice in the bias correction.
            return adam.step(gradient, 1e-9 + (self.learning_rate - 1e-9) * annealing, 2.0 * j + 1)

        adam = _Adam(start, jnp.zeros_like(start), jnp.zeros_like(start[:, :1]))
        adam = jax.lax.fori_loop(0, self.steps - 1, step, adam)
        probabilities = jax.nn.softmax(logits_of(adam.points).T[supports:])
        return Classified(probabilities, Diagnostics(jnp.int32(self.steps)))

    def working_bytes(self, task: Task) -> int:
        return super().working_bytes(task) + 40 * task.points * (task.ways + self.anchors)
