"""Queries of classes that have no support (Boudiaf et al., CVPR 2023)."""

import itertools

import numpy as np

from hubjax.core.parameters import parameter
from hubjax.episodes.balanced import Balanced
from hubjax.episodes.draws import distinct, pick, scrambled_order, uniforms
from hubjax.episodes.protocol import Episodes
from hubjax.errors import InputError
from hubjax.math.statistics import class_counts

_ROW_STREAM = 2
# If a class is too small for its broad outliers, they are drawn again from the next stream.
_CLASS_STREAM = 3
_FEASIBILITY_TRIALS = 1000


def _other_classes(ranks: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Turns (E, m) ranks among the classes outside the (E, K) known ones into classes."""
    for skipped in np.sort(known).T:
        ranks = ranks + (ranks >= skipped[:, None])
    return ranks


def _distinct_within(classes: np.ndarray, uniform: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Draws a rank within each of (E, m) classes, never the same twice; as `distinct` does."""
    remaining = sizes[classes]
    for j in range(classes.shape[1] - 1):
        remaining[:, j + 1 :] -= classes[:, j + 1 :] == classes[:, j, None]
    ranks = (uniform * remaining).astype(int)
    for j in range(classes.shape[1] - 2, -1, -1):
        same = classes[:, j + 1 :] == classes[:, j, None]
        ranks[:, j + 1 :] += same & (ranks[:, j + 1 :] >= ranks[:, j, None])
    return ranks


class OpenSet(Balanced, name="open"):
    """Adds outliers to the balanced queries: rows of other classes, which have no support."""

    open_set = True

    outlier_ways: int = parameter(
        default=5, at_least=1, help="Under open: the other classes, with `queries` outliers each."
    )
    broad_outliers: bool = parameter(
        default=False,
        help="Under open: as many outliers, each of a class drawn from all the other classes.",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        needed = 1 if self.broad_outliers else self.outlier_ways
        if self._others < needed:
            settings = "ways or outlier_ways" if needed > 1 else "ways"
            raise InputError(
                f"{self.data.source} has {len(self.data.classes)} classes, too few for "
                f"{self._ways} ways and {needed} more for the outliers. Lower {settings}, "
                "or use data with more classes."
            )
        if self.broad_outliers:
            trials = self._broad_ranks(0, _CLASS_STREAM, range(_FEASIBILITY_TRIALS))
            tightest = np.sort(self.data.class_sizes)[: self._others]
            if (class_counts(trials, self._others) <= tightest).all(1).mean() < 0.01:
                raise InputError(
                    f"{self._smallest_class()}, and the smallest classes can hardly ever supply "
                    f"{self._outliers} outliers. Lower outlier_ways, queries or ways."
                )

    @property
    def _others(self) -> int:
        return len(self.data.classes) - self._ways

    @property
    def _outliers(self) -> int:
        return self.outlier_ways * self.queries

    def _broad_ranks(self, seed: int, stream: int, episodes: range) -> np.ndarray:
        return (uniforms(seed, stream, episodes, self._outliers) * self._others).astype(int)

    def _outlier_classes(self, episodes: range, known: np.ndarray) -> np.ndarray:
        """Draws the class of each outlier, given the (E, K) classes with supports; (E, m)."""
        if not self.broad_outliers:
            uniform = uniforms(self.seed, _CLASS_STREAM, episodes, self.outlier_ways)
            return _other_classes(distinct(uniform, self._others), known).repeat(self.queries, 1)
        sizes, streams = self.data.class_sizes, itertools.count(_CLASS_STREAM)
        classes = np.zeros((len(episodes), self._outliers), int)
        to_draw = np.ones(len(episodes), bool)
        while to_draw.any():
            ranks = self._broad_ranks(self.seed, next(streams), episodes)
            classes[to_draw] = _other_classes(ranks, known)[to_draw]
            to_draw[:] = (class_counts(classes, len(sizes)) > sizes).any(1)
        return classes

    def draw(self, episodes: range) -> Episodes:
        (support, inliers), data = super().draw(episodes), self.data
        classes = self._outlier_classes(episodes, self._drawn_classes(episodes))
        uniform = uniforms(self.seed, _ROW_STREAM, episodes, self._outliers)
        ranks = _distinct_within(classes, uniform, data.class_sizes)
        query = np.hstack([inliers, data.rows_by_class[data.class_starts[classes] + ranks]])
        return Episodes(support, pick(query, scrambled_order(query)))

    def _describe_queries(self) -> str:
        source = f"{'all' if self.broad_outliers else self.outlier_ways} of the other classes"
        return f"{self.queries} queries a class and {self._outliers} outliers from {source}"
