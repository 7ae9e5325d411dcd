"""SimpleShot (Wang et al., 2019)."""

import jax
from jax import Array

from hubjax.context import Context
from hubjax.geometry import below_peak, class_means, squared_distances
from hubjax.methods import Classifier
from hubjax.parameters import parameter
from hubjax.records import Classified


class SimpleShot(Classifier, name="simpleshot"):
    """Gives each query the class of the nearest support mean."""

    temperature: float = parameter(
        default=0.1,
        above=0,
        help="Probabilities are softmax(-distance² / temperature); labels do not depend on it.",
    )

    def __call__(self, z: Array, support_labels: Array, context: Context) -> Classified:
        supports = len(support_labels)
        prototypes = class_means(z[:supports], support_labels, context.ways)
        scores = -squared_distances(z[supports:], prototypes)
        return Classified(jax.nn.softmax(below_peak(scores) / self.temperature), scores=scores)
