"""ReRep (Cui and Guo, ICML 2021)."""

import jax
import jax.numpy as jnp
from jax import Array

from hubjax.context import Context, Task
from hubjax.geometry import matmul, squared_distances
from hubjax.methods import Embedding
from hubjax.parameters import parameter
from hubjax.records import Embedded


class ReRep(Embedding, name="rerep"):
    """Moves each query towards the queries near it, then each support towards those."""

    query_step: float = parameter(
        default=0.5,
        at_least=0,
        at_most=1,
        help="α₁, how far queries move. 0 gives the rows of the noHub tables.",
    )
    support_step: float = parameter(
        default=0.9, at_least=0, at_most=1, help="α₂, how far supports move."
    )
    tau: float = parameter(
        default=0.1, above=0, help="τ in the attention weights softmax(-τ distance²)."
    )

    def __call__(self, x: Array, support_labels: Array, context: Context) -> Embedded:
        support, query = jnp.split(x, [len(support_labels)])

        def attend(points: Array, to: Array, step: float, allowed: Array | None = None) -> Array:
            weights = jax.nn.softmax(-self.tau * squared_distances(points, to), where=allowed)
            return points + step * (matmul(weights, to) - points)

        if len(query) > 1:
            query = attend(query, query, self.query_step, ~jnp.eye(len(query), dtype=bool))
        return Embedded(jnp.vstack([attend(support, query, self.support_step), query]))

    def working_bytes(self, task: Task) -> int:
        return super().working_bytes(task) + 12 * task.points * task.queries
