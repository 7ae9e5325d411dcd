"""BD-CSPN (Liu et al., ECCV 2020), as in the benchmark of Veilleux et al. (NeurIPS 2021)."""

from typing import ClassVar

from jax import Array

from hubjax import laplacian
from hubjax.classifiers.simpleshot import nearest_prototype
from hubjax.core.context import Context, Task, too_few_queries
from hubjax.core.methods import Classifier
from hubjax.core.parameters import parameter
from hubjax.core.records import Classified
from hubjax.math.geometry import class_means


class BDCSPN(Classifier, name="bdcspn"):
    """Gives each query the class of the nearest rectified prototype."""

    title: ClassVar[str] = "BD-CSPN"
    paper: ClassVar[str] = "liu2020prototype"
    revision: ClassVar[int] = 2

    temperature: float = parameter(
        default=0.1, above=0, help="As SimpleShot's; labels do not depend on it."
    )

    def __call__(self, z: Array, support_labels: Array, context: Context) -> Classified:
        supports = len(support_labels)
        prototypes = class_means(z[:supports], support_labels, context.ways)
        if not too_few_queries(len(z) - supports, context.ways):
            shifted = laplacian.shift_queries(z, supports)
            prototypes = laplacian.rectify_prototypes(shifted, prototypes, unit=False)
        return nearest_prototype(z[supports:], prototypes, self.temperature)

    def notes(self, task: Task) -> list[str]:
        if too_few_queries(task.queries, task.ways):
            return ["there are fewer than two queries a class, so it gives SimpleShot's answer."]
        return []
