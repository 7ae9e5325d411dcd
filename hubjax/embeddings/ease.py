"""EASE (Zhu and Koniusz, CVPR 2022)."""

from typing import ClassVar

import jax.numpy as jnp
from jax import Array

from hubjax.core.context import Context, Task
from hubjax.core.methods import Embedding
from hubjax.core.parameters import parameter
from hubjax.core.records import Embedded
from hubjax.math.geometry import eigh, matmul, normalize, principal_coordinates

_POWER_STEPS = 5


def _normalize_graph(weights: Array) -> Array:
    weights = jnp.where(jnp.eye(len(weights), dtype=bool), 0, weights)
    scale = (1e-4 + weights.sum(1)) ** -0.5
    return weights * scale * scale[:, None]


def _lower_top_eigenvalue(matrix: Array) -> Array:
    """Brings a dominant eigenvalue near the rest, keeping the eigenvectors and their order.

    The mean direction's eigenvalue is about a million times the gaps at the other end of the
    spectrum, which a float32 eigensolver then blurs by up to 1e-2.
    """
    vector = matrix[0]
    for _ in range(_POWER_STEPS):
        vector = normalize(matmul(matrix, vector))
    image = matmul(matrix, vector)
    value, projector = jnp.sum(vector * image), jnp.outer(vector, vector)
    rest = matrix - value * projector
    lowered = 2 * jnp.linalg.norm(rest)
    found = (jnp.linalg.norm(image - value * vector) < 1e-5 * value) & (lowered < value)
    return jnp.where(found, rest + lowered * projector, matrix)


class EASE(Embedding, name="ease"):
    """Projects on the subspace that best keeps similar points together and the rest apart."""

    title: ClassVar[str] = "EASE"
    paper: ClassVar[str] = "zhu2022ease"
    keeps_axes: ClassVar[bool] = False

    dimensions: int = parameter(
        default=40, at_least=1, help="The size of the subspace, if the episode has as many."
    )
    rank: int = parameter(
        default=5, at_least=1, help="The rank of the self-representation that gives similarities."
    )
    lam: float = parameter(default=100.0, at_least=0, help="λ, the weight of dissimilarity.")

    def __call__(self, x: Array, support_labels: Array, context: Context) -> Embedded:
        factor = principal_coordinates(normalize(x), len(x))
        leading = normalize(factor[:, : self.rank].T)
        similar = _normalize_graph(jnp.abs(matmul(leading.T, leading)))
        dissimilar = _normalize_graph(jnp.ones_like(similar))
        scatter = matmul(factor.T, matmul(self.lam * dissimilar - similar, factor))
        subspace = eigh(_lower_top_eigenvalue(scatter))[1][:, : self.dimensions]
        return Embedded(normalize(matmul(factor, subspace)))

    def working_bytes(self, task: Task) -> int:
        return super().working_bytes(task) + 16 * task.points**2
