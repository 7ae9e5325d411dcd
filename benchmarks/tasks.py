"""Draws tasks of the shapes that people bring, from any labelled features."""

import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

FOREIGN = -1


class LabelledTask(NamedTuple):
    """Supports and queries. The truth is `FOREIGN` for a query whose class has no support."""

    support: np.ndarray
    labels: np.ndarray
    query: np.ndarray
    truth: np.ndarray

    def accuracy(self, predicted: np.ndarray) -> float:
        """Returns the per cent of right labels among the queries of known classes."""
        return 100 * float(np.mean((predicted == self.truth)[self.truth != FOREIGN]))

    def after_labelling(self, rows: np.ndarray) -> "LabelledTask":
        """Moves some queries to the supports, with their true labels. Foreign ones are dropped."""
        known = rows[self.truth[rows] != FOREIGN]
        return LabelledTask(
            np.vstack([self.support, self.query[known]]),
            np.append(self.labels, self.truth[known]),
            np.delete(self.query, rows, axis=0),
            np.delete(self.truth, rows),
        )


@dataclasses.dataclass(frozen=True)
class Shape:
    """What a task looks like. Query counts fall as rank^-`zipf` over the `present` classes."""

    shots: tuple[int, ...]
    queries: int = 200
    zipf: float = 1.0
    present: int | None = None
    foreign_share: float = 0.0

    def draw(self, x: np.ndarray, y: np.ndarray, count: int) -> Iterator[LabelledTask]:
        """Yields tasks of equal size, which is as large as the smallest usable class allows."""
        random = np.random.default_rng(0)
        by_class = (np.flatnonzero(y == c) for c in np.unique(y))
        pools = [rows for rows in by_class if len(rows) >= 30]
        shots = np.array(self.shots[: len(pools) - (2 if self.foreign_share else 0)])
        ways = len(shots)
        shares = np.arange(1.0, ways + 1) ** -self.zipf * (np.arange(ways) < (self.present or ways))
        room = min(map(len, pools)) - shots.max()
        counts = np.ceil(min(self.queries / shares.sum(), room) * shares).astype(int)
        for _ in range(count):
            shuffled = [random.permutation(pools[c]) for c in random.permutation(len(pools))]
            class_shots = random.permutation(shots)
            support = np.hstack([shuffled[k][: class_shots[k]] for k in range(ways)])
            query = np.hstack(
                [shuffled[k][class_shots[k] : class_shots[k] + counts[k]] for k in range(ways)]
            )
            truth = np.repeat(np.arange(ways), counts)
            if foreign := round(self.foreign_share * len(query)):
                outliers = random.choice(np.hstack(shuffled[ways:]), foreign, replace=False)
                query, truth = np.append(query, outliers), np.append(truth, [FOREIGN] * foreign)
            yield LabelledTask(x[support], np.repeat(np.arange(ways), class_shots), x[query], truth)


SHAPES = {
    "long tail": Shape((5,) * 10),
    "one shot": Shape((1,) * 10),
    "uneven supports": Shape((1, 2, 3, 5, 8, 12, 16, 20)),
    "absent classes": Shape((5,) * 15, queries=80, present=4),
    "few queries": Shape((5,) * 8, queries=12, zipf=0, present=6),
    "many shots": Shape((20,) * 8),
    "foreign rows": Shape((5,) * 8, foreign_share=0.25),
}

# Chooses the rows to label, given the shuffled row numbers of each class.
Labelling = Callable[[list[np.ndarray], np.random.Generator], np.ndarray]


def equal_shots(pools: list[np.ndarray], random: np.random.Generator, *, shots: int) -> np.ndarray:
    """Chooses `shots` rows of each class, but never more than half of a class."""
    chosen: list[int] = []
    for pool in pools:
        chosen.extend(pool[: len(pool) // 2][:shots])
    return np.array(chosen)


def random_share(
    pools: list[np.ndarray], random: np.random.Generator, *, share: float, least_mean_shots: int = 1
) -> np.ndarray:
    """Chooses a share of all rows: one of each class, and the remainder whatever their class."""
    rows = sum(len(pool) for pool in pools)
    budget = max(int(share * rows), least_mean_shots * len(pools))
    firsts = [pool[0] for pool in pools]
    remainder = np.hstack([pool[1:] for pool in pools])
    random.shuffle(remainder)
    return np.hstack([firsts, remainder])[:budget]


LABELLINGS: dict[str, Labelling] = {
    "one shot": functools.partial(equal_shots, shots=1),
    "five shots": functools.partial(equal_shots, shots=5),
    "a tenth": functools.partial(random_share, share=0.1, least_mean_shots=2),
    "half": functools.partial(random_share, share=0.5),
}
FOUR_SHOTS = functools.partial(equal_shots, shots=4)


def draw_whole(
    x: np.ndarray, y: np.ndarray, labelling: str | Labelling, count: int, seed: int = 0
) -> Iterator[LabelledTask]:
    """Yields tasks in which some rows of a data set are labelled, and all the others are queries.

    Args:
        x: (N, D) features.
        y: (N,) their labels. The tasks number the classes from 0.
        labelling: Which rows are labelled: a name in `LABELLINGS`, or such a function.
        count: How many tasks to draw. A larger count begins with the same tasks.
        seed: Seeds the draws.
    """
    choose = LABELLINGS[labelling] if isinstance(labelling, str) else labelling
    random = np.random.default_rng(seed)
    classes, y = np.unique(y, return_inverse=True)
    rows_of_class = [np.flatnonzero(y == k) for k in range(len(classes))]
    for _ in range(count):
        labelled = choose([random.permutation(rows) for rows in rows_of_class], random)
        others = np.delete(np.arange(len(y)), labelled)
        random.shuffle(others)
        yield LabelledTask(x[labelled], y[labelled], x[others], y[others])


def draw_many_classes(x: np.ndarray, y: np.ndarray, count: int) -> Iterator[LabelledTask]:
    """Yields tasks that hold all rows of 77 random classes, with four of each class labelled."""
    random = np.random.default_rng(0)
    for seed in range(count):
        kept = np.isin(y, random.permutation(np.unique(y))[:77])
        yield from draw_whole(x[kept], y[kept], FOUR_SHOTS, 1, seed)


def with_foreign_classes(task: LabelledTask, random: np.random.Generator) -> LabelledTask:
    """Removes the supports of a fifth of the classes, so that their queries become foreign."""
    ways = task.labels.max() + 1
    known = np.sort(random.permutation(ways)[max(ways // 5, 1) :])
    new_label = np.full(ways, FOREIGN)
    new_label[known] = np.arange(len(known))
    kept = np.isin(task.labels, known)
    labels = new_label[task.labels[kept]]
    return LabelledTask(task.support[kept], labels, task.query, new_label[task.truth])
