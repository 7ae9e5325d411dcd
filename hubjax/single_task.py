"""Runs a method on one task that the user brings."""

import warnings

import jax
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from hubjax.context import BaseStatistics, Context, Task, base_statistics
from hubjax.errors import InputError
from hubjax.evaluation.devices import memory_limit
from hubjax.evaluation.plan import load_base
from hubjax.evaluation.selection import method_notes, obstacle_for, select_methods
from hubjax.evaluation.settings import Settings
from hubjax.features import FeatureSet, FeatureSource, check_features
from hubjax.methods import Embedding
from hubjax.parameters import parameters_of


@jax.jit
def _embed(embedding: Embedding, x: Array, support_labels: Array, context: Context) -> Array:
    with jax.default_matmul_precision("highest"):
        return embedding(x, support_labels, context).points


def embed(
    support: ArrayLike,
    support_labels: ArrayLike,
    query: ArrayLike,
    *,
    embedding: str | Embedding = "nohub_s",
    base_features: FeatureSource | ArrayLike | None = None,
    seed: int = 0,
) -> np.ndarray:
    """Embeds the points of one task.

    Args:
        support: (n_S, D) labelled features; classes may differ in size.
        support_labels: (n_S,) whole numbers or text.
        query: (n_Q, D) unlabelled features.
        embedding: A name, or a method such as `Embedding.named("nohub", alpha=0.3)`.
        base_features: Features of other classes from the same backbone, as an (N, D) array or
            as anything that `load_features` takes. With none, the task's own statistics serve.
        seed: Seeds a random start.

    Returns:
        (n_S + n_Q, d) points: the supports, then the queries.
    """
    method, *others = select_methods(Embedding, embedding, {})
    if others:
        raise InputError("embed takes one embedding; call it once for each.")
    seed = parameters_of(Settings)["seed"].check(seed, "seed")
    labelled = FeatureSet(support, support_labels, source="the support set")
    queries = check_features(query, "The queries")
    dimensions = labelled.features.shape[1]
    if queries.shape[1] != dimensions:
        raise InputError(
            f"The queries have {queries.shape[1]} dimensions, but the supports have {dimensions}. "
            "Both must come from the same backbone."
        )
    base = load_base(base_features, dimensions)
    task = Task(
        ways=len(labelled.classes),
        supports=len(labelled.labels),
        queries=len(queries),
        dimensions=dimensions,
        base_rows=len(base.labels) if base else 0,
    )
    if reason := obstacle_for(method, task, memory_limit()):
        raise InputError(f"{method.name} cannot run: {reason}")
    for note in method_notes([method], task):
        warnings.warn(note, stacklevel=2)
    context = Context(
        ways=task.ways,
        base=base_statistics(base.features, method.base_statistics()) if base else BaseStatistics(),
        key=jax.random.key(seed),
    )
    x = np.vstack([labelled.features, queries])
    points = np.array(_embed(method, x, labelled.class_index, context))
    if not np.isfinite(points).all():
        raise InputError(f"{method.name} gave NaN or infinite values. Use less extreme settings.")
    return points
