"""The default embedding for one's own data: whatever suits the classifier."""

import dataclasses
import functools
import math
from typing import ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array

from hubjax.core.context import BaseStatistic, BaseStatistics, Context, Task
from hubjax.core.methods import Classifier, Embedding
from hubjax.core.records import Embedded
from hubjax.embeddings.cl2 import CL2
from hubjax.embeddings.l2 import L2
from hubjax.math.geometry import matmul, normalize

# Features with at most this many columns are treated as a table of measurements, each column in a
# unit of its own.
MAX_TABLE_COLUMNS = 32

_FREQUENCIES = 256
# A value is an outlier if its distance from the median exceeds this many times the 90th percentile
# of those distances.
_OUTLIER_FACTOR = 10


def robustly_standardised(x: Array, present: Array | None = None) -> Array:
    """Gives each column of (n, D) rows median 0 and deviation 1, not counting its outliers."""
    counted = jnp.ones((len(x), 1), bool) if present is None else present[:, None]
    deviations = x - jnp.nanmedian(jnp.where(counted, x, jnp.nan), axis=0)
    sizes = jnp.abs(deviations)
    limits = _OUTLIER_FACTOR * jnp.nanquantile(
        jnp.where(counted, sizes, jnp.nan), 0.9, 0, method="lower"
    )
    inliers = counted & ((sizes <= limits) | (limits == 0))
    scales = jnp.sqrt(jnp.mean(deviations**2, axis=0, where=inliers))
    return deviations / jnp.where(scales > 0, scales, 1)


@functools.cache
def _frequencies(columns: int) -> np.ndarray:
    """Draws (D, F) Gaussian frequencies in orthogonal blocks, each block with its own width."""
    random = np.random.RandomState(0)  # NumPy keeps this one's numbers the same in every release.
    blocks = math.ceil(_FREQUENCIES / columns)
    frames = np.linalg.qr(random.standard_normal((blocks, columns, columns)))[0]
    lengths = np.sqrt(random.chisquare(columns, (blocks, 1, columns)) / columns)
    widths = 0.1 ** ((np.arange(blocks) + 0.5) / blocks)
    return np.hstack(list(frames * lengths * widths[:, None, None]))


def fourier_features(x: Array) -> Array:
    """Maps (n, D) standardised rows to unit points whose cosine falls with the rows' distance.

    They are random Fourier features (Rahimi and Recht, NeurIPS 2007) of a mixture of Gaussian
    kernels, from wide to narrow. An extreme row lands at right angles to all others.
    """
    phases = matmul(x, jnp.asarray(_frequencies(x.shape[1]), x.dtype))
    return normalize(jnp.hstack([jnp.cos(phases), jnp.sin(phases)]))


class Auto(Embedding, name="auto"):
    """Prepares the points for `anchored`, and gives way to `cl2` or `l2` for other classifiers.

    Embeddings get unit length, about the base mean if there is one. A table's few columns are
    standardised and lifted to the sphere, since their length matters too. Beside class features,
    points only get unit length.
    """

    title: ClassVar[str] = "Auto"
    keeps_axes: ClassVar[bool] = True
    takes_padding: ClassVar[bool] = True

    def __call__(self, x: Array, support_labels: Array, context: Context) -> Embedded:
        if context.class_features is not None:
            return Embedded(normalize(x))
        if x.shape[1] > MAX_TABLE_COLUMNS:
            return Embedded(normalize(x if context.base.mean is None else x - context.base.mean))
        # Classes often differ in the ratios between columns, so each row's direction is added.
        # That takes at least three columns to be of use.
        columns = jnp.hstack([x, normalize(x)]) if x.shape[1] > 2 else x
        return Embedded(fourier_features(robustly_standardised(columns, context.present)))

    def embed_classes(self, x: Array, support_labels: Array, context: Context) -> Array:
        assert context.class_features is not None
        return context.class_features

    def before(self, classifier: Classifier) -> Embedding:
        if classifier.suits_auto:
            return self
        return L2() if classifier.needs_names else CL2()

    def context_after(self, context: Context) -> Context:
        if context.base.mean is None or len(context.base.mean) > MAX_TABLE_COLUMNS:
            return context
        return dataclasses.replace(context, base=BaseStatistics())

    def base_statistics(self) -> tuple[BaseStatistic, ...]:
        return ("mean",)

    def notes(self, task: Task) -> list[str]:
        if task.has_base and task.dimensions <= MAX_TABLE_COLUMNS:
            return [f"{task.dimensions} columns are read as a table, which uses no base features."]
        return []

    def working_bytes(self, task: Task) -> int:
        return super().working_bytes(task) + 24 * _FREQUENCIES * task.points
