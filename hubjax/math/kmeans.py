"""The steps of soft k-means. Assignments are (K, n_Q), with the classes first."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from hubjax.math.geometry import gram_multiplier, subtract_max


class Clusters(NamedTuple):
    """An episode whose prototypes are held as (K, n) weights over its points.

    A round then needs only inner products, and costs n² a class whatever the dimension.

    Attributes:
        labelled: (K, n_S) one-hot supports.
        unassigned: (K, n_Q) zeros.
        times_gram: Multiplies (K, n) weights by the Gram matrix.
    """

    labelled: Array
    unassigned: Array
    times_gram: Callable[[Array], Array]

    @classmethod
    def of(cls, z: Array, support_labels: Array, ways: int) -> "Clusters":
        """Sets up k-means on (n, d) points. Centre them first, or distances lose precision."""
        labelled = jax.nn.one_hot(support_labels, ways, dtype=z.dtype, axis=0)
        unassigned = jnp.zeros((ways, len(z) - len(support_labels)), z.dtype)
        return cls(labelled, unassigned, gram_multiplier(z))

    def means(self, assignment: Array) -> Array:
        """Returns each class's mean over its supports and softly assigned queries, as weights."""
        members = jnp.hstack([self.labelled, assignment])
        return members / jnp.maximum(members.sum(1, keepdims=True), 1)

    def moved(self, prototypes: Array, assignment: Array, rate: float) -> Array:
        """Moves the prototypes a share `rate` of the way to the assignment's means."""
        return prototypes + rate * (self.means(assignment) - prototypes)

    def closeness(self, prototypes: Array) -> Array:
        """Returns (K, n_Q) negative squared distances, shifted so that each query's top is 0."""
        products = self.times_gram(prototypes)
        norms = jnp.sum(products * prototypes, axis=1, keepdims=True)
        return subtract_max(2 * products[:, self.labelled.shape[1] :] - norms, axis=0)
