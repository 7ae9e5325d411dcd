"""Feature sets, and the files that they come from."""

from hubjax.features.feature_set import FeatureSet, check_features
from hubjax.features.loading import FeatureSource, find_split, load_features

__all__ = ["FeatureSet", "FeatureSource", "check_features", "find_split", "load_features"]
