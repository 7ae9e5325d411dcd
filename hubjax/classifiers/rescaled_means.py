"""Nearest-mean classifiers under the classical hubness reductions."""

from typing import ClassVar, Literal

import jax
import jax.numpy as jnp
from jax import Array

from hubjax.core.context import Context
from hubjax.core.methods import Classifier
from hubjax.core.parameters import parameter
from hubjax.core.records import Classified
from hubjax.math.geometry import class_means, distances, matmul, normalize, subtract_max
from hubjax.math.reductions import REDUCTIONS

_TEMPERATURE_HELP = "Divides the secondary distances in the softmax; labels do not depend on it."


def _nearest(secondary: Array, temperature: float) -> Classified:
    return Classified(jax.nn.softmax(subtract_max(-secondary) / temperature), scores=-secondary)


def _rescaled(name: str, z: Array, support_labels: Array, ways: int, k: int) -> Array:
    """Computes the (n_Q, K) secondary distances from the queries to the class means."""
    support, query = jnp.split(z, [len(support_labels)])
    means, reduction = class_means(support, support_labels, ways), REDUCTIONS[name]
    among_means = jnp.where(jnp.eye(ways, dtype=bool), jnp.inf, distances(means, means))
    to_means = distances(query, means)
    query_scales = reduction.local_scales(to_means, min(k, ways))
    mean_scales = reduction.local_scales(among_means, min(k, ways - 1))
    return reduction.rescale(to_means, query_scales, mean_scales)


class CSLS(Classifier, name="csls"):
    """Picks the class mean that is nearest in angle, with a penalty on those near many queries.

    The score is 2 cos_ij - a_i - b_j, where a_i and b_j are the mean cosines of query i to its k
    nearest means, and of mean j to its k nearest queries (Conneau et al., ICLR 2018).
    """

    title: ClassVar[str] = "CSLS"
    paper: ClassVar[str] = "conneau2018word"

    neighbours: int = parameter(default=10, at_least=1, help="k, if there are as many.")
    temperature: float = parameter(default=0.1, above=0, help=_TEMPERATURE_HELP)

    def __call__(self, z: Array, support_labels: Array, context: Context) -> Classified:
        support, query = jnp.split(z, [len(support_labels)])
        means, csls = class_means(support, support_labels, context.ways), REDUCTIONS["csls"]
        to_means = 1 - matmul(normalize(query), normalize(means).T)
        query_scales = csls.local_scales(to_means, min(self.neighbours, len(means)))
        mean_scales = csls.local_scales(to_means.T, min(self.neighbours, len(query)))
        return _nearest(csls.rescale(to_means, query_scales, mean_scales), self.temperature)


class LocalScaling(Classifier, name="local_scaling"):
    """Picks the nearest class mean, after dividing distances by the local scale at both ends.

    It minimises d_ij² / (r_i r_j), for r the distance to the k-th nearest class mean (Zelnik-Manor
    and Perona, NeurIPS 2004).
    """

    title: ClassVar[str] = "Local scaling"
    paper: ClassVar[str] = "zelnik2004self"

    neighbours: int = parameter(default=5, at_least=1, help="k, if there are as many.")
    radius: Literal["last", "mean"] = parameter(
        default="last", help="r is the last of the k distances, or their mean, as in NICDM."
    )
    temperature: float = parameter(default=0.1, above=0, help=_TEMPERATURE_HELP)

    def __call__(self, z: Array, support_labels: Array, context: Context) -> Classified:
        name = "local_scaling" if self.radius == "last" else "nicdm"
        secondary = _rescaled(name, z, support_labels, context.ways, self.neighbours)
        return _nearest(secondary, self.temperature)


class MutualProximity(Classifier, name="mutual_proximity"):
    """Picks the class mean that is unusually near, as seen from both the query and that mean.

    It maximises Φ((μ_i - d_ij) / s_i) Φ((μ_j - d_ij) / s_j), where μ and s are the mean and the
    deviation of a point's distances to the class means (Schnitzer et al., JMLR 2012).
    """

    title: ClassVar[str] = "Mutual proximity"
    paper: ClassVar[str] = "schnitzer2012local"

    def __call__(self, z: Array, support_labels: Array, context: Context) -> Classified:
        return _nearest(_rescaled("mutual_proximity", z, support_labels, context.ways, 1), 1.0)
