"""Feature sets, and the files that they come from."""

from hubjax.features.base_set import BaseSet, load_base
from hubjax.features.contents import Contents, ReadOptions
from hubjax.features.feature_set import FeatureSet, check_features, features_of, names_of
from hubjax.features.loading import FeatureSource, load_features, read_contents, read_labelled

__all__ = [
    "BaseSet",
    "Contents",
    "FeatureSet",
    "FeatureSource",
    "ReadOptions",
    "check_features",
    "features_of",
    "load_base",
    "load_features",
    "names_of",
    "read_contents",
    "read_labelled",
]
