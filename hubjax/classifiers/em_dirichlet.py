"""EM-Dirichlet (Martin et al., CVPR 2024)."""

import math
from typing import ClassVar

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.scipy.special import gammaln

from hubjax.classifiers.from_names import FromNames
from hubjax.core.context import Context, Task
from hubjax.core.parameters import parameter
from hubjax.core.records import Classified, Diagnostics
from hubjax.math.geometry import matmul, subtract_max
from hubjax.math.loops import iterate, without_gradient

_TINY = 1e-15
_STEPS_PER_TEST, _TOLERANCE = 50, 1e-11


def digamma_and_log_gamma(x: Array) -> tuple[Array, Array]:
    """Computes ψ(x) and ln Γ(x) for x ≥ 1, by Stirling's series at x + 3.

    XLA's own functions take five times as long.
    """
    y, rising = x + 3, x * (x + 1) * (x + 2)
    log_y, r = jnp.log(y), 1 / y
    digamma = log_y - r * (1 / 2 + r * (1 / 12 - r * r * (1 / 120 - r * r / 252)))
    series = r * (1 / 12 - r * r * (1 / 360 - r * r / 1260))
    log_gamma = (y - 0.5) * log_y - y + math.log(2 * math.pi) / 2 + series
    return digamma - (3 * x * (x + 2) + 2) / rising, log_gamma - jnp.log(rising)


def _raise_likelihood(alpha: Array, mean_logs: Array) -> Array:
    """Takes one minorise-maximise step, as the authors do. Each column of α is one class's."""
    digamma, log_gamma = digamma_and_log_gamma(alpha + 1)
    total = alpha.sum(0)
    # Near zero the closed form cancels in float32.
    near_zero = math.pi**2 / 6 - alpha * (1.6027 - 1.6235 * alpha)
    curvature = jnp.where(alpha < 0.03, near_zero, 2 * (alpha * digamma - log_gamma) / alpha**2)
    b = digamma - (digamma_and_log_gamma(total + 1)[0] - 1 / total) - curvature * alpha - mean_logs
    root = jnp.sqrt(b * b + 4 * curvature)
    return jnp.where(b > 0, 2 / (root + b), (root - b) / (2 * curvature))


class EmDirichlet(FromNames, name="em_dirichlet"):
    """Clusters the zero-shot probabilities by a Dirichlet mixture that prefers few classes."""

    title: ClassVar[str] = "EM-Dirichlet"
    paper: ClassVar[str] = "martin2024transductive"

    temperature: float = 30.0
    effective_classes: int = parameter(
        default=5, at_least=1, help="How many classes the queries are expected to come from."
    )
    hard: bool = parameter(default=False, help="Assign each query to one class in every round.")
    rounds: int | None = parameter(default=None, at_least=1, help="If unset: 20, or 10 if hard.")
    steps: int = parameter(
        default=1000,
        at_least=_STEPS_PER_TEST,
        help="The most updates of the Dirichlets in a round.",
    )

    def _fit(self, alpha: Array, mean_logs: Array) -> Array:
        """Fits each class's Dirichlet parameters α to its members' mean log probabilities."""

        def block(_: Array, alpha: Array) -> tuple[Array, Array]:
            def step(_: Array, pair: tuple[Array, Array]) -> tuple[Array, Array]:
                return pair[1], _raise_likelihood(pair[1], mean_logs)

            before, after = jax.lax.fori_loop(0, _STEPS_PER_TEST, step, (alpha, alpha))
            return after, jnp.sum((after - before) ** 2) < _TOLERANCE * jnp.sum(before**2)

        return iterate(block, alpha, self.steps // _STEPS_PER_TEST)[0]

    def __call__(self, z: Array, support_labels: Array, context: Context) -> Classified:
        episode, ways = self.episode(z, support_labels, context), context.ways
        of_supports = self.temperature * subtract_max(
            matmul(episode.class_features, episode.support.T), 0
        )
        features = episode.zero_shot
        logs = jnp.log(features + _TINY)
        support_logs = matmul(
            jnp.log(jax.nn.softmax(of_supports, axis=0) + _TINY), episode.members.T
        )

        def advance(_: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
            u, alpha = state
            sizes = u.sum(1) + episode.members.sum(1)
            mean_logs = (matmul(logs, u.T) + support_logs) / jnp.maximum(sizes, _TINY)
            occupied = sizes > _TINY
            alpha = jnp.where(
                occupied, self._fit(alpha, jnp.where(occupied, mean_logs, -10)), alpha
            )
            offsets = gammaln(alpha.sum(0)) - gammaln(alpha).sum(0)
            offsets += ways // self.effective_classes * jnp.log(u.mean(1) + _TINY)
            scores = subtract_max(offsets[:, None] + matmul(alpha.T - 1, logs), axis=0)
            if self.hard:
                return jax.nn.one_hot(scores.argmax(0), ways, dtype=z.dtype, axis=0), alpha
            return jax.nn.softmax(scores, axis=0), alpha

        rounds = self.rounds or (10 if self.hard else 20)
        u, _ = jax.lax.fori_loop(0, rounds, advance, (features, jnp.ones((ways, ways), z.dtype)))
        if not len(support_labels):
            # Without supports a cluster can drift to another class, so match them one to one.
            clusters = jax.nn.one_hot(u.argmax(0), ways, dtype=z.dtype, axis=0)
            means = matmul(clusters, features.T) / jnp.maximum(clusters.sum(1, keepdims=True), 1)
            rows, classes = optax.assignment.hungarian_algorithm(-means)
            u = jnp.zeros_like(u).at[classes].set(u[rows])
        if self.hard:
            u = without_gradient(u, "em_dirichlet has no gradient with hard=true. Set it to false.")
        return Classified(u.T, Diagnostics(jnp.int32(rounds)))

    def working_bytes(self, task: Task) -> int:
        return super().working_bytes(task) + 32 * task.ways**2
