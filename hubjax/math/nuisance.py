"""The directions in which base features vary without changing class."""

import numpy as np
import scipy.linalg
import scipy.sparse

from hubjax.runtime.threads import chunks

# These were chosen on validation classes. Without labels the ridge is larger, so that it damps
# less: the directions of total variance also hold the differences between classes.
_RANK, _RIDGE_WITH_LABELS, _RIDGE_WITHOUT = 48, 0.7, 2.0
_ROWS_PER_PASS = 8192


def _scatter(features: np.ndarray, mean: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Computes the (D, D) within-class scatter matrix of the cl2 points, for (N,) classes."""
    sizes = np.bincount(classes)
    scatter, sums = np.zeros((len(mean), len(mean))), np.zeros((len(sizes), len(mean)))
    for rows in chunks(range(len(features)), _ROWS_PER_PASS):
        z = features[rows.start : rows.stop] - mean
        z /= np.maximum(np.linalg.norm(z, axis=1, keepdims=True), 1e-12)
        scatter += z.T @ z
        places = (classes[rows.start : rows.stop], np.arange(len(z)))
        sums += scipy.sparse.csr_array((np.ones(len(z)), places), (len(sizes), len(z))) @ z
    return scatter - sums.T @ (sums / sizes[:, None])


def class_precision(features: np.ndarray, mean: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Inverts BAVARDAGE's Σ_w: the classes' scatter matrices, averaged at equal Frobenius norms."""
    total, norms = np.zeros((len(mean), len(mean))), []
    for rows in np.split(classes.argsort(kind="stable"), np.bincount(classes).cumsum()[:-1]):
        scatter = _scatter(features[rows], mean, np.zeros(len(rows), int))
        if (norm := np.linalg.norm(scatter)) > 1e-9:
            total += scatter / norm
            norms.append(norm)
    within = total * sum(norms) / max(len(norms), 1) ** 2
    return np.linalg.inv(within + 1e-6 * np.eye(len(mean)))


def nuisance_axes(features: np.ndarray, mean: np.ndarray, classes: np.ndarray | None) -> np.ndarray:
    """Finds (D, r) axes N such that z - z N Nᵀ ridge-whitens cl2 points within classes.

    Args:
        features: (N, D) base features.
        mean: (D,) their mean, in float64.
        classes: (N,) numbers from 0. If None, or if most rows are alone in theirs, all rows count
            as one class.
    """
    ridge = _RIDGE_WITH_LABELS
    if classes is None or not 0 < classes.max() < len(classes) // 2:
        classes, ridge = np.zeros(len(features), int), _RIDGE_WITHOUT
    scatter = _scatter(features, mean, classes)
    kept = (max(len(mean) - _RANK - 1, 0), len(mean) - 1)
    variances, axes = scipy.linalg.eigh(scatter, subset_by_index=kept)
    if (total := np.trace(scatter)) < 1e-9 * len(features):
        return np.zeros_like(axes[:, 1:])
    # The ridge is relative to a typical variance. Each direction is scaled down to the smallest of
    # the leading variances, whose own direction therefore needs no axis.
    damped = variances + ridge * np.sum(scatter**2) / total
    return (axes * np.sqrt(1 - np.sqrt(damped[0] / damped)))[:, 1:]
