"""All the data as one many-way, uneven task, as on iNat (Wertheimer and Hariharan, 2019)."""

from typing import Any

import numpy as np

from hubjax.episodes.draws import scrambled_order
from hubjax.episodes.protocol import Episodes, Sampler
from hubjax.errors import InputError
from hubjax.features import FeatureSet


class Whole(Sampler):
    """The first `support_fraction` of each class's rows, rounded down, label all the others."""

    count = 1

    def __init__(self, data: FeatureSet, *, support_fraction: float) -> None:
        sizes = data.class_sizes
        # The margin keeps a product such as 0.29 * 100 from rounding down to 28.
        shots = np.minimum((sizes * support_fraction + 1e-9).astype(int), sizes - 1)
        if len(sizes) < 2:
            raise InputError(f"{data.source} has only one class. Use data with more classes.")
        if shots.min() == 0:
            raise InputError(
                f"Class {data.name_class(int(sizes.argmin()))} of {data.source} has {sizes.min()} "
                f"examples, so a support_fraction of {support_fraction} leaves it no support. "
                "Raise that, or remove the class."
            )
        rows = data.rows_by_class
        labelled = np.arange(len(rows)) < np.repeat(data.class_starts + shots, sizes)
        query = rows[None, ~labelled]
        self._task = Episodes(rows[None, labelled], query[:, scrambled_order(query)[0]])
        self._fraction = support_fraction
        self.ways, self.supports, self.queries = len(sizes), int(labelled.sum()), query.size
        self.balanced = len(set(sizes - shots)) == 1

    def draw(self, episodes: range) -> Episodes:
        return self._task

    def protocol(self) -> dict[str, Any]:
        return {
            "protocol": "whole",
            "ways": self.ways,
            "shots": None,
            "queries": None,
            "episodes": 1,
            "support_fraction": self._fraction,
        }

    def describe(self) -> str:
        return (
            f"one {self.ways}-way task of all the data: the first {100 * self._fraction:g}% of "
            f"each class are supports ({self.supports:,}), the rest queries ({self.queries:,})"
        )
