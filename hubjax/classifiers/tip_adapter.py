"""Tip-Adapter without training (Zhang et al., ECCV 2022)."""

from typing import ClassVar

import jax
import jax.numpy as jnp
from jax import Array

from hubjax.classifiers.from_names import FromNames
from hubjax.core.context import Context, Task
from hubjax.core.parameters import parameter
from hubjax.core.records import Classified
from hubjax.math.geometry import matmul


class TipAdapter(FromNames, name="tip_adapter"):
    """Adds to the zero-shot logits a vote of the supports, by their closeness to the query.

    logit_ik = τ z_i·t_k + α Σ_{j in class k} exp(-β (1 - z_i·z_j))
    """

    title: ClassVar[str] = "Tip-Adapter"
    paper: ClassVar[str] = "zhang2022tip"
    needs_supports: ClassVar[bool] = True

    alpha: float = parameter(default=1.17, at_least=0, help="α, the weight of the supports.")
    beta: float = parameter(default=1.0, at_least=0, help="β, how fast a vote falls off.")

    def __call__(self, z: Array, support_labels: Array, context: Context) -> Classified:
        support, members, query, _, logits = self.episode(z, support_labels, context)
        votes = matmul(members, jnp.exp(self.beta * (matmul(support, query.T) - 1)))
        return Classified(jax.nn.softmax((logits + self.alpha * votes).T))

    def working_bytes(self, task: Task) -> int:
        return super().working_bytes(task) + 8 * task.supports * task.queries
