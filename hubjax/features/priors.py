"""Reads the class prior that a user gives."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from hubjax.errors import InputError, unknown_name
from hubjax.features.feature_set import FeatureSet


def class_weights(prior: str | Mapping[Any, float], data: FeatureSet) -> np.ndarray:
    """Turns a mapping, or LABEL:WEIGHT,... text, into (C,) shares of `data.classes`."""
    if isinstance(prior, str):
        pairs: Any = [entry.rpartition(":")[::2] for entry in prior.split(",")]
    else:
        pairs = prior.items() if isinstance(prior, Mapping) else [("", prior)]
    labels, weights = [str(label) for label in data.classes.tolist()], {}
    for label, value in pairs:
        try:
            weight = float(value)
        except (TypeError, ValueError):
            weight = math.nan
        if (name := str(label).strip()) in weights or not name or not 0 < weight < math.inf:
            raise InputError(
                "class_prior must give each label one weight above 0, as in cat:3,dog:1; it has "
                f"{name}:{value}."
            )
        if name not in labels:
            raise unknown_name("class_prior label", name, labels)
        weights[name] = weight
    if missing := [label for label in labels if label not in weights]:
        raise InputError(
            f"class_prior has no weight for {', '.join(missing)}. Give every class one."
        )
    return np.array([weights[label] for label in labels]) / sum(weights.values())
