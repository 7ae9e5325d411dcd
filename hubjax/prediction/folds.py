"""Cross-validation: classifies the examples as if they were items, to see how well that goes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hubjax.features import FeatureSet
from hubjax.prediction.model import Answers, Model

FOLDS = 5


class Fold(NamedTuple):
    """One run in which some examples are moved among the items.

    Attributes:
        rows: (m,) the examples that were held out.
        held_out: Their answers.
        items: The items' answers in the same run.
    """

    rows: np.ndarray
    held_out: Answers
    items: Answers


class HeldOut(NamedTuple):
    """The examples of all folds together.

    Attributes:
        rows: (m,) their numbers among the examples.
        labels: (m,) the positions of their classes.
        probabilities: (m, K) as found without them.
    """

    rows: np.ndarray
    labels: np.ndarray
    probabilities: np.ndarray


def spare_examples(examples: FeatureSet, kept: np.ndarray | None = None) -> np.ndarray:
    """Lists, class by class, the examples that can be held out because their class has another.

    If there is a mask, only the examples that it keeps count.
    """
    rows = examples.rows_by_class
    if kept is not None:
        rows = rows[kept[rows]]
    labels = examples.class_index[rows]
    return rows[np.bincount(labels)[labels] > 1]


def run_folds(model: Model, items: np.ndarray, independent: np.ndarray) -> list[Fold]:
    """Classifies (n, D) items five times, each time with a fifth of the examples among them.

    Only the examples in the mask `independent` take part.
    """
    examples = model.examples
    spare = spare_examples(examples, independent)
    folds = []
    for fold in range(min(FOLDS, len(spare))):
        rows = spare[fold::FOLDS]
        kept = independent.copy()
        kept[rows] = False
        found = model.classify(np.vstack([examples.features[rows], items]), kept)
        folds.append(Fold(rows, found.part(np.s_[: len(rows)]), found.part(np.s_[len(rows) :])))
    return folds


def join_folds(folds: Sequence[Fold], examples: FeatureSet) -> HeldOut:
    """Gathers the held-out examples of all folds, of which there may be none."""
    rows = np.zeros(0, int)
    probabilities = np.zeros((0, len(examples.classes)))
    if folds:
        rows = np.concatenate([fold.rows for fold in folds])
        probabilities = np.vstack([fold.held_out.probabilities for fold in folds])
    return HeldOut(rows, examples.class_index[rows], probabilities)


def fixed_sample(count: int, of: int) -> np.ndarray:
    """Picks up to `count` of so many rows, at random but always the same ones; in order."""
    return np.sort(np.random.RandomState(0).permutation(of)[:count])
