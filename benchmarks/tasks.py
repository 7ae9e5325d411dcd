"""Draws tasks of the shapes that people bring, from any labelled features."""

import dataclasses
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

FOREIGN = -1


class LabelledTask(NamedTuple):
    """Supports and queries. The truth is `FOREIGN` for a query whose class has no support."""

    support: np.ndarray
    labels: np.ndarray
    query: np.ndarray
    truth: np.ndarray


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
