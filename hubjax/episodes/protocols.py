"""Seeded samplers. Supports and queries never share a row."""

from typing import Any

import numpy as np

from hubjax.episodes.base import Episodes, Sampler
from hubjax.episodes.draws import distinct, scrambled_order, uniforms
from hubjax.errors import InputError
from hubjax.features import FeatureSet

_CLASS_STREAM, _ROW_STREAM = 0, 1


class Balanced(Sampler):
    """`ways` distinct classes, then `shots` supports and `queries` queries of each."""

    balanced = True

    def __init__(
        self, data: FeatureSet, *, ways: int, shots: int, queries: int, episodes: int, seed: int
    ) -> None:
        self.count, self.ways = episodes, ways
        self.supports, self.queries = ways * shots, ways * queries
        self._data, self._shots, self._queries_per_class, self._seed = data, shots, queries, seed
        self._rows_by_class = np.argsort(data.class_index, kind="stable").astype(np.int32)
        self._class_starts = np.cumsum(data.class_sizes) - data.class_sizes
        if len(data.classes) < ways:
            raise InputError(
                f"{data.source} has {len(data.classes)} class{'es' * (len(data.classes) > 1)}, "
                f"too few for {ways} ways. Lower ways, or use data with more classes."
            )
        small = np.flatnonzero(data.class_sizes < shots + queries)
        if len(small):
            smallest = int(data.class_sizes.argmin())
            others = f" ({len(small)} classes are too small)" if len(small) > 1 else ""
            raise InputError(
                f"Class {data.name_class(smallest)} of {data.source} has "
                f"{data.class_sizes[smallest]} examples, but {shots} shots + {queries} queries "
                f"need {shots + queries}{others}. Lower shots or queries, or remove the class."
            )

    def draw(self, episodes: range) -> Episodes:
        sizes, count = self._data.class_sizes, len(episodes)
        classes = distinct(uniforms(self._seed, _CLASS_STREAM, episodes, self.ways), len(sizes))
        uniform = uniforms(self._seed, _ROW_STREAM, episodes, self.supports + self.queries)
        ranks = distinct(uniform.reshape(count, self.ways, -1), sizes[classes])
        rows = self._rows_by_class[self._class_starts[classes][..., None] + ranks]
        support, query = (part.reshape(count, -1) for part in np.split(rows, [self._shots], -1))
        return Episodes(support, np.take_along_axis(query, scrambled_order(query), 1))

    def protocol(self) -> dict[str, Any]:
        return {
            "protocol": "balanced",
            "ways": self.ways,
            "shots": self._shots,
            "queries": self._queries_per_class,
            "episodes": self.count,
            "seed": self._seed,
        }

    def describe(self) -> str:
        return (
            f"{self.ways}-way {self._shots}-shot, balanced, {self._queries_per_class} queries a "
            f"class, {self.count:,} episodes, seed {self._seed}"
        )
