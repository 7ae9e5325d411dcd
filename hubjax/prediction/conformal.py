"""Turns scores into decisions with a chosen error rate, by holding supports out as queries.

This is cross-conformal prediction (Vovk, 2015). Each class is weighted by its estimated share of
the queries (Tibshirani et al., NeurIPS 2019), which is seldom its share of the supports.
"""

import math
from collections.abc import Callable

import numpy as np

from hubjax.errors import InputError
from hubjax.features import FeatureSet
from hubjax.prediction.folds import Answer, Answers, folds, spare_supports


def check_supports(support: FeatureSet, error_rate: float, request: str) -> None:
    """Raises an error if too few supports can be held out to tell so small a rate."""
    needed, spare = max(math.ceil(1 / error_rate - 1e-9) - 1, 2), len(spare_supports(support))
    if spare < needed:
        raise InputError(
            f"Too few supports for {request}: it takes {needed} in classes of two or more, and "
            f"there are {spare}. Label more examples, or allow more errors."
        )


def plausibility(
    support: FeatureSet,
    queries: np.ndarray,
    found: Answers,
    answer: Answer,
    strangeness: Callable[[Answers], np.ndarray],
) -> np.ndarray:
    """Finds the share of held-out supports that are stranger than each query: its p-value.

    Args:
        support: The labelled examples.
        queries: (n_Q, D).
        found: Their answers from all supports.
        answer: The classifier.
        strangeness: Takes from the answers an (n, K) score for each class, or (n, 1) for all.

    Returns:
        (n_Q, K) or (n_Q, 1) p-values. Below r, a true class has one about r of the time.
    """
    spare, labels = spare_supports(support), support.class_index
    counts = found.probabilities.sum(0) + 1
    weights = counts[labels] / support.class_sizes[labels]
    weights /= weights[spare].sum()
    stranger = np.zeros(1)
    for held, of_held, of_queries in folds(support, queries, answer):
        scores = strangeness(of_held)
        own = scores[np.arange(len(held)), labels[held] % scores.shape[1]]
        order = own.argsort()
        from_here_on = np.append(np.cumsum(weights[held][order][::-1])[::-1], 0)
        stranger = stranger + from_here_on[np.searchsorted(own[order], strangeness(of_queries))]
    # Half of a query's own weight, so that the rate is met on average, not as a bound.
    return (len(spare) * stranger + 0.5) / (len(spare) + 1)
