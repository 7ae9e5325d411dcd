"""Queries of only a few of the classes (Martin et al., NeurIPS 2022)."""

import functools
import itertools
import numbers
import re

import numpy as np

from hubjax.core.parameters import parameter
from hubjax.episodes.draws import distinct, uniforms
from hubjax.episodes.seeded import Seeded
from hubjax.errors import InputError
from hubjax.math.statistics import class_counts

_PRESENT_STREAM, _POOL_STREAM = 2, 3
# If the chosen classes have too few rows, they are drawn again from this stream and the next ones.
_REDRAW_STREAM = 4
_FEASIBILITY_TRIALS = 1000


def _count_or_range(value: object, name: str) -> int | str:
    whole = isinstance(value, numbers.Integral) and not isinstance(value, bool)
    text = str(value).strip().lower() if whole or isinstance(value, str) else ""
    if text == "all":
        return text
    if ends := re.fullmatch(r"(\d{1,9})(?:\s*[-–]\s*(\d{1,9}))?", text):
        low, high = int(ends[1]), int(ends[2] or ends[1])
        if 0 < low <= high:
            return low if low == high else f"{low}-{high}"
    raise InputError(
        f"{name} must be a whole number at least 1, a range such as 1-4, or all, not {value!r}."
    )


class Effective(Seeded, name="effective"):
    """Draws the queries from the pooled rows of a few of the classes."""

    effective_ways: int | str = parameter(
        default=5,
        parse=_count_or_range,
        help="Under effective: how many classes the queries come from. A range such as 1-4 draws "
        "the count for each episode; all takes every class.",
    )
    total_queries: int | None = parameter(
        default=None,
        at_least=1,
        added=True,
        help="Under effective: an episode's queries. If unset: queries times the most classes.",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self._range[0] > self._ways:
            raise InputError(
                f"effective_ways is {self.effective_ways}, but an episode has only {self._ways} "
                "classes. Lower it, or raise ways."
            )
        tightest = np.sort(self.data.class_sizes)[: self._ways] - self.shots
        trials = range(_FEASIBILITY_TRIALS)
        _, pools = self._pools(0, _REDRAW_STREAM, trials, np.tile(tightest, (len(trials), 1)))
        if np.mean(pools.sum(1) >= self._total) < 0.01:
            raise InputError(
                f"{self._smallest_class()}, and {self.effective_ways} classes can hardly ever "
                f"supply {self._total} queries. Lower total_queries, or raise effective_ways."
            )

    @property
    def _ways(self) -> int:
        return self.ways or max(len(self.data.classes), 2)

    @functools.cached_property
    def _range(self) -> tuple[int, int]:
        ends = str(self.effective_ways).replace("all", str(self._ways)).split("-")
        return int(ends[0]), min(int(ends[-1]), self._ways)

    @property
    def _total(self) -> int:
        return self.total_queries or self._range[1] * self.queries

    @property
    def _fewest_queries(self) -> int:
        return 1 if self.total_queries else self.queries

    def _pools(
        self, seed: int, stream: int, episodes: range, spare: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Draws the classes that have queries, and returns them with their numbers of spare rows.

        Both are (E, the most effective ways). An episode with fewer has 0 rows in the rest.
        """
        low, high = self._range
        # Taking the first classes would let a method tell from a label whether it has queries.
        uniform = uniforms(seed, stream, episodes, high + (low < high))
        present = distinct(uniform[:, :high], self._ways)
        counts = low + (uniform[:, -1:] * (high - low + 1)).astype(int)
        return present, np.take_along_axis(spare, present, 1) * (np.arange(high) < counts)

    def _query_counts(self, episodes: range, spare: np.ndarray) -> np.ndarray:
        present, pools = self._pools(self.seed, _PRESENT_STREAM, episodes, spare)
        streams = itertools.count(_REDRAW_STREAM)
        too_small = pools.sum(1) < self._total
        while too_small.any():
            new_present, new_pools = self._pools(self.seed, next(streams), episodes, spare)
            present[too_small], pools[too_small] = new_present[too_small], new_pools[too_small]
            too_small = pools.sum(1) < self._total
        ends = pools.cumsum(1)
        uniform = uniforms(self.seed, _POOL_STREAM, episodes, self._total)
        owners = np.sum(distinct(uniform, ends[:, -1])[..., None] >= ends[:, None], axis=-1)
        return class_counts(np.take_along_axis(present, owners, 1), self._ways)

    def _describe_queries(self) -> str:
        return f"{self._total} queries from {self.effective_ways} of the classes"
