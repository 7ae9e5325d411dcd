"""The labelled rows of a task, with each set of copies counted once."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from hubjax.classifiers.anchored.geometry import Geometry


class Examples(NamedTuple):
    """Where m examples lie among n rows, and what their labels say.

    Attributes:
        rows: (m,) their rows.
        targets: (K, m) their classes' shares: one-hot, unless copies were labelled differently.
            It is zero for padding and for later copies.
        members: (K, n) the same for all rows, and zero for the items.
        votes: (K, n) how often each row was given each label.
    """

    rows: Array
    targets: Array
    members: Array
    votes: Array

    @property
    def shots(self) -> Array:
        """(K, 1) the number of examples of each class."""
        return self.targets.sum(1, keepdims=True)

    @property
    def mean_shots(self) -> Array:
        """The mean of `shots`, where a class without examples counts as having one."""
        return jnp.maximum(self.shots, 1).mean()

    @property
    def relative_shots(self) -> Array:
        """(K, 1) `shots` as multiples of their mean, counted in the same way."""
        return jnp.maximum(self.shots, 1) / self.mean_shots


def place_examples(geometry: Geometry, rows: Array, labels: Array, ways: int) -> Examples:
    """Records that the (m,) `rows` have these `labels`, of which -1 marks padding."""
    n, m = len(geometry.counted), len(rows)
    rows = geometry.originals[rows]
    one_hot = jax.nn.one_hot(labels, ways, dtype=geometry.plain.dtype)
    votes = jax.ops.segment_sum(one_hot, rows, n).T
    members = votes / jnp.maximum(votes.sum(0), 1)
    firsts = jax.ops.segment_min(jnp.where(labels >= 0, jnp.arange(m), m), rows, n)
    targets = members[:, rows] * (firsts[rows] == jnp.arange(m))
    return Examples(rows, targets, members, votes)
