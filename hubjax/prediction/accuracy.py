"""Estimates how many items are labelled right, without their labels.

The items' mean confidence is corrected by how far it is off for held-out examples. The constants
were fitted on the validation classes of four image sets and one text set.
"""

from typing import NamedTuple

import numpy as np

from hubjax.errors import InputError

_FEWEST_EXAMPLES = 6
# A calibrated classifier's confidence is trusted as much as so many held-out examples,
_PRIOR_SAMPLE_SIZE = 100
# unless their squared disagreement with it is more than so many times their sampling variance.
_OUTLIER_THRESHOLD = 6
# The log odds by which confidence falls short of accuracy.
_UNDERCONFIDENCE = 0.16
# What remains unknown of a task's accuracy a, in units of a(1 - a).
_TASK_VARIANCE = 0.028


class AccuracyEstimate(NamedTuple):
    """The share of right labels, and a 90% interval for it; all as fractions."""

    estimate: float
    low: float
    high: float


def _example_weights(labels: np.ndarray, item_probabilities: np.ndarray) -> np.ndarray:
    """Weighs the held-out examples so that each class counts as it does among the items."""
    shares = item_probabilities.mean(0) + 1e-9
    weights = shares[labels] / np.bincount(labels)[labels]
    if len(weights) < _FEWEST_EXAMPLES or weights.sum() < 0.5:
        raise InputError(
            f"Too few examples to estimate the accuracy: it takes {_FEWEST_EXAMPLES} in all, and "
            "two or more of each class that is common among the items. Label more examples."
        )
    return weights / weights.sum()


def _from_confidence(
    item_confidence: float, held_confidence: float, held_accuracy: float, sample_size: float
) -> tuple[float, float]:
    """Returns the expected accuracy and its variance, for a calibrated classifier."""
    gap = held_accuracy - held_confidence
    spread = max(item_confidence * (1 - item_confidence), 0.03)
    sampling_variance = spread / sample_size
    prior_variance = max(
        spread / _PRIOR_SAMPLE_SIZE, gap**2 - _OUTLIER_THRESHOLD * sampling_variance
    )
    shrunken_gap = gap * prior_variance / (prior_variance + sampling_variance)
    corrected = np.clip(item_confidence + shrunken_gap, 0.01, 0.99)
    expected = corrected / (corrected + (1 - corrected) * np.exp(-_UNDERCONFIDENCE))
    variance = _TASK_VARIANCE * expected * (1 - expected) * (1.4 - expected)
    # Items that are less sure than the examples may be of no class, or from another source.
    return expected, variance + (max(held_confidence - item_confidence, 0) / 3) ** 2


def _from_examples(held_accuracy: float, sample_size: float) -> tuple[float, float]:
    """Returns the same from the held-out examples alone, under Jeffreys' prior."""
    expected = (sample_size * held_accuracy + 0.5) / (sample_size + 1)
    return expected, expected * (1 - expected) * (1 / (sample_size + 1) + _TASK_VARIANCE / 2)


def estimate_accuracy(
    labels: np.ndarray,
    probabilities: np.ndarray,
    item_probabilities: np.ndarray,
    *,
    calibrated: bool,
) -> AccuracyEstimate:
    """Estimates the accuracy among the items that belong to one of the classes.

    Args:
        labels: (m,) the classes of held-out examples, in [0, K).
        probabilities: (m, K) theirs, as found without them.
        item_probabilities: (n, K) those of the items that were given a class.
        calibrated: Whether the probabilities can be taken for chances of being right.
    """
    from scipy.special import betaincinv  # Slow to import.

    count = len(item_probabilities)
    if not count:
        raise InputError("No item fits a class, so there is no accuracy to estimate.")
    weights = _example_weights(labels, item_probabilities)
    sample_size = 1 / np.sum(weights**2)
    held_accuracy = weights @ (probabilities.argmax(1) == labels)
    if calibrated:
        confidences = item_probabilities.max(1).mean(), weights @ probabilities.max(1)
        mean, variance = _from_confidence(*confidences, held_accuracy, sample_size)
    else:
        mean, variance = _from_examples(held_accuracy, sample_size)

    # The interval is that of a beta distribution which also has the chance variation of n items.
    size = max(1 / (variance / (mean * (1 - mean)) + 1 / count) - 1, 1)
    low, high = count * betaincinv(mean * size, (1 - mean) * size, [0.05, 0.95])
    low, high = min(np.floor(low) / count, mean), max(np.ceil(high) / count, mean)
    return AccuracyEstimate(float(mean), float(low), float(high))
