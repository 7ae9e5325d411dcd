"""One many-way, uneven task, as on iNat (Wertheimer and Hariharan, 2019)."""

from typing import Any

import numpy as np

from hubjax.core.parameters import parameter
from hubjax.episodes.draws import scrambled_order
from hubjax.episodes.protocol import SHOTS_HELP, Episodes, Protocol
from hubjax.errors import InputError


class Whole(Protocol, name="whole"):
    """Makes one task of all the data, in which the first rows of each class label the others."""

    count = 1

    # 0 means no supports. Any other value leaves their number to `support_fraction`.
    shots: int = parameter(default=1, at_least=0, help=SHOTS_HELP)
    support_fraction: float = parameter(
        default=0.2, above=0, below=1, help="Under whole: the labelled share of each class."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        data, sizes = self.data, self.data.class_sizes
        if len(sizes) < 2:
            raise InputError(f"{data.source} has only one class. Use data with more classes.")
        if self.shots and self._shots.min() == 0:
            raise InputError(
                f"Class {data.name_class(int(sizes.argmin()))} of {data.source} has {sizes.min()} "
                f"examples, so a support_fraction of {self.support_fraction} leaves it no support. "
                "Raise that, or remove the class."
            )

    @property
    def _shots(self) -> np.ndarray:
        sizes = self.data.class_sizes
        # The margin keeps a product such as 0.29 * 100 from rounding down to 28.
        shots = np.minimum((sizes * self.support_fraction + 1e-9).astype(int), sizes - 1)
        return shots if self.shots else 0 * shots

    def classes(self, episodes: range) -> np.ndarray | None:
        return None if self.shots else np.arange(len(self.data.classes))[None]

    @property
    def balanced(self) -> bool:
        return len(set(self.data.class_sizes - self._shots)) == 1

    def draw(self, episodes: range) -> Episodes:
        rows, ends = self.data.rows_by_class, self.data.class_starts + self._shots
        labelled = np.arange(len(rows)) < np.repeat(ends, self.data.class_sizes)
        query = rows[None, ~labelled]
        return Episodes(rows[None, labelled], query[:, scrambled_order(query)[0]])

    def record(self) -> dict[str, Any]:
        sizes = {"ways": self.shape[0], "shots": None, "queries": None, "episodes": 1}
        if not self.shots:
            return {"protocol": self.name, **sizes, "shots": 0}
        return {"protocol": self.name, **sizes, "support_fraction": self.support_fraction}

    def describe(self) -> str:
        ways, supports, queries = self.shape
        if not self.shots:
            return f"one {ways}-way task in which all {queries:,} rows are queries"
        return (
            f"one {ways}-way task of all the data: the first {100 * self.support_fraction:g}% of "
            f"each class are supports ({supports:,}), the rest queries ({queries:,})"
        )
