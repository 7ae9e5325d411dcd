"""This project's own classifier, for tasks whose class sizes are not known beforehand.

`geometry` measures the rows without their labels. `terms` and `names` give the evidence for each
class, `weights` weighs it by the examples, and `inference` assigns the items in rounds, with the
class `shares`. docs/anchored.md states the model in equations.
"""

from typing import ClassVar

import jax.numpy as jnp
from jax import Array

from hubjax.classifiers.anchored import terms
from hubjax.classifiers.anchored.constants import Constants
from hubjax.classifiers.anchored.examples import place_examples
from hubjax.classifiers.anchored.geometry import Geometry, measure
from hubjax.classifiers.anchored.inference import Inference, infer
from hubjax.classifiers.anchored.names import match_names
from hubjax.core.context import BaseStatistic, Context, Task
from hubjax.core.methods import Classifier
from hubjax.core.parameters import parameter
from hubjax.core.records import Classified
from hubjax.math.geometry import distance_block_rows, matmul


class Anchored(Classifier, name="anchored"):
    """Weighs a regression, class means, a graph and any class features by the task's own labels."""

    title: ClassVar[str] = "Anchored"
    revision: ClassVar[int] = 3
    takes_padding: ClassVar[bool] = True
    calibrated: ClassVar[bool] = True
    suits_auto: ClassVar[bool] = True
    takes_names: ClassVar[bool] = True
    needs_supports: ClassVar[bool] = False
    constants: ClassVar[Constants] = Constants()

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
        supports = len(support_labels)
        geometry = self.measure(z, context)
        found = self.infer(geometry, z, jnp.arange(supports), support_labels, context)
        return Classified(found.probabilities[supports:]), found.novelty[supports:]

    def measure(self, z: Array, context: Context) -> Geometry:
        """Does the part of the work on (n, d) points that needs no label, which is most of it."""
        axes = context.base.nuisance
        if self.whiten and axes is not None:
            z = z - matmul(matmul(z, axes), axes.T)
        present = jnp.ones(len(z), bool) if context.present is None else context.present
        return measure(jnp.asarray(z), present, self.constants)

    def infer(
        self, geometry: Geometry, z: Array, rows: Array, labels: Array, context: Context
    ) -> Inference:
        """Classifies all the measured points, of which the (m,) `rows` have these `labels`."""
        examples = place_examples(geometry, rows, labels, context.ways)
        names = None
        if context.class_features is not None:
            names = match_names(z, context.class_features)
        options = {"anchor": self.anchor, "balance": self.balance}
        return infer(geometry, examples, names, self.constants, **options)

    def base_statistics(self) -> tuple[BaseStatistic, ...]:
        return ("nuisance",) if self.whiten else ()

    def working_bytes(self, task: Task) -> int:
        n, columns = task.points, min(task.points, task.dimensions)
        per_row = 8 * columns + 16 * task.ways + 2 * distance_block_rows(n)
        per_row += 2 * min(task.supports, terms.EXAMPLES_PER_BLOCK)
        systems = 4 * min(task.supports, terms.MOST_IN_REGRESSION) ** 2 + 4 * columns**2
        return super().working_bytes(task) + 4 * (n * per_row + systems)
