"""All that is known of a task's answers: each row's, how far to trust them, and what to check."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from hubjax.errors import InputError
from hubjax.features import row_names_of
from hubjax.files.spreadsheets import Cell
from hubjax.prediction.accuracy import AccuracyEstimate, estimate_accuracy
from hubjax.prediction.corrected import CorrectedTask, Label
from hubjax.prediction.doubts import Doubts, find_doubts
from hubjax.prediction.folds import Answers, hold_out
from hubjax.prediction.page import Pictures, render_page
from hubjax.prediction.suggestions import suggest
from hubjax.prediction.task import Predictor


class Row(NamedTuple):
    """One query's answer. What is not known is None.

    Attributes:
        name: The query's.
        label: Predicted, or else `confirmed` by the user.
        probabilities: (K,).
        confidence: The largest of them.
        runner_up: The likeliest class other than the label.
        novelty: Higher for a row that fits no class.
    """

    name: str | int
    label: Label | None = None
    probabilities: np.ndarray | None = None
    confidence: float | None = None
    runner_up: Label | None = None
    novelty: float | None = None
    confirmed: bool = False


def _rounded(value: float | None) -> float | None:
    return None if value is None else float(f"{value:.7g}")


@dataclasses.dataclass(frozen=True)
class Review:
    """A labelled task.

    Attributes:
        task: The supports and queries, with the corrections.
        rows: An answer for each query.
        unknown: The label of the rows that fit no class, if any.
        accuracy: That of the predicted labels; or why it cannot be told; or None if not asked.
        doubts: About the supports.
        suggested: The rows to label next, most useful first.
    """

    task: CorrectedTask = dataclasses.field(repr=False)
    rows: list[Row] = dataclasses.field(repr=False)
    unknown: Label | None
    accuracy: AccuracyEstimate | str | None
    doubts: Doubts
    suggested: list[int]

    @property
    def classes(self) -> list[Label]:
        """The supports' labels, sorted."""
        return self.task.support.plain_classes if self.task.support else []

    def table(self) -> Iterator[list[Cell]]:
        """Yields the titles and then the rows of what `hubjax predict` writes."""
        ranks = {row: rank for rank, row in enumerate(self.suggested, 1)}
        later = ["predicted", "confidence", "runner_up", "novelty", "confirmed"]
        later += ["suggested"] * bool(ranks)
        yield ["name", "label", *(f"p({label})" for label in self.classes), *later]
        nothing = [None] * len(self.classes)
        for position, row in enumerate(self.rows):
            yield [
                row.name,
                row.label,
                *(nothing if row.probabilities is None else map(_rounded, row.probabilities)),
                row.label,
                _rounded(row.confidence),
                row.runner_up,
                _rounded(row.novelty),
                "yes" if row.confirmed else None,
                *[ranks.get(position)] * bool(ranks),
            ]

    def describe_accuracy(self) -> str | None:
        """Says how many of the predicted labels are right, or why that cannot be told."""
        if not isinstance(found := self.accuracy, AccuracyEstimate):
            return found
        return (
            f"Estimated accuracy: {found.estimate:.0%} (90% interval: {found.low:.0%} to "
            f"{found.high:.0%}), among the rows that belong to one of the classes."
        )

    def describe_confusions(self) -> list[str]:
        """Names the classes that cannot be told apart."""
        pairs = self.doubts.confused
        return [f"The classes {a!r} and {b!r} can hardly be told apart." for a, b in pairs]

    def doubtful_supports(self) -> Iterator[tuple[int, str | int, str]]:
        """Yields the row of each doubtful support, its name, and what is doubtful about it."""
        if not (support := self.task.support):
            return
        names, classes = row_names_of(support.contents), self.classes
        labels = [classes[c] for c in support.class_index]
        for row, likelier in self.doubts.mislabelled.items():
            yield row, names[row], f"may be mislabelled: {labels[row]!r} looks like {likelier!r}"
        for first, row in self.doubts.duplicates:
            clash = f", which is labelled {labels[first]!r}" * (labels[first] != labels[row])
            yield row, names[row], f"looks like a duplicate of {names[first]}{clash}"

    def page(self, thumbnails: Pictures | None = None, of_supports: Pictures | None = None) -> str:
        """Returns the HTML page on which labels are checked, with any WebP pictures, by name."""
        return render_page(self, thumbnails or {}, of_supports or {})


def _predicted(found: Answers, labels: Sequence[Label], names: Sequence[Label]) -> Iterator[Row]:
    rivals = np.arange(found.probabilities.shape[1]) != found.winners[:, None]
    second = np.where(rivals, found.probabilities, -1).argmax(1)
    for i, (name, confidence) in enumerate(zip(names, found.confidence.tolist(), strict=True)):
        winner, runner_up, novelty = labels[found.winners[i]], labels[second[i]], found.novelty[i]
        yield Row(name, winner, found.probabilities[i], confidence, runner_up, float(novelty))


def _unpredicted(task: CorrectedTask, unknown: Label | None) -> list[Row]:
    """Rows with only what the user said of them."""
    classes = task.support.plain_classes if task.support else []
    rows, places = list(map(Row, task.names)), {str(label): c for c, label in enumerate(classes)}
    for row, text in task.given.items():
        rows[row] = Row(task.names[row], unknown, confirmed=True)
        if (place := places.get(text)) is not None:
            certain = (np.arange(len(classes)) == place).astype(float)
            rows[row] = Row(task.names[row], classes[place], certain, 1.0, confirmed=True)
    return rows


def review(
    task: CorrectedTask,
    predictor: Predictor | None,
    unknown: Label | None = None,
    *,
    suggestions: int = 0,
    check: bool = True,
) -> Review:
    """Labels the queries that the user has not. Without a `predictor`, it only suggests."""
    rows = _unpredicted(task, unknown)
    asked = np.array([row for row in range(len(rows)) if row not in task.given], int)
    queries, found = task.queries[asked], None
    accuracy: AccuracyEstimate | str | None = None
    if predictor and len(asked):
        found = predictor.label(queries)
        labels = [*predictor.support.plain_classes, *([] if unknown is None else [unknown])]
        answers = _predicted(found, labels, [task.names[row] for row in asked])
        for position, row in zip(asked, answers, strict=True):
            rows[position] = row
    doubts = Doubts({}, [], [])
    if predictor and check:
        held = hold_out(predictor.support, queries, predictor.classify)
        doubts = find_doubts(predictor.support, held, found)
        try:
            accuracy = found and estimate_accuracy(predictor, found, held)
        except InputError as error:
            accuracy = str(error)
    known = task.support.features if task.support else queries[:0]
    picked = suggest(known, queries, min(suggestions, len(asked)))
    return Review(task, rows, unknown, accuracy, doubts, asked[picked].tolist())
