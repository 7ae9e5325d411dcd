"""Classifies the supports as if they were queries, which is all that can be checked."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeAlias

import numpy as np

from hubjax.features import FeatureSet

_FOLDS = 5
_COMPANY = 896  # More queries than these tell held-out supports little more.


class Answers(NamedTuple):
    """(n_Q, K) probabilities, (n_Q,) positions in the supports' classes, and (n_Q,) novelty."""

    probabilities: np.ndarray
    winners: np.ndarray
    novelty: np.ndarray

    def part(self, rows: np.ndarray | slice) -> "Answers":
        """Those of some rows."""
        return Answers(*(values[rows] for values in self))

    @property
    def confidence(self) -> np.ndarray:
        """(n_Q,) the probability of the likeliest class."""
        return self.probabilities.max(1)


# Classifies its first argument from those supports that the second, a mask, keeps.
Answer: TypeAlias = Callable[[np.ndarray, np.ndarray], Answers]


class HeldOut(NamedTuple):
    """(m,) rows of the supports, their (m,) classes, and their answers from the other supports."""

    rows: np.ndarray
    classes: np.ndarray
    answers: Answers


def spare_supports(support: FeatureSet) -> np.ndarray:
    """Lists, class by class, the supports whose class has another."""
    rows = support.rows_by_class
    return rows[support.class_sizes[support.class_index[rows]] > 1]


def folds(
    support: FeatureSet, queries: np.ndarray, answer: Answer
) -> Iterator[tuple[np.ndarray, Answers, Answers]]:
    """Moves a fifth of the supports at a time among the queries.

    Yields:
        The rows that are held out, their answers, and the queries' answers.
    """
    spare = spare_supports(support)
    for fold in range(min(_FOLDS, len(spare))):
        held, kept = spare[fold::_FOLDS], np.ones(len(support.features), bool)
        kept[held] = False
        found = answer(np.vstack([support.features[held], queries]), kept)
        yield held, found.part(np.s_[: len(held)]), found.part(np.s_[len(held) :])


def at_most(count: int, of: int) -> np.ndarray:
    """Picks up to `count` of so many rows, at random but always the same ones; in order."""
    return np.sort(np.random.RandomState(0).permutation(of)[:count])


def hold_out(support: FeatureSet, queries: np.ndarray, answer: Answer) -> HeldOut:
    """Answers for every support whose class has another, in the company of some of the queries."""
    nothing = Answers(np.zeros((0, len(support.classes))), np.zeros(0, int), np.zeros(0))
    rows, answers = [np.zeros(0, int)], [nothing]
    for held, found, _ in folds(support, queries[at_most(_COMPANY, len(queries))], answer):
        rows.append(held)
        answers.append(found)
    held = np.concatenate(rows)
    joined = Answers(*map(np.concatenate, zip(*answers, strict=True)))
    return HeldOut(held, support.class_index[held], joined)
