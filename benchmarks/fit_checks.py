"""Fits the constants of `predict`'s checks: `python -m benchmarks.fit_checks`.

It runs the default classifier on validation tasks, as they come and after a person has added
examples in each of four ways. It then fits the accuracy estimate and the test for wrong labels.
"""

import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import joblib
import numpy as np
from absl import app, flags

from benchmarks import rivals, validation
from benchmarks.tasks import SHAPES, LabelledTask, draw_whole
from hubjax.cli.runtime import Runtime
from hubjax.features import Contents, Origin
from hubjax.prediction.folds import HeldOut
from hubjax.prediction.workflow import Workflow

_SHARED = flags.DEFINE_string("shared", "../shared", "The reference material.")
_SHAPES = ("long tail", "absent classes", "few queries", "many shots")


class Outcome(NamedTuple):
    """What the checks know of one task, and the truth."""

    group: str
    way: str
    held: HeldOut
    probabilities: np.ndarray
    accuracy: float


def _tasks(features: Path) -> Iterator[tuple[str, LabelledTask]]:
    for x, y in validation.few_shot_sets(features).values():
        for name in _SHAPES:
            yield from (("small", task) for task in SHAPES[name].draw(x, y, 4))
    for x, y in validation.whole_sets(features).values():
        for labelling in ("five shots", "a tenth"):
            yield from (("whole", task) for task in draw_whole(x, y, labelling, 2, validation.SEED))


def _workflow(task: LabelledTask) -> Workflow:
    items = Contents(features=task.query, origin=Origin("the items"))
    return Workflow(rivals.fit_default(task).model_, items)


def _outcome(group: str, way: str, task: LabelledTask, workflow: Workflow) -> Outcome:
    accuracy = task.accuracy(workflow.winners) / 100
    return Outcome(group, way, workflow.held_out, workflow.answers.probabilities, accuracy)


def _outcomes(group: str, task: LabelledTask, random: np.random.Generator) -> Iterator[Outcome]:
    """Yields the task's outcome, and those after adding examples, and after swapping labels."""
    workflow = _workflow(task)
    yield _outcome(group, "nothing added", task, workflow)
    count = min(len(task.labels), len(task.query) // 5)
    added = {
        "random": random.permutation(len(task.query))[:count],
        "errors": random.permutation(np.flatnonzero(workflow.winners != task.truth))[:count],
        "least sure": np.argsort(workflow.answers.probabilities.max(1))[:count],
    }
    for way, rows in added.items():
        after = task.after_labelling(rows)
        yield _outcome(group, way, after, _workflow(after))
