"""Turns scores into decisions with a chosen error rate.

An item's score is compared with those of held-out examples, whose classes are known. This is
cross-conformal prediction (Vovk, 2015). Each class is weighted by its estimated share of the items
(Tibshirani et al., NeurIPS 2019), which is seldom its share of the examples.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from hubjax.errors import InputError
from hubjax.prediction.folds import Fold
from hubjax.prediction.model import Answers


def check_enough_examples(spare: int, error_rate: float, request: str) -> None:
    """Raises an error if `spare` held-out examples are too few to measure so small a rate."""
    needed = max(math.ceil(1 / error_rate - 1e-9) - 1, 2)
    if spare < needed:
        raise InputError(
            f"Too few examples for {request}: it takes {needed} in classes of two or more, and "
            f"there are {spare}, not counting copies. Label more examples, or allow more errors."
        )


def novelty_scores(answers: Answers) -> np.ndarray:
    """Scores how badly each row fits all classes; (n, 1)."""
    return answers.novelty[:, None]


def class_scores(answers: Answers) -> np.ndarray:
    """Scores how badly each row fits each class; (n, K).

    The score is the log odds of the best other class against this one. Unlike 1 - p, it still tells
    sure answers apart as they near 1.
    """
    logs = np.log(np.maximum(answers.probabilities, 1e-300))
    ranked = np.sort(logs, axis=1)
    best, second = ranked[:, -1:], ranked[:, -2:-1]
    return np.where(logs == best, second, best) - logs


def p_values(
    folds: Sequence[Fold],
    labels: np.ndarray,
    item_counts: np.ndarray,
    score: Callable[[Answers], np.ndarray],
) -> np.ndarray:
    """Finds, for each item, the share of held-out examples that fit their own class worse.

    Args:
        folds: The runs in which examples were held out among all the items.
        labels: (n_S,) the positions of the examples' classes.
        item_counts: (K,) the expected number of items in each class.
        score: `novelty_scores` or `class_scores`.

    Returns:
        (n, 1) or (n, K) p-values. That of a true class is below r about r of the time.
    """
    held_out = np.concatenate([fold.rows for fold in folds])
    weights = (item_counts + 1)[labels] / np.bincount(labels)[labels]
    weights /= weights[held_out].sum()

    share_worse = np.zeros(1)
    for fold in folds:
        scores = score(fold.held_out)
        own_column = labels[fold.rows] if scores.shape[1] > 1 else 0
        own = scores[np.arange(len(scores)), own_column]
        order = own.argsort()
        weight_from_here_on = np.append(np.cumsum(weights[fold.rows][order][::-1])[::-1], 0)
        ranks = np.searchsorted(own[order], score(fold.items))
        share_worse = share_worse + weight_from_here_on[ranks]
    # An item counts half for itself, so that the rate is met on average, not as a bound.
    return (len(held_out) * share_worse + 0.5) / (len(held_out) + 1)
