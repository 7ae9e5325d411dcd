"""The classifier of PT-MAP (Hu et al., ICANN 2021). The embedding `power` is its first half."""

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

_State = tuple[Array, Array, Array]


class PTMAP(Classifier, name="ptmap"):
    """Soft k-means in which optimal transport gives each class its share of the queries."""

    title: ClassVar[str] = "PT-MAP"
    paper: ClassVar[str] = "hu2021leveraging"
    revision: ClassVar[int] = 2

    lam: float = parameter(default=10.0, above=0, help="λ in the kernel exp(-λ distance²).")
    rate: float = parameter(
        default=0.2, at_least=0, at_most=1, help="How far the prototypes move in a round."
    )
    steps: int = parameter(default=20, at_least=0, help="The number of rounds.")
    balance: bool = parameter(
        default=True, help="Whether to impose any class shares; if not, none are assumed."
    )
    tolerance: float = parameter(default=1e-6, at_least=0, help="Sinkhorn's tolerance.")
    sinkhorn_steps: int = parameter(default=1000, at_least=1, help="The most Sinkhorn rounds.")
    sharpen: bool = parameter(default=True, help=SHARPEN_HELP, added=True)

    @property
    def assumes_balance(self) -> bool:  # type: ignore[override]
        return self.balance

    takes_prior = assumes_balance  # type: ignore[assignment]

    def __call__(self, z: Array, support_labels: Array, context: Context) -> Classified:
        clusters = Clusters.of(z - z.mean(0), support_labels, context.ways)
        queries = len(z) - len(support_labels)
        lam = self.lam * sharpening(z, context.ways) if self.sharpen else self.lam

        def step(_: Array, state: _State) -> _State:
            prototypes, _, potentials = state
            logits = lam * clusters.closeness(prototypes)
            if self.balance and not too_few_queries(queries, context.ways):
                # The last round's potentials lead to the same plan in fewer steps.
                plan, potentials = sinkhorn(
                    logits,
                    queries * context.class_shares(),
                    potentials=potentials,
                    tolerance=self.tolerance,
                    rounds=self.sinkhorn_steps,
                )
            else:
                plan = jax.nn.softmax(logits, axis=0)
            return clusters.moved(prototypes, plan, self.rate), plan, potentials

        empty = clusters.unassigned
        start = (clusters.means(empty), empty, empty[:, 0])
        _, plan, _ = jax.lax.fori_loop(0, self.steps + 1, step, start)
        return Classified(as_probabilities(plan), Diagnostics(jnp.int32(self.steps)))
