"""Means, confidence intervals and significance tests over episodes."""

from typing import NamedTuple

import numpy as np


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


def estimate(values: np.ndarray) -> Estimate:
    """The mean of (E,) values ± 1.96 σ / √E, σ with divisor E as in the papers. NaN is left out."""
    defined = values[~np.isnan(values)].astype(np.float64)
    count = len(defined)
    return Estimate(
        mean=float(defined.mean()) if count else None,
        ci95=float(1.96 * defined.std() / np.sqrt(count)) if count > 1 else None,
        undefined=len(values) - count,
    )


def class_counts(labels: np.ndarray, ways: int) -> np.ndarray:
    """How often each class occurs in each line of (E, m) labels, as (E, ways)."""
    cells = (labels + ways * np.arange(len(labels))[:, None]).ravel()
    return np.bincount(cells, minlength=len(labels) * ways).reshape(-1, ways)


def per_class_accuracy(hits: np.ndarray, queries: np.ndarray) -> np.ndarray:
    """Averages the accuracies of the classes that have a query, from (E, K) counts; (E,)."""
    return np.sum(hits / np.maximum(queries, 1), axis=1) / np.count_nonzero(queries, axis=1)


def beats(a: np.ndarray, b: np.ndarray) -> bool:
    """Whether (E,) values a exceed b in a one-sided paired t-test at 5%."""
    differences, count = a - b, len(a)
    if count < 2 or differences.mean() <= 0:
        return False
    from scipy.special import stdtrit  # Slow to import, and a lone embedding never gets here.

    standard_error = differences.std(ddof=1) / np.sqrt(count)
    return bool(differences.mean() > stdtrit(count - 1, 0.95) * standard_error)


def ranking_scores(accuracies: np.ndarray) -> np.ndarray:
    """The score of the noHub paper's Table 2, from (embeddings, classifiers, E) accuracies.

    An embedding's score is the number of others that it beats, averaged over the classifiers.
    """
    wins = [[list(map(beats, own, rival)) for rival in accuracies] for own in accuracies]
    return np.sum(wins, axis=1).mean(1)
