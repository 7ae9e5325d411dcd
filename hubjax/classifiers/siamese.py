"""SIAMESE (Zhu and Koniusz, CVPR 2022)."""

from typing import ClassVar

import jax
import jax.numpy as jnp
from jax import Array

from hubjax.classifiers.sharpening import SHARPEN_HELP, sharpening
from hubjax.core.context import Context, too_few_queries
from hubjax.core.methods import Classifier
from hubjax.core.parameters import parameter
from hubjax.core.records import Classified, Diagnostics
from hubjax.math.kmeans import Clusters
from hubjax.math.transport import as_probabilities, sinkhorn

# The noHub paper reports SIAMESE after every embedding, centred or not, for up to this many
# classes. To reproduce it, such tasks are never sharpened.
_MOST_PUBLISHED_WAYS = 20


class Siamese(Classifier, name="siamese"):
    """Soft k-means in which Sinkhorn's iteration holds each class to its share of the queries."""

    title: ClassVar[str] = "SIAMESE"
    paper: ClassVar[str] = "zhu2022ease"
    assumes_balance: ClassVar[bool] = True
    takes_prior: ClassVar[bool] = True
    revision: ClassVar[int] = 2

    lam: float = parameter(default=10.0, above=0, help="λ in the kernel exp(-λ distance²).")
    rate: float = parameter(
        default=0.2, at_least=0, at_most=1, help="How far the prototypes move in a round."
    )
    steps: int = parameter(default=20, at_least=1, help="The number of rounds.")
    tolerance: float = parameter(default=1e-3, at_least=0, help="Sinkhorn's tolerance.")
    sinkhorn_steps: int = parameter(default=1000, at_least=1, help="The most Sinkhorn rounds.")
    sharpen: bool = parameter(
        default=True, help=f"{SHARPEN_HELP} Only above {_MOST_PUBLISHED_WAYS} classes.", added=True
    )

    def __call__(self, z: Array, support_labels: Array, context: Context) -> Classified:
        clusters = Clusters.of(z - z.mean(0), support_labels, context.ways)
        queries, empty = len(z) - len(support_labels), clusters.unassigned
        sharpens = self.sharpen and context.ways > _MOST_PUBLISHED_WAYS
        lam = self.lam * sharpening(z, context.ways) if sharpens else self.lam

        def assign(logits: Array) -> Array:
            if too_few_queries(queries, context.ways):
                return jax.nn.softmax(logits, axis=0)
            return sinkhorn(
                logits,
                queries * context.class_shares(),
                fixed=clusters.labelled.sum(1),
                tolerance=self.tolerance,
                rounds=self.sinkhorn_steps,
            )[0]

        def step(_: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
            prototypes, _ = state
            plan = assign(lam * clusters.closeness(prototypes))
            return clusters.moved(prototypes, plan, self.rate), plan

        _, plan = jax.lax.fori_loop(0, self.steps, step, (clusters.means(empty), empty))
        return Classified(as_probabilities(plan), Diagnostics(jnp.int32(self.steps)))
