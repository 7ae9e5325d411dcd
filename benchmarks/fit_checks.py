"""Fits the constants of `predict`'s checks: `python -m benchmarks.fit_checks`.

It runs the default classifier on validation tasks, as they come and after a person has added
examples in each of three ways. It then fits the accuracy estimate and the test for wrong labels.
"""

import collections
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from absl import app, flags

from benchmarks import rivals, validation
from benchmarks.figures import Figures, average
from benchmarks.tasks import SHAPES, LabelledTask, draw_whole
from hubjax.cli.runtime import Runtime
from hubjax.features import Contents, Origin
from hubjax.prediction.accuracy import Calibration, estimate_accuracy
from hubjax.prediction.checks import LossLimit, find_mislabelled
from hubjax.prediction.folds import HeldOut
from hubjax.prediction.workflow import Workflow

_SHARED = flags.DEFINE_string("shared", "../shared", "The reference material.")
_SHAPES = ("long tail", "absent classes", "few queries", "many shots")
_LEAST_COVERAGE = 0.88  # Of the 90% interval, for each way of adding examples.
_MOST_FLAGGED = 0.05  # Of the good examples of any one data set.


class Outcome(NamedTuple):
    """What the checks know of one task, and the truth. `swapped` marks labels made wrong."""

    source: str
    way: str
    held: HeldOut
    probabilities: np.ndarray
    accuracy: float
    swapped: np.ndarray


def _tasks(features: Path) -> Iterator[tuple[str, LabelledTask]]:
    """Yields tasks with the name of their source, which says "small" or "whole" first."""
    for name, (x, y) in validation.few_shot_sets(features).items():
        for shape in _SHAPES:
            yield from ((f"small {name}", task) for task in SHAPES[shape].draw(x, y, 4))
    for name, (x, y) in validation.whole_sets(features).items():
        for labelling in ("five shots", "a tenth"):
            for task in draw_whole(x, y, labelling, 2, validation.SEED):
                yield f"whole {name}", task


def _run(source: str, way: str, task: LabelledTask, labels: np.ndarray | None = None) -> Outcome:
    """Runs the default classifier on the task, with other `labels` if there are any."""
    given = task if labels is None else task._replace(labels=labels)
    items = Contents(features=task.query, origin=Origin("the items"))
    workflow = Workflow(rivals.fit_default(given).model_, items)
    accuracy, held = task.accuracy(workflow.winners) / 100, workflow.held_out
    swapped = (given.labels != task.labels)[held.rows]
    return Outcome(source, way, held, workflow.answers.probabilities, accuracy, swapped)


def _outcomes(source: str, task: LabelledTask, random: np.random.Generator) -> Iterator[Outcome]:
    """Yields the task's outcome, and those after adding examples, and after swapping labels."""
    first = _run(source, "nothing added", task)
    yield first
    examples, ways = len(task.labels), task.labels.max() + 1
    added = {
        "random": random.permutation(len(task.query)),
        "errors": random.permutation(np.flatnonzero(first.probabilities.argmax(1) != task.truth)),
        "least sure": np.argsort(first.probabilities.max(1)),
    }
    for way, rows in added.items():
        yield _run(source, way, task.after_labelling(rows[: min(examples, len(task.query) // 5)]))
    swapped = random.permutation(examples) < max(examples // 10, 1)
    labels = (task.labels + swapped * random.integers(1, ways, examples)) % ways
    if len(np.unique(labels)) == ways:
        yield _run(source, "swapped", task, labels)


def _estimates(outcomes: Sequence[Outcome], calibration: Calibration) -> dict[str, Figures]:
    """Returns the mean error and the coverage, for each size of task and way of adding examples."""
    found = collections.defaultdict(list)
    for outcome in outcomes:
        if outcome.way == "swapped":
            continue
        estimate, low, high = estimate_accuracy(
            outcome.held.labels,
            outcome.held.probabilities,
            outcome.probabilities,
            rejected=np.zeros(len(outcome.probabilities), bool),
            reject_rate=0,
            calibrated=True,
            calibration=calibration,
        )
        found[f"{outcome.source.split()[0]}, {outcome.way}"].append(
            {"error": abs(estimate - outcome.accuracy), "holds": low <= outcome.accuracy <= high}
        )
    return {kind: average(own) for kind, own in found.items()}


def fit_calibration(outcomes: Sequence[Outcome]) -> Calibration:
    """Chooses the shift with the least error, and then the least variance that covers enough."""

    def error(shift: float) -> float:
        return average(_estimates(outcomes, Calibration(shift)).values())["error"]

    shift = min((step / 20 for step in range(-10, 11)), key=error)
    for step in range(1, 100):
        calibration = Calibration(shift, step / 200)
        kinds = _estimates(outcomes, calibration).values()
        if min(figures["holds"] for figures in kinds) >= _LEAST_COVERAGE:
            break
    return calibration


def _flagged(outcomes: Sequence[Outcome], limit: LossLimit) -> tuple[float, float]:
    """Returns the share of swapped labels found, and the worst source's share of good ones."""
    of_swapped = []
    of_good: dict[str, list[bool]] = collections.defaultdict(list)
    for outcome in outcomes:
        if outcome.way not in ("nothing added", "swapped"):
            continue
        held, item_counts = outcome.held, outcome.probabilities.sum(0)
        findings = find_mislabelled(held.labels, held.probabilities, item_counts, limit)
        flagged = np.isin(range(len(held.labels)), [finding.rows[0] for finding in findings])
        of_good[outcome.source] += flagged[~outcome.swapped].tolist()
        if outcome.swapped.any():
            of_swapped.append(flagged[outcome.swapped].mean())
    return float(np.mean(of_swapped)), max(float(np.mean(own)) for own in of_good.values())


def fit_loss_limit(outcomes: Sequence[Outcome]) -> LossLimit:
    """Chooses the limit that finds most swapped labels, of those that flag few good ones."""
    grid = itertools.product((0.0, 0.5, 1.0, 1.5, 2.0), (0.25, 0.5, 0.75, 1.0), (0.0, 1.5, 3.0))
    found = {limit: _flagged(outcomes, limit) for limit in itertools.starmap(LossLimit, grid)}
    allowed = [limit for limit, (_, of_good) in found.items() if of_good <= _MOST_FLAGGED]
    return max(allowed, key=lambda limit: found[limit][0])


def main(_: Sequence[str]) -> None:
    """Prints the constants, to be copied into the package, and how they do."""
    Runtime().start()
    random = np.random.default_rng(validation.SEED)
    outcomes: list[Outcome] = []
    for source, task in _tasks(Path(_SHARED.value, "features")):
        outcomes += _outcomes(source, task, random)
    calibration, limit = fit_calibration(outcomes), fit_loss_limit(outcomes)
    print(calibration)
    for kind, figures in _estimates(outcomes, calibration).items():
        print(f"  {kind}: error {figures['error']:.1%}, coverage {figures['holds']:.0%}")
    print("{}\n  finds {:.0%}, flags at most {:.1%}".format(limit, *_flagged(outcomes, limit)))


if __name__ == "__main__":
    app.run(main)
