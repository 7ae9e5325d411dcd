"""This project's own classifier, for queries whose class balance is not known."""

import jax
import jax.numpy as jnp
from jax import Array

from hubjax.classifiers.anchored.evidence import gather_evidence, inductive_scores, without_nuisance
from hubjax.classifiers.anchored.inference import calibrate, infer
from hubjax.classifiers.anchored.weights import Weights
from hubjax.core.context import BaseStatistic, Context, Task, too_few_queries
from hubjax.core.methods import Classifier
from hubjax.core.parameters import parameter
from hubjax.core.records import Classified
from hubjax.math.geometry import subtract_max

_WEIGHTS = Weights()
# Time grows with the cube of the points, and more queries than this add little accuracy.
_MAX_POINTS, _QUERIES_PER_CLASS, _QUERIES_AT_LEAST = 2048, 60, 300
_INDUCTIVE_SHARPNESS = 20.0  # SimpleShot's.


def _group_count(ways: int, supports: int, queries: int) -> int:
    """Into how many groups the queries are dealt; 0 if a group would have too few."""
    most = min(max(_QUERIES_PER_CLASS * ways, _QUERIES_AT_LEAST), _MAX_POINTS - supports)
    groups = -(-queries // max(most, 1))
    return 0 if too_few_queries(queries // groups, ways) else groups


class Anchored(Classifier, name="anchored"):
    """Clusters noHub-S points, anchored to SimpleShot, and infers whether classes are balanced."""

    anchor: float = parameter(
        default=1.0, at_least=0, help="Multiplies the pull towards SimpleShot's answer."
    )
    balance: float = parameter(
        default=1.0,
        at_least=0,
        at_most=1,
        help="Multiplies the inferred chance that the queries are balanced; 0 never balances.",
    )
    whiten: bool = parameter(
        default=True, help="Damp the directions in which base classes vary within themselves."
    )

    def __call__(self, z: Array, support_labels: Array, context: Context) -> Classified:
        z = without_nuisance(z, context.base.nuisance if self.whiten else None)
        support, query = jnp.split(z, [len(support_labels)])
        if not (groups := _group_count(context.ways, len(support), len(query))):
            scores = inductive_scores(z, support_labels, context.ways).T
            return Classified(jax.nn.softmax(_INDUCTIVE_SHARPNESS * subtract_max(scores)))
        anchor = _WEIGHTS.anchor._replace(usual=self.anchor * _WEIGHTS.anchor.usual)
        weights = _WEIGHTS._replace(anchor=anchor)

        def classify(points: Array) -> Array:
            evidence = gather_evidence(points, support_labels, context.ways)
            assignment = infer(evidence, support_labels, weights, self.balance)
            return calibrate(assignment, weights).T

        if groups == 1:
            return Classified(classify(z))
        # Dealt in turn, so that each group has the same mix; the first ones fill the last round.
        dealt = jnp.arange(-(-len(query) // groups) * groups).reshape(-1, groups).T % len(query)
        found = jax.lax.map(lambda rows: classify(jnp.vstack([support, query[rows]])), dealt)
        return Classified(found.swapaxes(0, 1).reshape(-1, context.ways)[: len(query)])

    def base_statistics(self) -> tuple[BaseStatistic, ...]:
        return ("nuisance",) if self.whiten else ()

    def notes(self, task: Task) -> list[str]:
        if too_few_queries(task.queries, task.ways):
            return ["there are fewer than two queries a class, so it picks the nearest mean."]
        if not _group_count(task.ways, task.supports, task.queries):
            return [
                f"{task.supports:,} supports leave too little room for queries among its "
                f"{_MAX_POINTS:,} points, so it picks the nearest mean."
            ]
        return []

    def working_bytes(self, task: Task) -> int:
        groups = _group_count(task.ways, task.supports, task.queries)
        points = task.supports + -(-task.queries // groups) if groups else 0
        return super().working_bytes(task) + 40 * points**2
