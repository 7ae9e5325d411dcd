"""Small changes to a task that should hardly change its answers, and very uneven classes.

Each report averages `count` tasks a row. All figures are in per cent.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path

import joblib
import numpy as np
from sklearn.metrics import average_precision_score

from benchmarks import data, rivals
from benchmarks.figures import Figures, average, print_table, print_with_mean
from benchmarks.tasks import LabelledTask, Shape, draw_whole
from benchmarks.whole_sets import measure_cell

_WIDTHS = (32, 33, 100)
_COPIES = (56, 800)
_ROW_COUNTS = (1000, 1024, 2048)  # The first is no round number for a computer, as a control.
_TEN_CLASSES = Shape((5,) * 10, queries=200, zipf=0)


def _five_shot_accuracies(x: np.ndarray, y: np.ndarray, count: int) -> Figures:
    return average(
        {
            "default": task.accuracy(rivals.default(task)),
            "standardised": task.accuracy(rivals.standardised(task)),
        }
        for task in draw_whole(x, y, "five shots", count)
    )


def report_columns(count: int) -> None:
    """Prints the accuracy on tables in mixed units, as columns of noise are added to them."""
    tables, table = data.tables(), {}
    for name in ("wine", "breast cancer"):
        x, y = tables[name]
        noise = np.random.default_rng(0).standard_normal((len(x), max(_WIDTHS)))
        widened = np.hstack([x, noise])
        for width in (x.shape[1], *_WIDTHS):
            table[f"{name}, {width} columns"] = _five_shot_accuracies(widened[:, :width], y, count)
    print_table("Accuracy with columns of noise", table)


def _with_incomes(x: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Adds a column that says nothing about the classes, with values in the tens of thousands."""
    return np.column_stack([x, random.lognormal(np.log(40_000), 0.5, len(x))])


def _large_column(task: LabelledTask, random: np.random.Generator) -> Figures:
    wider = task._replace(
        support=_with_incomes(task.support, random), query=_with_incomes(task.query, random)
    )
    before, after = task.accuracy(rivals.default(task)), task.accuracy(rivals.default(wider))
    return {
        "default without": before,
        "default with": after,
        "Cost": before - after,
        "standardised with": task.accuracy(rivals.standardised(wider)),
    }


def report_large_units(folders: Sequence[Path], count: int) -> None:
    """Prints what one irrelevant column in large units costs, in tables and in embeddings."""
    tasks = {name: draw_whole(x, y, "five shots", count) for name, (x, y) in data.tables().items()}
    for folder in folders:
        tasks[folder.name] = _TEN_CLASSES.draw(*data.read(folder), count)
    table = {}
    for name, own in tasks.items():
        random = np.random.default_rng(0)
        table[name] = average(_large_column(task, random) for task in own)
    print_table("Accuracy and a column in large units", table)


def _copies(task: LabelledTask, random: np.random.Generator) -> Figures:
    model, copied = rivals.fit_default(task), random.integers(len(task.query))
    before = model.predict(task.query)
    figures = {"Accuracy": task.accuracy(before)}
    for copies in _COPIES:
        items = np.vstack([task.query, np.tile(task.query[copied], (copies, 1))])
        after = model.predict(items)[: len(before)]
        figures[f"Accuracy, {copies} copies"] = task.accuracy(after)
        figures[f"Changed by {copies}"] = 100 * np.delete(after != before, copied).mean()
    return figures


def report_copies(folders: Sequence[Path], count: int) -> None:
    """Prints how many of the other labels change when one item among 200 is repeated."""
    table = {}
    for folder in folders:
        random = np.random.default_rng(0)
        tasks = _TEN_CLASSES.draw(*data.read(folder), count)
        table[folder.name] = average(_copies(task, random) for task in tasks)
    print_with_mean("Copies of one item", table)


def _one_more_row(task: LabelledTask) -> Figures:
    model, figures = rivals.fit_default(task), {}
    for rows in _ROW_COUNTS:
        if rows < len(task.query):
            before, after = model.predict(task.query[:rows]), model.predict(task.query[: rows + 1])
            figures[f"Past {rows:,}"] = 100 * np.mean(after[:rows] != before)
    return figures


def report_one_more_row(folders: Sequence[Path], count: int) -> None:
    """Prints how many labels change when one item is added, for the sets that are large enough."""
    table = {}
    for folder in folders:
        tasks = draw_whole(*data.read(folder), "five shots", count)
        table[folder.name] = average(_one_more_row(task) for task in tasks)
    print_with_mean("Labels changed by one more row", table)


def _draw_rare_class(x: np.ndarray, y: np.ndarray, count: int) -> Iterator[LabelledTask]:
    """Yields tasks of one class, labelled 1, against a mixture of all the others, labelled 0."""
    rare_examples, other_examples, rare_items, other_items = 5, 20, 10, 590
    random, sizes = np.random.default_rng(0), np.bincount(y)
    usable = (sizes >= rare_examples + rare_items) & (len(y) - sizes > other_examples)
    for _ in range(count):
        is_rare = y == random.choice(np.flatnonzero(usable))
        rare = random.permutation(np.flatnonzero(is_rare))
        others = random.permutation(np.flatnonzero(~is_rare))
        support = np.append(rare[:rare_examples], others[:other_examples])
        query = np.append(rare[rare_examples:][:rare_items], others[other_examples:][:other_items])
        random.shuffle(query)
        labels = is_rare.astype(int)
        yield LabelledTask(x[support], labels[support], x[query], labels[query])


def _average_precisions(task: LabelledTask) -> Figures:
    figures = {}
    models = {"default": rivals.fit_default(task), "logistic": rivals.fit_logistic(task)}
    for name, model in models.items():
        scores = model.predict_proba(task.query)[:, 1]
        figures[name] = 100 * average_precision_score(task.truth, scores)
    return {**figures, "Lead": figures["default"] - figures["logistic"]}


def report_rare_class(folders: Sequence[Path], count: int) -> None:
    """Prints how well the probabilities rank 10 items of a rare class among 600."""
    table = {}
    for folder in folders:
        tasks = _draw_rare_class(*data.read(folder), count)
        table[folder.name] = average(_average_precisions(task) for task in tasks)
    print_with_mean("Average precision for a rare class", table)


def _draw_95_to_5(
    x: np.ndarray, y: np.ndarray, merged: int, labelling: str, count: int
) -> Iterator[LabelledTask]:
    """Yields tasks with a minority from `merged` classes, and a majority from all the others."""
    minority_rows, majority_rows = 80, 1520
    random = np.random.default_rng(0)
    usable = np.flatnonzero(merged * np.bincount(y) >= minority_rows)
    for seed in range(count):
        is_minority = np.isin(y, random.choice(usable, merged, replace=False))
        minority = random.choice(np.flatnonzero(is_minority), minority_rows, replace=False)
        majority = random.choice(np.flatnonzero(~is_minority), majority_rows, replace=False)
        rows = np.append(minority, majority)
        yield from draw_whole(x[rows], is_minority[rows], labelling, 1, seed)


def report_uneven_text(
    text: Path, labellings: Sequence[str], count: int, cache: joblib.Memory
) -> None:
    """Prints the accuracy on two classes of text in the ratio 95 to 5, beside the rivals'."""
    x, y = data.read_all_splits(text)
    for minority, merged in {"one intent": 1, "four intents": 4}.items():
        table = {}
        for labelling in labellings:
            table[labelling] = measure_cell(_draw_95_to_5(x, y, merged, labelling, count), cache)
        print_table(f"95 to 5, minority of {minority}", table)
