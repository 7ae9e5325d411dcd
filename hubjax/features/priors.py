"""Reads the class prior that a user gives."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from hubjax.errors import InputError, unknown_name
from hubjax.features.feature_set import FeatureSet
from hubjax.tables.names import ClassMatcher


def _entries(prior: Any) -> list[tuple[str, Any]]:
    """Returns each label, as text, with its weight as it was given."""
    if isinstance(prior, Mapping):
        return [(str(label).strip(), weight) for label, weight in prior.items()]
    if isinstance(prior, str):
        parts = (entry.rpartition(":") for entry in prior.split(","))
        return [(label.strip(), weight) for label, _, weight in parts]
    return [("", prior)]


def _as_float(value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError):
        return math.nan


def class_weights(prior: str | Mapping[Any, float], data: FeatureSet) -> np.ndarray:
    """Turns a mapping, or LABEL:WEIGHT,... text, into (C,) shares of `data.classes`."""
    classes = [str(label) for label in data.plain_classes]
    matcher, weights = ClassMatcher(classes), dict[str, float]()
    for typed, value in _entries(prior):
        label, weight = matcher.find(typed), _as_float(value)
        if not typed or label in weights or not 0 < weight < math.inf:
            raise InputError(
                "class_prior must give each label one weight above 0, as in cat:3,dog:1; it has "
                f"{typed}:{value}."
            )
        if label is None:
            raise unknown_name("class_prior label", typed, classes)
        weights[label] = weight
    if missing := [label for label in classes if label not in weights]:
        raise InputError(
            f"class_prior has no weight for {', '.join(missing)}. Give every class one."
        )
    return np.array([weights[label] for label in classes]) / sum(weights.values())
