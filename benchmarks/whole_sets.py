"""The default classifier beside five rivals, on whole data sets with some rows labelled.

A cell is one data set labelled in one way. Its lead is the default's mean accuracy less that of the
cell's best rival, in percentage points.
"""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import joblib
import numpy as np

from benchmarks import data, rivals
from benchmarks.figures import Figures, average, print_table
from benchmarks.tasks import LabelledTask, draw_whole

_CLEAR_LOSS = -1


def measure_cell(tasks: Iterable[LabelledTask], cache: joblib.Memory) -> Figures:
    """Returns each contender's mean accuracy, and the default's lead. `cache` keeps the rivals'."""
    measured = []
    for task in tasks:
        accuracies = {"default": task.accuracy(rivals.default(task))}
        for name, rival in rivals.RIVALS.items():
            accuracies[name] = task.accuracy(cache.cache(rival)(task))
        measured.append(accuracies)
    means = average(measured)
    return {**means, "Lead": means["default"] - max(means[name] for name in rivals.RIVALS)}


def _summary(cells: Sequence[Figures]) -> Figures:
    leads = [cell["Lead"] for cell in cells]
    losses = sum(lead < _CLEAR_LOSS for lead in leads)
    return {**average(cells), "Worst cell": min(leads), f"Below {_CLEAR_LOSS}": losses}


def _compare(
    sets: Mapping[str, data.DataSet], labellings: Sequence[str], count: int, cache: joblib.Memory
) -> None:
    """Prints each set's cells as they end, then a summary of each labelling, and then of all."""
    cells: dict[str, list[Figures]] = {labelling: [] for labelling in labellings}
    for name, (x, y) in sets.items():
        for labelling in labellings:
            cells[labelling].append(measure_cell(draw_whole(x, y, labelling, count), cache))
        print_table(name, {labelling: own[-1] for labelling, own in cells.items()})
    print_table("Mean of the sets", {labelling: _summary(own) for labelling, own in cells.items()})

    leads = np.array([cell["Lead"] for own in cells.values() for cell in own])
    print(
        f"Mean lead: {leads.mean():+.2f}. Worst cell: {leads.min():+.1f}. "
        f"Cells below {_CLEAR_LOSS}: {np.sum(leads < _CLEAR_LOSS)} of {len(leads)}.\n",
        flush=True,
    )


def report_features(
    folders: Sequence[Path], labellings: Sequence[str], count: int, cache: joblib.Memory
) -> None:
    """Prints the comparison on folders of features, over `count` tasks a cell."""
    _compare({folder.name: data.read(folder) for folder in folders}, labellings, count, cache)


def report_tables(labellings: Sequence[str], count: int, cache: joblib.Memory) -> None:
    """Prints the comparison on scikit-learn's tables, over `count` tasks a cell."""
    _compare(data.tables(), labellings, count, cache)
