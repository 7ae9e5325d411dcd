"""Balanced pairwise affinities (Shalam and Korman, ICML 2024)."""

from typing import ClassVar

import jax
import jax.numpy as jnp
from jax import Array

from hubjax.affinity import label_pairs
from hubjax.core.context import Context, Task, too_few_queries
from hubjax.core.methods import Embedding
from hubjax.core.parameters import parameter
from hubjax.core.records import Embedded
from hubjax.embeddings.power import Power, centre_apart
from hubjax.math.geometry import gram, largest, normalize
from hubjax.math.transport import log_sinkhorn_round


class BPA(Embedding, name="bpa"):
    """Describes each point by its row of an optimal transport of the episode onto itself."""

    title: ClassVar[str] = "BPA"
    paper: ClassVar[str] = "shalam2024balanced"
    keeps_axes: ClassVar[bool] = False

    regularisation: float = parameter(
        default=0.1, above=0, help="The weight of the entropy, against the cosine distance."
    )
    steps: int = parameter(default=10, at_least=1, help="The number of Sinkhorn rounds.")
    labels: bool = parameter(
        default=False, help="Set the affinity of two supports to 1 or 0, by their labels."
    )
    in_ptmap: bool = parameter(
        default=False,
        help="Apply the signed `power` before, and its centring after, as the authors do for "
        "PT-MAP, with a regularisation of 0.2.",
    )

    def __call__(self, x: Array, support_labels: Array, context: Context) -> Embedded:
        n, supports = len(x), len(support_labels)
        z = Power()(x, support_labels, context).points if self.in_ptmap else normalize(x)
        if too_few_queries(n - supports, context.ways):
            return Embedded(z)
        itself = jnp.eye(n, dtype=bool)
        logits = jnp.where(itself, -jnp.inf, (gram(z) - 1) / self.regularisation)
        # An outlier's whole mass can underflow in the first round, so that round uses logarithms.
        shares = jax.nn.log_softmax(logits, axis=0)
        first = jax.nn.softmax(shares, axis=1), -jax.nn.logsumexp(shares, axis=1)
        plan, _ = jax.lax.fori_loop(
            1, self.steps, lambda _, last: log_sinkhorn_round(logits, last[1], 1.0), first
        )
        affinities = plan.T / largest(plan.ravel(), 0)
        if self.labels:
            same, different = label_pairs(support_labels, n)
            affinities = jnp.where(same, 1, jnp.where(different, 0, affinities))
        z = jnp.where(itself, 1, affinities)
        return Embedded(centre_apart(normalize(z), supports, context.ways) if self.in_ptmap else z)

    def notes(self, task: Task) -> list[str]:
        if too_few_queries(task.queries, task.ways):
            return ["there are fewer than two queries a class, so it only normalises the points."]
        return []

    def working_bytes(self, task: Task) -> int:
        return super().working_bytes(task) + 20 * task.points**2
