"""LaplacianShot (Ziko et al., ICML 2020)."""

from typing import Any, ClassVar, Literal

import jax.numpy as jnp
from jax import Array

from hubjax import laplacian
from hubjax.core.context import Context, Task, too_few_queries
from hubjax.core.methods import Classifier
from hubjax.core.parameters import parameter
from hubjax.core.records import Classified
from hubjax.math import geometry
from hubjax.math.geometry import class_means, matmul, normalize, squared_distances, squared_norms
from hubjax.math.graphs import GraphKind, neighbour_graph

_MAX_DENSE_QUERIES = 256
_MAX_SQUARED_NORM = 1e6


def _distances_to_unit(query: Array, prototypes: Array) -> Array:
    """Computes squared distances from (n_Q, d) queries to (K, d) unit prototypes."""
    # A query's own norm is the same for every class, and a large one would swamp the rest.
    own = jnp.minimum(squared_norms(query), _MAX_SQUARED_NORM)
    return own[:, None] + squared_norms(prototypes) - 2 * matmul(query, prototypes.T)


class LaplacianShot(Classifier, name="laplacianshot"):
    """Nearest prototypes, smoothed so that neighbouring queries tend to share a class."""

    title: ClassVar[str] = "LaplacianShot"
    paper: ClassVar[str] = "ziko2020laplacian"

    lam: float = parameter(default=0.7, at_least=0, help="λ, the weight of the graph term.")
    neighbours: int = parameter(
        default=2, at_least=1, help="Neighbours of a query, without itself (the paper's k - 1)."
    )
    rectify: bool = parameter(
        default=True, help="Shift the queries onto the supports, and refine the prototypes."
    )
    variant: Literal["nohub", "original"] = parameter(
        default="nohub",
        help="The version behind the noHub tables (unit prototypes), or that of the "
        "LaplacianShot paper (mean prototypes).",
    )
    graph: GraphKind | None = parameter(
        default=None,
        help="psd guarantees descent. If unset: symmetric, or directed for the original variant.",
    )
    steps: int | None = parameter(
        default=None,
        at_least=0,
        help="The most updates. If unset: 50, or 20 for the original variant.",
    )
    tolerance: float = parameter(
        default=1e-6, at_least=0, help="The relative change in energy at which to stop."
    )

    @property
    def revision(self) -> int:  # type: ignore[override]
        """Revision 2 changed only the original variant's rectification."""
        return 2 if self.variant == "original" and self.rectify else 1

    @property
    def _graph(self) -> GraphKind:
        return self.graph or ("directed" if self.variant == "original" else "symmetric")

    @property
    def _steps(self) -> int:
        usual = 20 if self.variant == "original" else 50
        return usual if self.steps is None else self.steps

    def _is_sparse(self, queries: int) -> bool:
        return queries > _MAX_DENSE_QUERIES and self.graph != "psd"

    def __call__(self, z: Array, support_labels: Array, context: Context) -> Classified:
        original = self.variant == "original"
        support, query = jnp.split(z, [len(support_labels)])
        # A common shift changes no distance between queries, so the graph can come first.
        sparse = self._is_sparse(len(query))
        graph = neighbour_graph(query, neighbours=self.neighbours, kind=self._graph, sparse=sparse)

        prototypes = class_means(support, support_labels, context.ways)
        if not original:
            prototypes = normalize(prototypes)
        if self.rectify:
            if not too_few_queries(len(query), context.ways):
                z = laplacian.shift_queries(z, len(support))
            prototypes = laplacian.rectify_prototypes(z, prototypes, unit=not original)

        distances_to = squared_distances if original else _distances_to_unit
        return laplacian.solve(
            distances_to(z[len(support) :], prototypes),
            graph,
            self.lam,
            steps=self._steps,
            tolerance=self.tolerance,
            original_test=original,
            history=context.history,
        )

    def notes(self, task: Task) -> list[str]:
        if self.rectify and too_few_queries(task.queries, task.ways):
            return ["there are fewer than two queries a class, so it does not shift them."]
        return []

    def settings_for(self, task: Task) -> dict[str, Any]:
        return {**self.settings(), "graph": self._graph, "steps": self._steps}

    def working_bytes(self, task: Task) -> int:
        n = task.queries
        graph_rows = geometry.distance_block_rows(n) if self._is_sparse(n) else 2 * n
        floats = n * (3 * graph_rows + 4 * task.ways) + self._steps
        return super().working_bytes(task) + 4 * floats
