"""protoLP (Zhu and Koniusz, CVPR 2023)."""

from typing import ClassVar

import jax
import jax.numpy as jnp
from jax import Array

from hubjax.classifiers.sharpening import SHARPEN_HELP, sharpening
from hubjax.core.context import Context, too_few_queries
from hubjax.core.methods import Classifier
from hubjax.core.parameters import parameter
from hubjax.core.records import Classified, Diagnostics
from hubjax.math.geometry import class_means, inverse_norms, matmul
from hubjax.math.kmeans import Clusters
from hubjax.math.loops import iterate
from hubjax.math.transport import as_probabilities, has_settled, sinkhorn, sinkhorn_round

_ROUNDS = 1000
_ASSIGNMENT_TOLERANCE, _PROPAGATION_TOLERANCE = 1e-3, 1e-2


def _balance(scores: Array, labelled: Array, targets: Array) -> Array:
    """Runs Sinkhorn on (K, n) scores, which may be negative, resetting the supports each round."""
    supports = labelled.shape[1]

    def step(_: Array, last: Array) -> tuple[Array, Array]:
        plan = jnp.hstack([labelled, sinkhorn_round(last, targets)[0][:, supports:]])
        return plan, has_settled(plan, last, _PROPAGATION_TOLERANCE)

    return jnp.nan_to_num(iterate(step, scores, _ROUNDS)[0][:, supports:])


class ProtoLP(Classifier, name="protolp"):
    """Alternates label propagation on a point-prototype graph with updates of the prototypes."""

    title: ClassVar[str] = "protoLP"
    paper: ClassVar[str] = "zhu2023transductive"
    assumes_balance: ClassVar[bool] = True
    takes_prior: ClassVar[bool] = True
    revision: ClassVar[int] = 2

    lam: float = parameter(default=10.0, above=0, help="λ in the kernel exp(-λ distance²).")
    gamma: float = parameter(default=1.0, at_least=0, help="γ, the weight of the graph term.")
    beta: float = parameter(
        default=0.6, at_least=0, at_most=1, help="β, the propagated labels' share in an update."
    )
    rate: float = parameter(
        default=0.2, at_least=0, at_most=1, help="How far the prototypes move in a round."
    )
    steps: int = parameter(default=100, at_least=0, help="The number of rounds.")
    sharpen: bool = parameter(default=True, help=SHARPEN_HELP, added=True)

    def __call__(self, z: Array, support_labels: Array, context: Context) -> Classified:
        supports, ways = len(support_labels), context.ways
        clusters, queries = Clusters.of(z, support_labels, ways), len(z) - supports
        shots, targets = clusters.labelled.sum(1), queries * context.class_shares().astype(z.dtype)
        scales = inverse_norms(class_means(z[:supports], support_labels, ways))
        start = clusters.means(clusters.unassigned) * scales[:, None]
        lam = self.lam * sharpening(z, ways) if self.sharpen else self.lam
        if too_few_queries(queries, ways):
            return Classified(jax.nn.softmax(lam * clusters.closeness(start), axis=0).T)

        def assign(prototypes: Array) -> Array:
            logits = lam * clusters.closeness(prototypes)
            return sinkhorn(logits, targets, tolerance=_ASSIGNMENT_TOLERANCE, rounds=_ROUNDS)[0]

        def step(_: Array, prototypes: Array) -> Array:
            assignment = assign(prototypes)
            links = jnp.hstack([clusters.labelled, assignment])
            laplacian = jnp.eye(ways, dtype=z.dtype) - matmul(links, links.T) / links.sum(1)
            mapping = jnp.linalg.solve(jnp.diag(shots) + self.gamma * laplacian, jnp.diag(shots))
            propagated = _balance(matmul(mapping.T, links), clusters.labelled, shots + targets)
            members = jnp.clip(self.beta * propagated + (1 - self.beta) * assignment, 0, 1)
            return clusters.moved(prototypes, members, self.rate)

        plan = assign(jax.lax.fori_loop(0, self.steps, step, start))
        return Classified(as_probabilities(plan), Diagnostics(jnp.int32(self.steps)))
