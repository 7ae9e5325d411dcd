"""Estimates how many queries are labelled right, without their labels.

The queries' mean confidence is corrected by how far it is off for held-out supports. The constants
were fitted on the validation classes of four image sets and one text set.
"""

from typing import NamedTuple

import numpy as np

from hubjax.errors import InputError
from hubjax.prediction.folds import Answers, HeldOut
from hubjax.prediction.task import Predictor

_FEWEST_SUPPORTS = 6
_CONFIDENCE_WORTH = 100  # Calibrated confidence says as much as so many held-out supports.
_SURPRISE = 6  # Unless they contradict it by this many of their variances.
_MODESTY = 0.16  # The log odds by which it falls short of the accuracy.
_TASK_VARIANCE = 0.028  # What remains unknown of a task's accuracy a, in units of a(1 - a).


class AccuracyEstimate(NamedTuple):
    """The share of right labels, and a 90% interval for it; all as fractions."""

    estimate: float
    low: float
    high: float


def _support_weights(found: Answers, held: HeldOut) -> np.ndarray:
    """Weighs the held-out supports so that each class counts as it does among the queries."""
    shares = found.probabilities.mean(0) + 1e-9
    weights = shares[held.classes] / np.bincount(held.classes)[held.classes]
    if len(weights) < _FEWEST_SUPPORTS or weights.sum() < 0.5:
        raise InputError(
            f"Too few supports to estimate the accuracy: it takes {_FEWEST_SUPPORTS} in all, and "
            "two or more of each class that is common among the queries. Label more examples."
        )
    return weights / weights.sum()


def _from_confidence(found: Answers, held: HeldOut, weights: np.ndarray) -> tuple[float, float]:
    """Returns the task's expected accuracy, and that figure's variance."""
    mean, held_mean = found.confidence.mean(), weights @ held.answers.confidence
    gap = weights @ (held.answers.winners == held.classes) - held_mean
    spread = max(mean * (1 - mean), 0.03)
    noise = spread * np.sum(weights**2)
    doubt = max(spread / _CONFIDENCE_WORTH, gap**2 - _SURPRISE * noise)
    corrected = np.clip(mean + gap * doubt / (doubt + noise), 0.01, 0.99)
    expected = corrected / (corrected + (1 - corrected) * np.exp(-_MODESTY))
    variance = _TASK_VARIANCE * expected * (1 - expected) * (1.4 - expected)
    # Queries that are less sure than the supports may be of no class, or from another source.
    return expected, variance + (max(held_mean - mean, 0) / 3) ** 2


def _from_supports(held: HeldOut, weights: np.ndarray) -> tuple[float, float]:
    """The same for a classifier whose probabilities mean little, with Jeffreys' prior."""
    count = 1 / np.sum(weights**2)
    expected = (count * weights @ (held.answers.winners == held.classes) + 0.5) / (count + 1)
    return expected, expected * (1 - expected) * (1 / (count + 1) + _TASK_VARIANCE / 2)


def estimate_accuracy(predictor: Predictor, found: Answers, held: HeldOut) -> AccuracyEstimate:
    """Estimates the accuracy among the queries that belong to a class and were given one."""
    from scipy.special import betaincinv  # Slow to import.

    given = found.winners < len(predictor.support.classes)
    if not (count := int(given.sum())):
        raise InputError("No query fits a class, so there is no accuracy to estimate.")
    weights = _support_weights(found := found.part(given), held)
    if predictor.pipeline.classifier.calibrated:
        mean, variance = _from_confidence(found, held, weights)
    else:
        mean, variance = _from_supports(held, weights)
    # A beta distribution that also has the chance variation of so many queries.
    size = max(1 / (variance / (mean * (1 - mean)) + 1 / count) - 1, 1)
    low, high = count * betaincinv(mean * size, (1 - mean) * size, [0.05, 0.95])
    ends = min(np.floor(low) / count, mean), max(np.ceil(high) / count, mean)
    return AccuracyEstimate(float(mean), *map(float, ends))
