"""Soft k-means, as in EASY (Bendou et al., 2022)."""

from typing import ClassVar

import jax
import jax.numpy as jnp
from jax import Array

from hubjax.core.context import Context
from hubjax.core.methods import Classifier
from hubjax.core.parameters import parameter
from hubjax.core.records import Classified, Diagnostics
from hubjax.math.kmeans import Clusters


class SoftKMeans(Classifier, name="soft_kmeans"):
    """Assigns the queries softly and moves each prototype to its members' mean, in turns."""

    title: ClassVar[str] = "Soft k-means"
    paper: ClassVar[str] = "bendou2022easy"

    lam: float = parameter(default=20.0, above=0, help="λ in the kernel exp(-λ distance²).")
    steps: int = parameter(default=30, at_least=1, help="The number of assignments.")

    def __call__(self, z: Array, support_labels: Array, context: Context) -> Classified:
        clusters = Clusters.of(z - z.mean(0), support_labels, context.ways)

        def step(_: Array, assignment: Array) -> Array:
            return jax.nn.softmax(self.lam * clusters.closeness(clusters.means(assignment)), axis=0)

        assignment = jax.lax.fori_loop(0, self.steps, step, clusters.unassigned)
        return Classified(assignment.T, Diagnostics(jnp.int32(self.steps)))
