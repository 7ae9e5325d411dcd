"""Seeded samplers. They differ in how many queries each class gets; rows never repeat."""

import abc
import itertools
from typing import Any

import numpy as np
from scipy.special import gammaincinv

from hubjax.episodes.draws import distinct, scrambled_order, uniforms
from hubjax.episodes.protocol import Episodes, Sampler
from hubjax.errors import InputError
from hubjax.features import FeatureSet
from hubjax.math.statistics import class_counts

# Redraws of the Dirichlet shares take the streams from the last one upwards.
_CLASS_STREAM, _ROW_STREAM, _PRESENT_STREAM, _POOL_STREAM, _SHARE_STREAM = range(5)
_FEASIBILITY_TRIALS = 1000


class _Seeded(Sampler):
    """Draws `ways` distinct classes, then `shots` supports and some queries of each."""

    balanced = False

    def __init__(
        self, data: FeatureSet, *, ways: int, shots: int, queries: int, episodes: int, seed: int
    ) -> None:
        self.count, self.ways = episodes, ways
        self.supports, self.queries = ways * shots, ways * queries
        self._data, self._shots, self._queries_per_class, self._seed = data, shots, queries, seed
        if len(data.classes) < ways:
            raise InputError(
                f"{data.source} has {len(data.classes)} class{'es' * (len(data.classes) > 1)}, "
                f"too few for {ways} ways. Lower ways, or use data with more classes."
            )
        small = np.flatnonzero(data.class_sizes < shots + queries)
        if len(small):
            others = f" ({len(small)} classes are too small)" if len(small) > 1 else ""
            raise InputError(
                f"{self._smallest_class()}, but {shots} shots + {queries} queries need "
                f"{shots + queries}{others}. Lower shots or queries, or remove the class."
            )

    def _smallest_class(self) -> str:
        data = self._data
        name = data.name_class(int(data.class_sizes.argmin()))
        return f"Class {name} of {data.source} has {data.class_sizes.min()} examples"

    @abc.abstractmethod
    def _query_counts(self, episodes: range, spare: np.ndarray) -> np.ndarray:
        """(E, K) queries of each class, given the (E, K) rows that are not supports."""

    @abc.abstractmethod
    def _own_settings(self) -> dict[str, Any]:
        """The protocol's name and parameters."""

    @abc.abstractmethod
    def _describe_queries(self) -> str:
        """How the queries are drawn, in words."""

    def draw(self, episodes: range) -> Episodes:
        sizes, shots = self._data.class_sizes, self._shots
        classes = distinct(uniforms(self._seed, _CLASS_STREAM, episodes, self.ways), len(sizes))
        counts = shots + self._query_counts(episodes, sizes[classes] - shots)
        used = np.arange(counts.max()) < counts[..., None]
        uniform = np.zeros(used.shape)
        total = self.supports + self.queries
        uniform[used] = uniforms(self._seed, _ROW_STREAM, episodes, total).ravel()
        places = self._data.class_starts[classes][..., None] + distinct(uniform, sizes[classes])
        support = self._data.rows_by_class[places[..., :shots]].reshape(len(episodes), -1)
        query = self._data.rows_by_class[places[..., shots:][used[..., shots:]]]
        query = query.reshape(len(episodes), -1)
        return Episodes(support, np.take_along_axis(query, scrambled_order(query), 1))

    def protocol(self) -> dict[str, Any]:
        return {
            **self._own_settings(),
            "ways": self.ways,
            "shots": self._shots,
            "queries": self._queries_per_class,
            "episodes": self.count,
            "seed": self._seed,
        }

    def describe(self) -> str:
        return (
            f"{self.ways}-way {self._shots}-shot, {self._describe_queries()}, "
            f"{self.count:,} episodes, seed {self._seed}"
        )


class Balanced(_Seeded):
    """Every class has `queries` queries."""

    balanced = True

    def _query_counts(self, episodes: range, spare: np.ndarray) -> np.ndarray:
        return np.full_like(spare, self._queries_per_class)

    def _own_settings(self) -> dict[str, Any]:
        return {"protocol": "balanced"}

    def _describe_queries(self) -> str:
        return f"balanced, {self._queries_per_class} queries a class"


def round_shares(shares: np.ndarray, total: int) -> np.ndarray:
    """Whole (E, K) counts with the given total: all round down, then the largest remainders up."""
    counts, remainders = np.divmod(total * shares, 1)
    ranks = np.argsort(-remainders, axis=1, kind="stable").argsort(1)
    return (counts + (ranks < total - counts.sum(1, keepdims=True))).astype(int)


class Dirichlet(_Seeded):
    """Class shares follow a Dirichlet law (Veilleux et al., NeurIPS 2021).

    Shares that a class is too small for are drawn again.
    """

    def __init__(self, data: FeatureSet, *, concentration: float, **sizes: int) -> None:
        super().__init__(data, **sizes)
        self._concentration = concentration
        trials = self._counts(uniforms(0, _SHARE_STREAM, range(_FEASIBILITY_TRIALS), self.ways))
        tightest = np.sort(data.class_sizes)[: self.ways] - self._shots
        if (trials <= tightest).all(1).mean() < 0.01:
            raise InputError(
                f"{self._smallest_class()}, and the smallest classes can hardly ever supply "
                f"{self.queries} queries in uneven shares. Lower queries or shots, or raise "
                "concentration."
            )

    def _counts(self, uniform: np.ndarray) -> np.ndarray:
        gamma = gammaincinv(self._concentration, uniform)
        return round_shares(gamma / gamma.sum(1, keepdims=True), self.queries)

    def _query_counts(self, episodes: range, spare: np.ndarray) -> np.ndarray:
        counts, streams = spare + 1, itertools.count(_SHARE_STREAM)
        while (unfit := (counts > spare).any(1)).any():
            uniform = uniforms(self._seed, next(streams), episodes, self.ways)
            counts[unfit] = self._counts(uniform[unfit])
        return counts

    def _own_settings(self) -> dict[str, Any]:
        return {"protocol": "dirichlet", "concentration": self._concentration}

    def _describe_queries(self) -> str:
        return f"{self.queries} queries in Dirichlet({self._concentration:g}) shares"


class Effective(_Seeded):
    """Queries come from the pooled rows of a few of the classes (Martin et al., NeurIPS 2022)."""

    def __init__(self, data: FeatureSet, *, effective_ways: int, **sizes: int) -> None:
        super().__init__(data, **sizes)
        if effective_ways > self.ways:
            raise InputError(
                f"effective_ways is {effective_ways}, but an episode has only {self.ways} "
                "classes. Lower it, or raise ways."
            )
        self._effective_ways = effective_ways
        self.queries = effective_ways * self._queries_per_class

    def _query_counts(self, episodes: range, spare: np.ndarray) -> np.ndarray:
        # A draw of its own, or a class's position would tell whether it has queries.
        uniform = uniforms(self._seed, _PRESENT_STREAM, episodes, self._effective_ways)
        present = distinct(uniform, self.ways)
        ends = np.take_along_axis(spare, present, 1).cumsum(1)
        drawn = distinct(uniforms(self._seed, _POOL_STREAM, episodes, self.queries), ends[:, -1])
        owners = np.sum(drawn[..., None] >= ends[:, None], axis=-1)
        return class_counts(np.take_along_axis(present, owners, 1), self.ways)

    def _own_settings(self) -> dict[str, Any]:
        return {"protocol": "effective", "effective_ways": self._effective_ways}

    def _describe_queries(self) -> str:
        return f"{self.queries} queries from {self._effective_ways} of the classes"
