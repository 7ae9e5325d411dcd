"""Brings arrays into the shapes of features and labels, where that can mean only one thing."""

import numpy as np

from hubjax.errors import InputError


def without_extra_axes(features: np.ndarray) -> np.ndarray:
    """Turns (N, 1, D), (N, D, 1, 1), (1, N, D) and the like into (N, D), and leaves others."""
    if features.ndim <= 2 or features.size == 0:
        return features
    longer = [size for size in features.shape[1:] if size > 1]
    if len(longer) <= 1:
        return features.reshape(len(features), -1)
    return features.reshape(longer) if len(features) == 1 and len(longer) == 2 else features


def one_label_per_row(labels: np.ndarray, rows: int, what: str) -> np.ndarray:
    """Makes labels a vector: drops extra axes, or numbers one-hot rows from 0."""
    if labels.ndim > 1 and labels.size == max(labels.shape) and labels.size in (rows, len(labels)):
        return labels.ravel()
    labels = without_extra_axes(labels)
    if labels.ndim == 1:
        return labels
    problem = f"{what} must be one class per row, but have the shape {labels.shape}"
    if labels.ndim != 2 or not labels.size or not np.can_cast(labels.dtype, float, "same_kind"):
        raise InputError(f"{problem}. Give a vector of labels, or one-hot rows.")
    hot = labels == 1
    bad = np.flatnonzero((hot.sum(1) != 1) | ((labels != 0) & ~hot).any(1))
    if len(bad):
        raise InputError(
            f"{problem}, and row {bad[0]} (counting from 0) is not one-hot. Give each row one "
            "class, for example with labels.argmax(1)."
        )
    return np.asarray(hot.argmax(1))
