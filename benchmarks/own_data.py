"""The default classifier beside what people would run instead, on small tasks of uneven shapes."""

import collections
from collections.abc import Sequence
from pathlib import Path

import numpy as np

import hubjax
from benchmarks import data, rivals
from benchmarks.figures import Figures, average, print_table
from benchmarks.tasks import SHAPES, LabelledTask


def _laplacianshot(task: LabelledTask) -> np.ndarray:
    model = hubjax.TransductiveClassifier("cl2", "laplacianshot")
    return model.fit(task.support, task.labels).predict(task.query)


_CONTENDERS: dict[str, rivals.Contender] = {
    "default": rivals.default,
    "logistic": rivals.logistic,
    "nearest mean": rivals.nearest_mean,
    "cl2/laplacianshot": _laplacianshot,
}


def _accuracies(task: LabelledTask) -> Figures:
    return {name: task.accuracy(contender(task)) for name, contender in _CONTENDERS.items()}


def _lead(accuracies: Figures) -> float:
    best_rival = max(value for name, value in accuracies.items() if name != "default")
    return accuracies["default"] - best_rival


def report(folders: Sequence[Path], count: int) -> None:
    """Prints each shape's accuracies, averaged over the sets and `count` tasks of each."""
    cells = collections.defaultdict(list)
    for folder in folders:
        x, y = data.read(folder)
        for name, shape in SHAPES.items():
            cells[name].append(average(_accuracies(task) for task in shape.draw(x, y, count)))
    table = {}
    for name, sets in cells.items():
        table[name] = {**average(sets), "Least lead on a set": min(map(_lead, sets))}
    print_table("Accuracy", table)
