"""The class prior that a user gives, and whether the episodes bear it out."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from hubjax.core.context import too_few_queries
from hubjax.core.methods import Classifier
from hubjax.episodes import Sampler, prepare_trials
from hubjax.errors import InputError, unknown_name
from hubjax.features import FeatureSet
from hubjax.math.statistics import class_counts

_EPISODES_CHECKED = 100


def class_weights(prior: str | Mapping[Any, float], data: FeatureSet) -> np.ndarray:
    """(C,) shares in the order of `data.classes`, from a mapping or from LABEL:WEIGHT,... text."""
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


def episode_shares(weights: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """The prior among each episode's (E, K) classes."""
    return weights[classes] / weights[classes].sum(1, keepdims=True)


def prior_notes(
    classifiers: Sequence[Classifier], prior: np.ndarray | None, sampler: Sampler, data: FeatureSet
) -> list[str]:
    """Warnings about class shares. The true counts go to the user, never to a method."""
    if prior is not None and not any(classifier.takes_prior for classifier in classifiers):
        return ["class_prior has no effect on this run's classifiers."]
    names = dict.fromkeys(c.name for c in classifiers if c.assumes_balance)
    if not names or too_few_queries(sampler.queries, sampler.ways):
        return []
    trials = prepare_trials(sampler.draw(range(min(sampler.count, _EPISODES_CHECKED))), data)
    shares = episode_shares(np.ones(len(data.classes)) if prior is None else prior, trials.classes)
    counts = class_counts(trials.query_labels, sampler.ways)
    if np.abs(counts - sampler.queries * shares).max() < 0.999:  # Rounding explains less.
        return []
    assumed = "balanced queries" if prior is None else "the shares of class_prior"
    return [
        f"{', '.join(names)}: assumes {assumed}, which these episodes do not have, so expect "
        "lower accuracy."
    ]
