"""Iterative label cleaning (Lazarou et al., ICCV 2021), with masks in place of growing lists."""

from collections.abc import Callable
from typing import ClassVar

import jax
import jax.numpy as jnp
import optax
from jax import Array

from hubjax.classifiers.simpleshot import SimpleShot
from hubjax.core.context import Context, Task, too_few_queries
from hubjax.core.methods import Classifier
from hubjax.core.parameters import parameter
from hubjax.core.records import Classified, Diagnostics
from hubjax.math.geometry import gram, gram_multiplier, largest, matmul
from hubjax.math.loops import iterate
from hubjax.math.transport import as_probabilities, sinkhorn
from hubjax.runtime.kernels.selection import among_largest

_MIN_PICKS = 5
_MOMENTUM, _WEIGHT_DECAY = 0.9, 5e-4

_Pair = tuple[Array, Array]
_Fit = tuple[_Pair, optax.OptState, Array]


def _graph(z: Array, neighbours: int) -> Array:
    """Builds the symmetrically normalised (n, n) graph of neighbours' cubed inner products."""
    products = gram(z)
    nearest = among_largest(products, min(neighbours + 1, len(z)))
    # The normalisation below cancels any scale; this one keeps the cubes in range.
    scaled = jnp.maximum(products, 0) / jnp.maximum(largest(products.ravel(), 0), 1e-30)
    weights = jnp.where(nearest & ~jnp.eye(len(z), dtype=bool), scaled**3, 0)
    weights = weights + weights.T
    degrees = weights.sum(1)
    scale = jax.lax.rsqrt(jnp.where(degrees > 0, degrees, 1))
    return weights * scale * scale[:, None]


class ILPC(Classifier, name="ilpc"):
    """Propagates labels, accepts those that a linear classifier fits best, and repeats."""

    title: ClassVar[str] = "iLPC"
    paper: ClassVar[str] = "lazarou2021iterative"
    assumes_balance: ClassVar[bool] = True
    takes_prior: ClassVar[bool] = True

    neighbours: int = parameter(default=20, at_least=1, help="Neighbours of a point in the graph.")
    alpha: float = parameter(
        default=0.8, above=0, below=1, help="How far labels travel along the graph."
    )
    power: float = parameter(default=3.0, above=0, help="Sharpens the scores before Sinkhorn.")
    picks: int = parameter(default=3, at_least=1, help="Queries accepted per class and round.")
    cleaning_steps: int = parameter(
        default=50, at_least=1, help="Steps of the linear classifier in each round."
    )
    learning_rate: float = parameter(default=0.1, above=0, help="That classifier's step size.")

    def __call__(self, z: Array, support_labels: Array, context: Context) -> Classified:
        n, supports, ways = len(z), len(support_labels), context.ways
        if too_few_queries(n - supports, ways):
            # Without Sinkhorn, propagation favours the supports with the most links.
            return SimpleShot()(z, support_labels, context)
        system = jnp.eye(n, dtype=z.dtype) - self.alpha * _graph(z, self.neighbours)
        propagator = jnp.linalg.inv(system)[:, supports:]
        times_gram = gram_multiplier(z)
        shares = (n - supports) * context.class_shares()

        def advance(_: Array, state: _Pair) -> tuple[_Pair, Array]:
            # `labelled` is (K, n) one-hot, with a zero column for each query that is still open.
            labelled, probabilities = state
            known, accepted = jnp.split(labelled, [supports], axis=1)
            still_open = accepted.sum(0) == 0
            scores = matmul(labelled, propagator)
            logits = self.power * jnp.log(jnp.maximum(scores, 1e-30))
            budgets = jnp.maximum(shares - accepted.sum(1), 0)
            plan, _ = sinkhorn(logits, budgets, active=still_open, tolerance=1e-6, rounds=100)
            probabilities = jnp.where(still_open[:, None], as_probabilities(plan), probabilities)
            guesses = jax.nn.one_hot(probabilities.argmax(1), ways, dtype=z.dtype, axis=0)
            losses = self._fitting_losses(times_gram, labelled, jnp.hstack([known, guesses]))
            picked = self._pick(losses[supports:], (guesses > 0) & still_open)
            done = (picked.sum() < _MIN_PICKS) | (picked.sum() == still_open.sum())
            return (jnp.hstack([known, accepted + picked]), probabilities), done

        known = jax.nn.one_hot(support_labels, ways, dtype=z.dtype, axis=0)
        empty = jnp.zeros((ways, n - supports), z.dtype)
        start = (jnp.hstack([known, empty]), empty.T)
        (_, probabilities), rounds, _ = iterate(advance, start, n // _MIN_PICKS + 1)
        return Classified(probabilities, Diagnostics(rounds))

    def _fitting_losses(
        self, times_gram: Callable[[Array], Array], labelled: Array, targets: Array
    ) -> Array:
        """Fits a linear classifier to (K, n) targets, and sums each point's loss over the steps.

        Gradient descent keeps the weights in the span of the points, so they are held as (K, n)
        coefficients, and a step costs n² and not nd for each class.
        """
        decay = optax.add_decayed_weights(_WEIGHT_DECAY)
        sgd = optax.chain(decay, optax.sgd(self.learning_rate, _MOMENTUM))

        def step(_: Array, state: _Fit) -> _Fit:
            parameters, velocity, losses = state
            log_p = jax.nn.log_softmax(times_gram(parameters[0]) + parameters[1], axis=0)
            errors = (jnp.exp(log_p) - targets) / targets.shape[1]
            gradient = (errors, errors.sum(1, keepdims=True))
            change, velocity = sgd.update(gradient, velocity, parameters)
            losses -= jnp.sum(targets * log_p, axis=0)
            return optax.apply_updates(parameters, change), velocity, losses

        norms = jnp.sum(times_gram(labelled) * labelled, axis=1, keepdims=True)
        start = (labelled * jax.lax.rsqrt(jnp.maximum(norms, 1e-24)), jnp.zeros_like(norms))
        state = (start, sgd.init(start), jnp.zeros_like(targets[0]))
        return jax.lax.fori_loop(0, self.cleaning_steps, step, state)[2]

    def _pick(self, losses: Array, candidates: Array) -> Array:
        """Picks each class's candidates with the smallest losses; both masks are (K, n_Q)."""
        scores = jnp.where(candidates, -losses, -jnp.inf)
        best = jax.lax.top_k(scores, min(self.picks, len(losses)))[1]
        return candidates & (best[..., None] == jnp.arange(len(losses))).any(1)

    def notes(self, task: Task) -> list[str]:
        if too_few_queries(task.queries, task.ways):
            return ["there are fewer than two queries a class, so it gives simpleshot's answer."]
        return []

    def working_bytes(self, task: Task) -> int:
        return super().working_bytes(task) + 20 * task.points**2
