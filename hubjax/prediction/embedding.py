"""`hubjax.embed`: one task's points, without a classifier."""

import warnings

import numpy as np
from numpy.typing import ArrayLike

from hubjax.core.methods import Embedding
from hubjax.features import Contents, FeatureSet, FeatureSource, Origin, load_base
from hubjax.prediction.model import Model
from hubjax.prediction.settings import ModelSettings
from hubjax.runtime.compiling import Precision


def embed(
    support: ArrayLike,
    support_labels: ArrayLike,
    query: ArrayLike,
    *,
    embedding: str | Embedding = "nohub_s",
    base_features: FeatureSource | ArrayLike | None = None,
    seed: int = 0,
    precision: Precision = "exact",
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
        precision: "fast" lets a GPU or TPU round the operands of products.

    Returns:
        (n_S + n_Q, d) points: the supports, then the queries.
    """
    labelled = FeatureSet(support, support_labels, source="the support set")
    queries = labelled.align(Contents(features=query, origin=Origin("the query set")))
    settings = ModelSettings(
        embedding=embedding, classifier="simpleshot", seed=seed, precision=precision
    )
    model = Model(settings, labelled, load_base(base_features, labelled))
    for note in model.notes_on(queries):
        warnings.warn(note, stacklevel=2)
    return model.embed(queries)
