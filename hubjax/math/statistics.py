"""Scores of episodes, and their means, confidence intervals and significance tests."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit

SIGNIFICANCE = 0.05


class Estimate(NamedTuple):
    """A mean over episodes.

    Attributes:
        mean: None if no episode has a value.
        ci95: Half the width of the 95% interval; None for fewer than two values.
        undefined: How many episodes had no value and were left out.
    """

    mean: float | None
    ci95: float | None
    undefined: int


class Detection(NamedTuple):
    """How well a score finds the outliers of each episode; (E,) values in [0, 1].

    Attributes:
        auroc: The chance that an outlier scores above an inlier, a tie counting half.
        aupr: The trapezoid area under precision against recall, from precision 1 at recall 0.
        precision_at_90_recall: At the highest threshold that finds 90% of the outliers.
    """

    auroc: np.ndarray
    aupr: np.ndarray
    precision_at_90_recall: np.ndarray


def interval_factor(count: int) -> float:
    """Returns the factor from `np.std` of `count` values to half the 95% interval of their mean.

    It is t / √(count - 1), where t is the 97.5% point of Student's distribution with count - 1
    degrees of freedom. For many values that nears the papers' 1.96 / √count.
    """
    return float(stdtrit(count - 1, 0.975) / np.sqrt(count - 1))


def estimate(values: np.ndarray) -> Estimate:
    """Averages (E,) values, with Student's 95% interval. NaN is left out."""
    defined = values[~np.isnan(values)].astype(np.float64)
    count = len(defined)
    return Estimate(
        mean=float(defined.mean()) if count else None,
        ci95=float(defined.std()) * interval_factor(count) if count > 1 else None,
        undefined=len(values) - count,
    )


def class_counts(labels: np.ndarray, ways: int) -> np.ndarray:
    """Counts each class in each row of (E, m) labels, ignoring -1; (E, ways)."""
    cells = (labels + ways * np.arange(len(labels))[:, None])[labels >= 0]
    return np.bincount(cells, minlength=len(labels) * ways).reshape(-1, ways)


def per_class_accuracy(hits: np.ndarray, queries: np.ndarray) -> np.ndarray:
    """Averages the accuracies of the classes that have a query, from (E, K) counts; (E,)."""
    return np.sum(hits / np.maximum(queries, 1), axis=1) / np.count_nonzero(queries, axis=1)


def detection(scores: np.ndarray, is_outlier: np.ndarray) -> Detection:
    """Rates (E, m) scores that should be higher for outliers. Each row must have both kinds."""
    order = np.argsort(-scores, axis=1)
    scores, is_outlier = (np.take_along_axis(x, order, 1) for x in (scores, is_outlier))
    # No threshold separates equal scores, so the counts change only at the last of a run of them.
    is_last = np.pad(scores[:, :-1] != scores[:, 1:], ((0, 0), (0, 1)), constant_values=True)
    true, false = (
        np.maximum.accumulate(np.pad(kind.cumsum(1) * is_last, ((0, 0), (1, 0))), axis=1)
        for kind in (is_outlier, ~is_outlier)
    )
    recall = true / true[:, -1:]
    precision = np.divide(true, true + false, out=np.ones(true.shape), where=true + false > 0)
    enough = np.argmax(10 * true >= 9 * true[:, -1:], axis=1)
    return Detection(
        auroc=np.asarray(np.trapezoid(recall, false / false[:, -1:])),
        aupr=np.asarray(np.trapezoid(precision, recall)),
        precision_at_90_recall=precision[np.arange(len(scores)), enough],
    )


def p_value(differences: Sequence[np.ndarray]) -> float:
    """Tests, one-sidedly, whether paired differences are positive on average.

    Each array is one data set's, with at least two episodes. Sets count equally, and are combined
    as in Welch's test; for one set this is the paired t-test.
    """
    total, counts = sum(d.mean() for d in differences), np.array(list(map(len, differences)))
    variances = np.array([d.var(ddof=1) for d in differences]) / counts
    if not variances.any():
        return float(total <= 0)
    freedom = variances.sum() ** 2 / np.sum(variances**2 / (counts - 1))
    return float(stdtr(freedom, -total / np.sqrt(variances.sum())))


def holm(p_values: np.ndarray) -> np.ndarray:
    """Adjusts p-values for their number, by Holm's step-down method."""
    order = np.argsort(p_values)
    stepped = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(stepped, 1)[order.argsort()]


def beats(a: np.ndarray, b: np.ndarray) -> bool:
    """Tells whether (E,) values a exceed b in a one-sided paired t-test at 5%."""
    return len(a) > 1 and bool((a - b).mean() > 0) and p_value([a - b]) < SIGNIFICANCE


def ranking_scores(accuracies: np.ndarray) -> np.ndarray:
    """Computes the noHub paper's Table 2 score from (embeddings, classifiers, E) accuracies.

    An embedding's score is the number of others that it beats, averaged over the classifiers.
    """
    wins = [[list(map(beats, own, rival)) for rival in accuracies] for own in accuracies]
    return np.sum(wins, axis=1).mean(1)
