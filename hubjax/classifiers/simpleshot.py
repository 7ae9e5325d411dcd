"""SimpleShot (Wang et al., 2019)."""

from typing import ClassVar

import jax
from jax import Array

from hubjax.core.context import Context
from hubjax.core.methods import Classifier
from hubjax.core.parameters import parameter
from hubjax.core.records import Classified
from hubjax.math.geometry import class_means, squared_distances, subtract_max


def nearest_prototype(query: Array, prototypes: Array, temperature: float) -> Classified:
    """Classifies (n_Q, d) queries by softmax(-distance² / temperature) to (K, d) prototypes."""
    scores = -squared_distances(query, prototypes)
    return Classified(jax.nn.softmax(subtract_max(scores) / temperature), scores=scores)


class SimpleShot(Classifier, name="simpleshot"):
    """Gives each query the class of the nearest support mean."""

    title: ClassVar[str] = "SimpleShot"
    paper: ClassVar[str] = "wang2019simpleshot"

    temperature: float = parameter(
        default=0.1,
        above=0,
        help="Probabilities are softmax(-distance² / temperature); labels do not depend on it.",
    )

    def __call__(self, z: Array, support_labels: Array, context: Context) -> Classified:
        supports = len(support_labels)
        prototypes = class_means(z[:supports], support_labels, context.ways)
        return nearest_prototype(z[supports:], prototypes, self.temperature)
