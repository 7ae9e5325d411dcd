"""Finds the examples that are nearly copies of others, such as two crops of one photo.

A held-out example whose near-copy stays behind is far easier than any item. Checks that rest on
such examples would promise too much, so only one of them takes part.
"""

from collections.abc import Iterator

import numpy as np

from hubjax.runtime.threads import chunks

# A near-copy is closer than this many times the usual distance to a neighbour.
NEAR = 0.25
_ITEMS_MEASURED = 256
_BLOCK_ENTRIES = 2**22


def distance_blocks(a: np.ndarray, b: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yields some row numbers of (n, d) `a` at a time, with their squared distances to `b`."""
    centre = b.mean(0)  # A large common offset would cancel in float32.
    a, b = a - centre, b - centre
    a_norms, b_norms = np.einsum("ij,ij->i", a, a), np.einsum("ij,ij->i", b, b)
    for rows in chunks(np.arange(len(a)), max(_BLOCK_ENTRIES // len(b), 1)):
        yield rows, a_norms[rows, None] + b_norms - 2 * a[rows] @ b.T


def independent_examples(points: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Masks the examples that are no near-copy of an earlier one with the same label.

    The usual distance is that from an item to its nearest example, or from an example to the
    nearest of another class if that is less. Neither shrinks when examples are copied.

    Args:
        points: (n, d) the examples, and then any items.
        labels: (m,) the examples' classes.
    """
    examples, items = np.split(points, [len(labels)])
    if len(np.unique(labels)) < 2:
        return np.ones(len(labels), bool)
    to_earlier, to_other_class = np.zeros(len(labels)), np.zeros(len(labels))
    for rows, squared in distance_blocks(examples, examples):
        is_mate = labels[rows, None] == labels
        is_earlier = np.arange(len(labels)) < rows[:, None]
        to_earlier[rows] = np.where(is_mate & is_earlier, squared, np.inf).min(1)
        to_other_class[rows] = np.where(is_mate, np.inf, squared).min(1)

    usual = np.median(to_other_class)
    if len(items):
        sample = items[:: max(len(items) // _ITEMS_MEASURED, 1)]
        to_example = [squared.min(1) for _, squared in distance_blocks(sample, examples)]
        usual = min(usual, np.median(np.hstack(to_example)))
    return to_earlier >= NEAR**2 * usual
