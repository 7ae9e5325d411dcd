"""This project's own classifier, for tasks whose class sizes are not known beforehand.

`evidence` measures the task once. `inference` then assigns the queries in rounds, or `names` does
if there are class features. docs/anchored.md describes the method.
"""

import math
from typing import ClassVar

import jax
import jax.numpy as jnp
from jax import Array

from hubjax.classifiers.anchored.constants import Constants, NameConstants
from hubjax.classifiers.anchored.evidence import gather_evidence
from hubjax.classifiers.anchored.inference import infer
from hubjax.classifiers.anchored.names import infer_with_names, score_class_features
from hubjax.core.context import BaseStatistic, Context, Task
from hubjax.core.methods import Classifier
from hubjax.core.parameters import parameter
from hubjax.core.records import Classified
from hubjax.math.geometry import matmul, normalize

# The graph's cost grows with the square of its points, and more than these add little accuracy.
_GRAPH_SUPPORTS = 1024
_QUERIES_PER_CLASS, _FEWEST_QUERIES, _MOST_QUERIES = 100, 1024, 2048


def _group_count(ways: int, queries: int) -> int:
    """Chooses how many groups to split the queries into. Each group is solved by itself."""
    group_size = min(max(_QUERIES_PER_CLASS * ways, _FEWEST_QUERIES), _MOST_QUERIES)
    return math.ceil(queries / group_size)


class Anchored(Classifier, name="anchored"):
    """Weighs class means, neighbours, inferred class shares and any class features."""

    title: ClassVar[str] = "Anchored"
    revision: ClassVar[int] = 2
    takes_padding: ClassVar[bool] = True
    calibrated: ClassVar[bool] = True
    suits_auto: ClassVar[bool] = True
    takes_names: ClassVar[bool] = True
    needs_supports: ClassVar[bool] = False
    constants: ClassVar[Constants] = Constants()
    name_constants: ClassVar[NameConstants] = NameConstants()

    anchor: float = parameter(
        default=1.0, at_least=0, help="Multiplies the examples' weight in the class means."
    )
    balance: float = parameter(
        default=1.0,
        at_least=0,
        at_most=1,
        help="Multiplies the inferred chance that the items are balanced; 0 never balances.",
    )
    whiten: bool = parameter(
        default=True, help="Damp the directions in which base classes vary within themselves."
    )

    def __call__(self, z: Array, support_labels: Array, context: Context) -> Classified:
        return self.with_novelty(z, support_labels, context)[0]

    def with_novelty(
        self, z: Array, support_labels: Array, context: Context
    ) -> tuple[Classified, Array]:
        supports, queries, ways = len(support_labels), len(z) - len(support_labels), context.ways
        axes = context.base.nuisance if self.whiten else None
        graph_supports = max(_GRAPH_SUPPORTS, ways)
        present = jnp.ones(len(z), bool) if context.present is None else context.present

        def classify(points: Array, present: Array) -> tuple[Array, Array]:
            damped = points if axes is None else points - matmul(matmul(points, axes), axes.T)
            evidence = gather_evidence(
                normalize(damped), present, support_labels, ways, graph_supports, self.constants
            )
            options = {"anchor": self.anchor, "balance": self.balance}
            if context.class_features is None:
                probabilities, novelty = infer(evidence, self.constants, **options)
            else:
                constants = self.name_constants
                name_scores = score_class_features(
                    normalize(points), present, support_labels, context.class_features, constants
                )
                probabilities, novelty = infer_with_names(
                    evidence, name_scores, constants, **options
                )
            return probabilities.T, novelty

        groups = _group_count(ways, queries)
        if groups == 1:
            probabilities, novelty = classify(z, present)
            return Classified(probabilities), novelty
        # Query i goes to group i mod `groups`, so that all groups have a similar mix of classes.
        # Padding makes them equally large.
        query_rows = jnp.arange(math.ceil(queries / groups) * groups).reshape(-1, groups).T
        z, present = jnp.pad(z, ((0, groups), (0, 0))), jnp.pad(present, (0, groups))
        rows = jnp.hstack([jnp.tile(jnp.arange(supports), (groups, 1)), supports + query_rows])
        probabilities, novelty = (
            part.swapaxes(0, 1).reshape(-1, *part.shape[2:])[:queries]
            for part in jax.lax.map(lambda group: classify(z[group], present[group]), rows)
        )
        return Classified(probabilities), novelty

    def base_statistics(self) -> tuple[BaseStatistic, ...]:
        return ("nuisance",) if self.whiten else ()

    def working_bytes(self, task: Task) -> int:
        group = math.ceil(task.queries / _group_count(task.ways, task.queries))
        graph_points = group + min(task.supports, max(_GRAPH_SUPPORTS, task.ways))
        side = max(graph_points, min(group + task.supports, task.dimensions))
        return super().working_bytes(task) + 24 * side**2 + 64 * task.ways * graph_points
