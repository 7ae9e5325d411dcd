"""Pads a task to one of a few sizes, since each new size costs a compilation."""

import numpy as np

from hubjax.core.pipeline import Episode

_QUERY_SIZES = (32, 128, 256, 512)
_SMALLEST_STEP, _STEPS_PER_DOUBLING = 32, 8


def _rounded_up(count: int) -> int:
    step = max(2 ** (count.bit_length() - 1) // _STEPS_PER_DOUBLING, _SMALLEST_STEP)
    return -(-count // step) * step


def padded(episode: Episode, most_supports: int) -> Episode:
    """Adds rows of zeros after the supports and after the queries, and marks them as absent."""
    supports = len(episode.support_labels)
    queries = len(episode.points) - supports
    start = most_supports and _rounded_up(most_supports)
    room = next((size for size in _QUERY_SIZES if size >= queries), _rounded_up(queries))
    present = np.zeros(start + room, bool)
    present[:supports] = present[start : start + queries] = True
    points = np.zeros((len(present), episode.points.shape[1]), episode.points.dtype)
    points[present] = episode.points
    labels = np.pad(episode.support_labels, (0, start - supports), constant_values=-1)
    return episode._replace(points=points, support_labels=labels, present=present)
