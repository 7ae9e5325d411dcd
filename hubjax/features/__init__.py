"""Feature sets, and the files that they come from."""

from hubjax.features.base_set import BaseSet, load_base
from hubjax.features.contents import Contents, Origin, ReadOptions
from hubjax.features.feature_set import FeatureSet, check_features, features_of, row_names_of
from hubjax.features.loading import FeatureSource, load_features, read_contents, read_labelled

__all__ = [
    "BaseSet",
    "Contents",
    "FeatureSet",
    "FeatureSource",
    "Origin",
    "ReadOptions",
    "check_features",
    "features_of",
    "load_base",
    "load_features",
    "read_contents",
    "read_labelled",
    "row_names_of",
]
