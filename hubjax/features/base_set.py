"""Loads the base features that go with a feature set."""

import dataclasses
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hubjax.core.base import BaseSet
from hubjax.errors import InputError
from hubjax.features.contents import Contents, ReadOptions
from hubjax.features.feature_set import FeatureSet, check_features, check_labels, features_of
from hubjax.features.formats.svmlight import same_indices
from hubjax.features.loading import FeatureSource, is_feature_source, read_contents


def _checked_mean(mean: Any, source: str) -> np.ndarray | None:
    if mean is None:
        return None
    return check_features(np.reshape(mean, (1, -1)), f"The values of the base mean in {source}")[0]


def _classes_of(found: Contents) -> np.ndarray | None:
    if not found.is_labelled:
        return None
    labels = check_labels(found.labels, len(found.features), f"The labels from {found.source}")
    return np.unique(labels, return_inverse=True)[1].astype("<i8")


def _read_base(
    source: Any, data: FeatureSet | None, options: ReadOptions, *, labelled: bool
) -> BaseSet:
    found = read_contents(source, "train", options, labelled=labelled)
    if found.features is None:
        mean = _checked_mean(found.base_mean, found.source)
        return BaseSet(None, mean, found.source, found.origin.files)
    if data is None:
        features = features_of(found)
    else:
        found = same_indices([data.contents, found])[1]
        features = data.align(found)
    return BaseSet(features, None, found.source, found.origin.files, _classes_of(found))


def load_base(
    source: FeatureSource | Contents | ArrayLike | None,
    data: FeatureSet | None = None,
    options: ReadOptions | None = None,
    *,
    own_split: bool = False,
) -> BaseSet:
    """Loads base features.

    Args:
        source: A file, a folder with a train split, or an (N, D) array. Labels are not needed.
        data: The features that they are to go with, if those are at hand.
        options: Settles an ambiguous file.
        own_split: Whether the source is `data`'s own. A mean stored with `data` is used then, and
            when there is no source.
    """
    if source is None:
        base = BaseSet(source=data.source if data else "")
    elif is_feature_source(source):
        base = _read_base(source, data, options or ReadOptions(), labelled=own_split)
    else:
        rows: Any = source  # An array, or a data frame of features alone.
        base = BaseSet(check_features(rows, "The base features"), source="arrays in memory")
    if data is None:
        return base
    if base.mean is None and (own_split or source is None):
        base = dataclasses.replace(base, mean=_checked_mean(data.contents.base_mean, data.source))
    dimensions = data.features.shape[1]
    for part in (base.features, base.mean):
        if part is not None and part.shape[-1] != dimensions:
            raise InputError(
                f"The base features from {base.source} have {part.shape[-1]} dimensions, but the "
                f"features have {dimensions}. Both must come from the same backbone."
            )
    return base
