"""Loads the base features that go with a feature set."""

import dataclasses
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hubjax.core.base import BaseSet
from hubjax.errors import InputError
from hubjax.features.contents import Contents, ReadOptions
from hubjax.features.feature_set import FeatureSet, check_features, check_labels
from hubjax.features.formats.svmlight import same_indices
from hubjax.features.loading import FeatureSource, is_feature_source, read_contents


def _checked_mean(mean: Any, source: str) -> np.ndarray | None:
    if mean is None:
        return None
    return check_features(np.reshape(mean, (1, -1)), f"The values of the base mean in {source}")[0]


def _classes_of(found: Contents) -> np.ndarray | None:
    if found.labels is None:
        return None
    labels = check_labels(found.labels, len(found.features), f"The labels from {found.source}")
    return np.unique(labels, return_inverse=True)[1].astype("<i8")


def load_base(
    source: FeatureSource | Contents | ArrayLike | None,
    data: FeatureSet,
    options: ReadOptions | None = None,
    *,
    own_split: bool = False,
) -> BaseSet:
    """Loads base features for `data`.

    Args:
        source: A file, a folder with a train split, or an (N, D) array. Labels are not needed.
        data: The features that they are to go with.
        options: Settles an ambiguous file.
        own_split: Whether the source is `data`'s own. A mean stored with `data` is used then, and
            when there is no source.
    """
    own = data.contents
    mean = _checked_mean(own.base_mean, data.source) if own_split or source is None else None
    base = BaseSet(mean=mean, source=data.source)
    given: Any = source
    if is_feature_source(source):
        found = read_contents(given, "train", options or ReadOptions(), labelled=own_split)
        if found.features is None:
            base = BaseSet(None, _checked_mean(found.base_mean, found.source), found.source)
        else:
            found = same_indices([own, found])[1]
            base = BaseSet(data.align(found), mean, found.source, classes=_classes_of(found))
        base = dataclasses.replace(base, files=found.files)
    elif source is not None:  # An array, or a data frame of features alone.
        base = BaseSet(check_features(given, "The base features"), mean, "arrays in memory")
    dimensions = data.features.shape[1]
    for part in (base.features, base.mean):
        if part is not None and part.shape[-1] != dimensions:
            raise InputError(
                f"The base features from {base.source} have {part.shape[-1]} dimensions, but the "
                f"features have {dimensions}. Both must come from the same backbone."
            )
    return base
