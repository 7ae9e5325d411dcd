"""SIAMESE (Zhu and Koniusz, CVPR 2022)."""

from typing import ClassVar

import jax
import jax.numpy as jnp
from jax import Array

from hubjax.context import Context, too_few_queries
from hubjax.geometry import below_peak, gram_multiplier
from hubjax.methods import Classifier
from hubjax.parameters import parameter
from hubjax.records import Classified, Diagnostics
from hubjax.transport import as_probabilities, sinkhorn


class Siamese(Classifier, name="siamese"):
    """Soft k-means in which Sinkhorn's iteration holds each class to its share of the queries."""

    assumes_balance: ClassVar[bool] = True
    takes_prior: ClassVar[bool] = True

    lam: float = parameter(default=10.0, above=0, help="λ in the kernel exp(-λ distance²).")
    rate: float = parameter(
        default=0.2, at_least=0, at_most=1, help="How far the prototypes move in a round."
    )
    steps: int = parameter(default=20, at_least=1, help="The number of rounds.")
    tolerance: float = parameter(default=1e-3, at_least=0, help="Sinkhorn's tolerance.")
    sinkhorn_steps: int = parameter(default=1000, at_least=1, help="The most Sinkhorn rounds.")

    def __call__(self, z: Array, support_labels: Array, context: Context) -> Classified:
        supports = len(support_labels)
        queries = len(z) - supports
        labelled = jax.nn.one_hot(support_labels, context.ways, dtype=z.dtype, axis=0)
        times_gram = gram_multiplier(z - z.mean(0))

        def assign(logits: Array) -> Array:
            if too_few_queries(queries, context.ways):
                return jax.nn.softmax(logits, axis=0)
            return sinkhorn(
                logits,
                queries * context.class_shares(),
                fixed=labelled.sum(1),
                tolerance=self.tolerance,
                rounds=self.sinkhorn_steps,
            )

        def means(plan: Array) -> Array:
            """Prototypes are held as (K, n) weights over the points."""
            members = jnp.hstack([labelled, plan])
            return members / jnp.maximum(members.sum(1, keepdims=True), 1)

        def step(_: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
            prototypes = state[0]
            products = times_gram(prototypes)
            norms = jnp.sum(products * prototypes, axis=1, keepdims=True)
            plan = assign(self.lam * below_peak(2 * products[:, supports:] - norms, axis=0))
            return prototypes + self.rate * (means(plan) - prototypes), plan

        empty = jnp.zeros((context.ways, queries), z.dtype)
        _, plan = jax.lax.fori_loop(0, self.steps, step, (means(empty), empty))
        return Classified(as_probabilities(plan), Diagnostics(jnp.int32(self.steps)))
