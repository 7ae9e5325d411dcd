"""PADDLE (Martin et al., NeurIPS 2022)."""

from typing import ClassVar

import jax
import jax.numpy as jnp
from jax import Array

from hubjax.core.context import Context, Task
from hubjax.core.methods import Classifier
from hubjax.core.parameters import parameter
from hubjax.core.records import Classified, Diagnostics
from hubjax.math.kmeans import Clusters

# A smaller share of the largest range counts as none, since dividing by it could overflow.
_NEGLIGIBLE_RANGE = 1e-9
# Distances grow with the dimensions and the penalty does not, so below this it can dominate.
_FEW_DIMENSIONS = 128
_MIN_QUERIES = 4


class Paddle(Classifier, name="paddle"):
    """Soft k-means with a penalty on the number of classes that the queries occupy."""

    title: ClassVar[str] = "PADDLE"
    paper: ClassVar[str] = "martin2022towards"

    penalty: float = parameter(
        default=1.0, at_least=0, help="The penalty's weight, λ / n_Q; the paper has λ = n_Q."
    )
    steps: int = parameter(default=100, at_least=1, help="The number of rounds.")

    def __call__(self, z: Array, support_labels: Array, context: Context) -> Classified:
        query = z[len(support_labels) :]
        # With very few queries their range is noise, and more rounds only reinforce the first.
        few = len(query) < _MIN_QUERIES
        ranges = jnp.ptp(z if few else query, axis=0)
        ranges = jnp.where(ranges > _NEGLIGIBLE_RANGE * ranges.max(), ranges, 1)
        clusters = Clusters.of((z - query.mean(0)) / ranges, support_labels, context.ways)

        def step(_: Array, assignment: Array) -> Array:
            logits = clusters.closeness(clusters.means(assignment)) / 2
            shares = assignment.mean(1, keepdims=True)
            return jax.nn.softmax(logits + self.penalty * jnp.log(shares + 1e-6), axis=0)

        steps = 1 if few else self.steps
        assignment = jax.lax.fori_loop(0, steps, step, clusters.unassigned)
        return Classified(assignment.T, Diagnostics(jnp.int32(steps)))

    def notes(self, task: Task) -> list[str]:
        if task.queries < _MIN_QUERIES:
            return ["there are fewer than four queries, so it assigns them once."]
        if task.dimensions < _FEW_DIMENSIONS and self.penalty >= 1:
            return ["in so few dimensions it may put all queries in one class; lower its penalty."]
        return []
