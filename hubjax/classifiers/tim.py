"""TIM (Boudiaf et al., NeurIPS 2020) and α-TIM (Veilleux et al., NeurIPS 2021)."""

from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import optax
from jax import Array

from hubjax.core.context import Context, Task, too_few_queries
from hubjax.core.methods import Classifier
from hubjax.core.parameters import parameter
from hubjax.core.records import Classified, Diagnostics
from hubjax.math.adam import differentiable_adam
from hubjax.math.geometry import class_means, matmul, squared_norms, subtract_max
from hubjax.math.information import InformationLoss

_State = tuple[Array, optax.OptState]


class _InformationMaximiser(Classifier):
    """Fits prototypes to `InformationLoss` with Adam."""

    takes_prior: ClassVar[bool] = True

    cross_entropy_weight: float = parameter(
        default=0.1, at_least=0, help="λ₁, the weight of the supports' cross-entropy."
    )
    marginal_weight: float = parameter(
        default=1.0, at_least=0, help="λ₂, the reward for class shares near the prior."
    )
    conditional_weight: float = parameter(
        default=0.1, at_least=0, help="λ₃, the reward for confident predictions."
    )
    tau: float = parameter(default=15.0, above=0, help="τ in the logits -τ distance² / 2.")
    steps: int = parameter(default=1000, at_least=0, help="The number of Adam steps.")
    learning_rate: float = parameter(default=1e-4, above=0, help="Adam's step size.")

    def _order(self, shots: float) -> float | None:
        """Returns Tsallis's α for the entropies, or None for Shannon's."""
        return None

    def __call__(self, z: Array, support_labels: Array, context: Context) -> Classified:
        supports = len(support_labels)
        few = too_few_queries(len(z) - supports, context.ways)
        marginal_weight = 0.0 if few else self.marginal_weight
        weights = (self.cross_entropy_weight, marginal_weight, self.conditional_weight)
        order = self._order(supports / context.ways)
        loss = InformationLoss(*weights, context.class_shares(), order)
        z = z - z.mean(0)  # Changes no distance, and keeps the logits from cancelling.
        columns = z.T  # Both products of a step then run along rows, which is twice as fast.
        adam = differentiable_adam(self.learning_rate)

        def logits_of(prototypes: Array) -> Array:
            scores = matmul(prototypes, columns) - squared_norms(prototypes)[:, None] / 2
            return self.tau * subtract_max(scores, axis=0)

        def step(_: Array, state: _State) -> _State:
            prototypes, moments = state
            errors = jax.grad(loss.value)(logits_of(prototypes), support_labels)
            gradient = self.tau * (matmul(errors, z) - errors.sum(1, keepdims=True) * prototypes)
            change, moments = adam.update(gradient, moments)
            return prototypes + change, moments

        start = class_means(z[:supports], support_labels, context.ways)
        prototypes, _ = jax.lax.fori_loop(0, self.steps, step, (start, adam.init(start)))
        scores = logits_of(prototypes).T[supports:]
        return Classified(jax.nn.softmax(scores), Diagnostics(jnp.int32(self.steps)), scores)


class TIM(_InformationMaximiser, name="tim"):
    """Moves the prototypes so that predictions are confident and the classes evenly used."""

    title: ClassVar[str] = "TIM"
    paper: ClassVar[str] = "boudiaf2020information"
    assumes_balance: ClassVar[bool] = True


class AlphaTIM(_InformationMaximiser, name="alpha_tim"):
    """TIM with Tsallis entropies, which tolerate uneven classes."""

    title: ClassVar[str] = "α-TIM"
    paper: ClassVar[str] = "veilleux2021realistic"

    cross_entropy_weight: float = 1.0
    conditional_weight: float = 1.0
    alpha: float | None = parameter(
        default=None,
        above=1,
        help="The entropies' order. If unset: 2 below two shots, 7 from five, and 5 between.",
    )

    def _order(self, shots: float) -> float:
        if self.alpha is not None:
            return self.alpha
        if shots < 2:
            return 2.0
        return 5.0 if shots < 5 else 7.0

    def settings_for(self, task: Task) -> dict[str, Any]:
        return {**self.settings(), "alpha": self._order(task.supports / task.ways)}
