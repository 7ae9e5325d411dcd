"""Whether the estimated accuracy and its 90% interval stay true as a person adds examples.

The true accuracy is that of the labels delivered for the items that the person did not label. With
`unknown`, rejecting an item of a known class is wrong, and rejecting a foreign item is right.
"""

import collections
import dataclasses
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

import hubjax
from benchmarks import data, rivals
from benchmarks.figures import Figures, average, print_table
from benchmarks.tasks import FOREIGN, SHAPES, LabelledTask, draw_whole, with_foreign_classes

_SHAPES = ("long tail", "absent classes", "few queries", "many shots")


class _Case(NamedTuple):
    """A task, and the label for items that fit no class, if any are to be rejected."""

    task: LabelledTask
    unknown: int | None

    @property
    def title(self) -> str:
        if self.unknown is None:
            return "no rejection"
        return "unknown, foreign items" if FOREIGN in self.task.truth else "unknown, none foreign"


def _judge(case: _Case, corrections: Path | None = None) -> Figures:
    """Compares a review's estimate with the truth. It returns nothing if there is no estimate."""
    model = rivals.fit_default(case.task, case.unknown)
    review = model.review(case.task.query, corrections=corrections)
    if review.accuracy is None or isinstance(review.accuracy, str):
        return {}
    answers = zip(review.rows, case.task.truth, strict=True)
    truth = float(np.mean([row.label == label for row, label in answers if not row.confirmed]))
    estimate, low, high = review.accuracy
    return {
        "Holds": 100.0 * (low <= truth <= high),
        "Width": 100 * (high - low),
        "Error": 100 * abs(estimate - truth),
        "Bias": 100 * (estimate - truth),
        "Accuracy": 100 * truth,
    }


def _judge_as_corrections(case: _Case, rows: np.ndarray) -> Figures:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "corrections.csv")
        path.write_text("name,label\n" + "".join(f"{row},{case.task.truth[row]}\n" for row in rows))
        return _judge(case, path)


def _rows_to_label(case: _Case, random: np.random.Generator) -> dict[str, np.ndarray]:
    """Chooses items in each way: as many as there are examples, but at most a fifth of them."""
    task, model = case.task, rivals.fit_default(case.task, case.unknown)
    count = min(len(task.labels), len(task.query) // 5)
    errors = np.flatnonzero(model.predict(task.query) != task.truth)
    return {
        "random": random.permutation(len(task.query))[:count],
        "suggested": model.suggest(task.query, count),
        "errors": random.permutation(errors)[:count],
        "least sure": np.argsort(model.predict_proba(task.query).max(1))[:count],
    }


def _judge_each_way(case: _Case, random: np.random.Generator) -> dict[str, Figures]:
    judged = {"nothing added": _judge(case)}
    for way, rows in _rows_to_label(case, random).items():
        judged[f"{way}, as corrections"] = _judge_as_corrections(case, rows)
        judged[f"{way}, through fit"] = _judge(case._replace(task=case.task.after_labelling(rows)))
    return judged


def _can_be_fitted(case: _Case) -> bool:
    """Tells whether hubjax takes the case. Rejection needs enough examples to set a threshold."""
    try:
        rivals.fit_default(case.task, case.unknown)
    except hubjax.InputError:
        return False
    return True


def _report(title: str, cases: Iterable[_Case]) -> None:
    """Prints a table for each kind of case, with a row for each way of adding examples."""
    random, refused = np.random.default_rng(0), 0
    tables: dict[str, dict[str, list[Figures]]] = collections.defaultdict(dict)
    for case in cases:
        if not _can_be_fitted(case):
            refused += 1
            continue
        for way, figures in _judge_each_way(case, random).items():
            tables[case.title].setdefault(way, []).append(figures)

    for kind, ways in tables.items():
        ways["All"] = [figures for own in ways.values() for figures in own]
        table = {
            way: {**average(own), "Tasks": len(own), "No estimate": own.count({})}
            for way, own in ways.items()
        }
        print_table(f"{title}, {kind}", table)
    if refused:
        print(f"Tasks left out, because `fit` refused them: {refused}.\n", flush=True)


def _small_cases(folders: Sequence[Path], count: int) -> Iterator[_Case]:
    for folder in folders:
        x, y = data.read(folder)
        for name in _SHAPES:
            for task in SHAPES[name].draw(x, y, count):
                yield _Case(task, None)
                yield _Case(task, FOREIGN)
            for task in dataclasses.replace(SHAPES[name], foreign_share=0.25).draw(x, y, count):
                yield _Case(task, FOREIGN)


def _whole_cases(folders: Sequence[Path], labellings: Sequence[str], count: int) -> Iterator[_Case]:
    for folder in folders:
        x, y = data.read(folder)
        random = np.random.default_rng(0)
        for labelling in labellings:
            for task in draw_whole(x, y, labelling, count):
                yield _Case(task, None)
                yield _Case(task, FOREIGN)
                if len(np.unique(y)) > 2:
                    yield _Case(with_foreign_classes(task, random), FOREIGN)


def report_small(folders: Sequence[Path], count: int) -> None:
    """Prints the figures, in per cent, over `count` small tasks of each set and shape."""
    _report("Small tasks", _small_cases(folders, count))


def report_whole(folders: Sequence[Path], labellings: Sequence[str], count: int) -> None:
    """Prints the figures, in per cent, over `count` tasks of each whole set and labelling."""
    _report("Whole sets", _whole_cases(folders, labellings, count))
