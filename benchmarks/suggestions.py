"""What labelling the suggested items gains, beside other ways of choosing what to label.

Each report averages `count` tasks a row. All figures are in per cent.
"""

from collections.abc import Callable, Sequence
from pathlib import Path

import joblib
import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import Normalizer

from benchmarks import data, rivals
from benchmarks.figures import Figures, average, print_table, print_with_mean
from benchmarks.tasks import FOUR_SHOTS, SHAPES, LabelledTask, draw_many_classes, draw_whole

_ROUNDS = 3
_TEXT_PICKS = 100
_SHARE_PICKED = 0.025  # Of a set's items, in a round. It is about what the text's rounds pick.


def _smallest_margins(probabilities: np.ndarray, picks: int) -> np.ndarray:
    """Returns the rows whose two largest probabilities are closest."""
    ranked = np.sort(probabilities, axis=1)
    return np.argsort(ranked[:, -1] - ranked[:, -2])[:picks]


def _suggested(task: LabelledTask, picks: int) -> np.ndarray:
    return rivals.fit_default(task).suggest(task.query, picks)


def _default_margins(task: LabelledTask, picks: int) -> np.ndarray:
    return _smallest_margins(rivals.fit_default(task).predict_proba(task.query), picks)


def _at_random(task: LabelledTask, picks: int) -> np.ndarray:
    return np.random.default_rng(0).permutation(len(task.query))[:picks]


def _fit_logistic(task: LabelledTask) -> Pipeline:
    model = make_pipeline(Normalizer(), LogisticRegression(C=100, max_iter=500))
    return model.fit(task.support, task.labels)


def _logistic_margins(task: LabelledTask, picks: int) -> np.ndarray:
    return _smallest_margins(_fit_logistic(task).predict_proba(task.query), picks)


def _after_rounds(
    task: LabelledTask, choose: Callable[[LabelledTask, int], np.ndarray], picks: int
) -> LabelledTask:
    for _ in range(_ROUNDS):
        task = task.after_labelling(choose(task, picks))
    return task


def _logistic_after_rounds(task: LabelledTask, picks: int) -> float:
    last = _after_rounds(task, _logistic_margins, picks)
    return last.accuracy(_fit_logistic(last).predict(last.query))


def _compare_rounds(task: LabelledTask, picks: int, cache: joblib.Memory) -> Figures:
    """Returns the accuracy on the items that each way of choosing leaves unlabelled.

    All ways label equally many items, so the best one leaves the fewest wrong labels.
    """
    figures = {"At the start": task.accuracy(rivals.default(task))}
    ways = {"suggested": _suggested, "random": _at_random, "own margins": _default_margins}
    for name, choose in ways.items():
        last = _after_rounds(task, choose, picks)
        figures[name] = last.accuracy(rivals.default(last))
    figures["logistic margins"] = cache.cache(_logistic_after_rounds)(task, picks)
    figures["Lead on logistic"] = figures["suggested"] - figures["logistic margins"]
    figures["Lead on random"] = figures["suggested"] - figures["random"]
    return figures


def report_text(text: Path, count: int, cache: joblib.Memory) -> None:
    """Prints the accuracy after three rounds of 100 labels, from four shots in 77 classes."""
    tasks = draw_many_classes(*data.read_all_splits(text), count)
    figures = average(_compare_rounds(task, _TEXT_PICKS, cache) for task in tasks)
    print_table(f"After {_ROUNDS} rounds", {f"{text.name}, {_TEXT_PICKS} a round": figures})


def report_whole(folders: Sequence[Path], count: int, cache: joblib.Memory) -> None:
    """Prints the accuracy after three rounds on whole sets, from four shots."""
    table = {}
    for folder in folders:
        x, y = data.read(folder)
        picks = max(round(_SHARE_PICKED * len(x)), 1)
        tasks = draw_whole(x, y, FOUR_SHOTS, count)
        figures = average(_compare_rounds(task, picks, cache) for task in tasks)
        table[f"{folder.name}, {picks} a round"] = figures
    print_with_mean(f"After {_ROUNDS} rounds", table)


def _compare_one_round(task: LabelledTask, random: np.random.Generator) -> Figures:
    """Returns the accuracy after two more labels a class, on the items that neither way chose."""
    picks, items = 2 * len(task.labels), np.arange(len(task.query))
    chosen = {"suggested": _suggested(task, picks), "random": random.permutation(items)[:picks]}
    never_chosen = ~np.isin(items, list(chosen.values()))
    figures = {}
    for name, rows in chosen.items():
        after = task.after_labelling(rows)
        is_right = rivals.default(after) == after.truth
        figures[name] = 100 * is_right[np.delete(never_chosen, rows)].mean()
    return {**figures, "Lead on random": figures["suggested"] - figures["random"]}


def report_one_shot(folders: Sequence[Path], count: int) -> None:
    """Prints the accuracy after one round on small tasks, from one shot."""
    table = {}
    for folder in folders:
        random = np.random.default_rng(0)
        tasks = SHAPES["one shot"].draw(*data.read(folder), count)
        table[folder.name] = average(_compare_one_round(task, random) for task in tasks)
    print_with_mean("One round from one shot", table)
