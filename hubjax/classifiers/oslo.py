"""OSLO, open-set likelihood optimisation (Boudiaf et al., CVPR 2023)."""

from typing import ClassVar

import jax
import jax.numpy as jnp
from jax import Array

from hubjax.core.context import Context
from hubjax.core.methods import Classifier
from hubjax.core.parameters import parameter
from hubjax.core.records import Classified, Diagnostics
from hubjax.math.geometry import matmul, normalize, subtract_max

_State = tuple[Array, Array, Array]


class OSLO(Classifier, name="oslo"):
    """Moves the prototypes towards the queries, each weighted by how likely it is an inlier.

    It centres the points on their mean and scales them to unit length. With c_ik = cos(z_i, w_k),
    from the support means and u_ik = 1/K, a step is

        ξ_i = sigmoid(Σ_k u_ik c_ik / λ_ξ),   u_i = softmax(ξ_i c_i / λ_u),
        w_k ∝ Σ_supports Y_ik z_i + Σ_queries ξ_i u_ik z_i.
    """

    title: ClassVar[str] = "OSLO"
    paper: ClassVar[str] = "boudiaf2023open"

    inlier_temperature: float = parameter(
        default=0.05, above=0, help="λ_ξ; lower makes the choice of inliers harder."
    )
    class_temperature: float = parameter(
        default=0.1, above=0, help="λ_u; lower makes the assignments to classes harder."
    )
    steps: int = parameter(default=2, at_least=1, help="The number of prototype updates.")

    def __call__(self, z: Array, support_labels: Array, context: Context) -> Classified:
        return self.with_novelty(z, support_labels, context)[0]

    def with_novelty(
        self, z: Array, support_labels: Array, context: Context
    ) -> tuple[Classified, Array]:
        """Classifies the queries, and gives minus the logit of the last ξ as their novelty.

        That ranks them as the paper's 1 - ξ does, which would round to ties in float32.
        """
        support, query = jnp.split(normalize(z - z.mean(0)), [len(support_labels)])
        members = jax.nn.one_hot(support_labels, context.ways, dtype=z.dtype, axis=0)
        labelled = matmul(members, support)

        def step(_: Array, state: _State) -> _State:
            cosines, assignment, _ = state
            logits = jnp.sum(assignment * cosines, axis=0) / self.inlier_temperature
            inlier = jax.nn.sigmoid(logits)
            closeness = subtract_max(inlier * cosines, axis=0)
            assignment = jax.nn.softmax(closeness / self.class_temperature, axis=0)
            prototypes = normalize(labelled + matmul(inlier * assignment, query))
            return matmul(prototypes, query.T), assignment, logits

        cosines = matmul(normalize(labelled), query.T)
        start = cosines, jnp.full_like(cosines, 1 / context.ways), jnp.zeros_like(cosines[0])
        cosines, _, logits = jax.lax.fori_loop(0, self.steps, step, start)
        diagnostics = Diagnostics(jnp.int32(self.steps))
        return Classified(jax.nn.softmax(cosines.T), diagnostics, cosines.T), -logits
