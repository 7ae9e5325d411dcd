"""Findings as Python programs get them: grouped by kind, with the user's own labels."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from hubjax.prediction.checks import Finding
from hubjax.prediction.model import Label


class Doubts(NamedTuple):
    """What looks wrong. Examples are numbered from 0.

    Attributes:
        mislabelled: Examples with the label that suits them better, most doubtful first.
        duplicates: Pairs of examples that are the same or nearly so.
        confused: Pairs of labels whose classes cannot be told apart.
    """

    mislabelled: dict[int, Label]
    duplicates: list[tuple[int, int]]
    confused: list[tuple[Label, Label]]


def as_doubts(findings: Iterable[Finding], classes: Sequence[Label]) -> Doubts:
    """Groups findings by their kind."""
    doubts = Doubts({}, [], [])
    for kind, rows, (first, second) in findings:
        if kind == "mislabelled":
            doubts.mislabelled[rows[0]] = classes[second]
        elif kind == "duplicate":
            doubts.duplicates.append((rows[1], rows[0]))
        else:
            doubts.confused.append((classes[first], classes[second]))
    return doubts
