"""The labelling workflow as a scikit-learn classifier."""

from hubjax.estimator.classifier import TransductiveClassifier

__all__ = ["TransductiveClassifier"]
