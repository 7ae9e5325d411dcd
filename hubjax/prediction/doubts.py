"""Finds the supports that a person should look at again."""

from typing import NamedTuple

import numpy as np

from hubjax.embeddings.auto import MAX_TABLE_COLUMNS
from hubjax.features import FeatureSet
from hubjax.prediction.folds import Answers, HeldOut
from hubjax.runtime.threads import chunks

# Chosen on validation classes. The more supports are misclassified, the less one error means.
_LEAST_SURPRISE, _SURPRISE_PER_ERROR = 1.55, 3.0
_NEAR = 0.25  # Times the usual distance to a support's second-nearest neighbour.
_MIXED = 0.35  # Two classes that are the same would give each other half of their probability.
_FEWEST_IN_PAIR = 6
_BLOCK_ENTRIES = 2**22


class Doubts(NamedTuple):
    """What looks wrong. Supports are numbered from 0.

    Attributes:
        mislabelled: Supports with the label that suits them better, most doubtful first.
        duplicates: Pairs of supports that are the same or nearly so.
        confused: Pairs of labels whose classes cannot be told apart.
    """

    mislabelled: dict[int, str | int]
    duplicates: list[tuple[int, int]]
    confused: list[tuple[str | int, str | int]]


def _without_class_sizes(held: HeldOut, found: Answers | None) -> np.ndarray:
    """The held-out probabilities, with half of their bias towards common classes taken out."""
    counts = held.answers.probabilities.sum(0) / 5 + 1e-9
    counts += 0 if found is None else found.probabilities.sum(0)
    evened = held.answers.probabilities / np.sqrt(counts)
    return evened / evened.sum(1, keepdims=True)


def _mislabelled(held: HeldOut, chances: np.ndarray) -> list[int]:
    own = chances[np.arange(len(chances)), held.classes]
    surprise, errors = -np.log(own + 1e-30), np.mean(held.answers.winners != held.classes)
    doubtful = surprise > _LEAST_SURPRISE + _SURPRISE_PER_ERROR * errors
    doubtful &= chances.max(1) > 2 * own
    return [i for i in np.argsort(-surprise, kind="stable").tolist() if doubtful[i]]


def _confused(held: HeldOut, chances: np.ndarray) -> list[tuple[int, int]]:
    sizes = np.bincount(held.classes, minlength=chances.shape[1])
    flows = np.zeros((len(sizes), len(sizes)))
    np.add.at(flows, held.classes, chances / sizes[held.classes, None])
    across, within = flows + flows.T, np.add.outer(np.diag(flows), np.diag(flows))
    mixing = across / (across + within + 1e-9)
    judged = (np.minimum.outer(sizes, sizes) > 0) & (np.add.outer(sizes, sizes) >= _FEWEST_IN_PAIR)
    # Two classes that lose their rows to others are not thereby alike.
    pairs = np.argwhere(np.triu(judged & (mixing > _MIXED) & (across > _MIXED), 1)).tolist()
    return sorted(((a, b) for a, b in pairs), key=lambda pair: -mixing[pair])


def _duplicates(features: np.ndarray) -> list[tuple[int, int]]:
    """Pairs each support with the nearest earlier one, if that is far nearer than is usual."""
    if not len(features):
        return []
    _, first, kind = np.unique(features, axis=0, return_index=True, return_inverse=True)
    originals = first[kind.ravel()]
    # In a table's few columns, distinct rows are often close.
    if features.shape[1] > MAX_TABLE_COLUMNS and len(first := np.sort(first)) > 2:
        x = features[first] / np.maximum(np.linalg.norm(features[first], axis=1)[:, None], 1e-30)
        x -= x.mean(0)
        norms, second, nearest, least = np.sum(x * x, 1), [], [], []
        for rows in chunks(np.arange(len(x)), max(_BLOCK_ENTRIES // len(x), 1)):
            squared = norms[rows, None] + norms - 2 * x[rows] @ x.T
            second.append(np.partition(squared, 2)[:, 2].copy())
            squared[np.arange(len(x)) >= rows[:, None]] = np.inf
            nearest.append(squared.argmin(1))
            least.append(squared.min(1))
        near = np.hstack(least) < _NEAR**2 * np.median(np.hstack(second))
        originals[first[near]] = first[np.hstack(nearest)[near]]
    return [(original, row) for row, original in enumerate(originals.tolist()) if original != row]


def find_doubts(support: FeatureSet, held: HeldOut, found: Answers | None) -> Doubts:
    """Judges the supports by their held-out answers. `found` are those of any queries."""
    duplicates, labels = _duplicates(support.features), support.plain_classes
    if not len(held.rows):
        return Doubts({}, duplicates, [])
    chances = _without_class_sizes(held, found)
    return Doubts(
        {int(held.rows[i]): labels[chances[i].argmax()] for i in _mislabelled(held, chances)},
        duplicates,
        [(labels[a], labels[b]) for a, b in _confused(held, chances)],
    )
