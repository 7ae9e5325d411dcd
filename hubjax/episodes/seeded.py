"""What the seeded protocols share. They differ in how many queries each class gets."""

import abc
from typing import Any

import numpy as np

from hubjax.core.parameters import parameter, parameters_of
from hubjax.episodes.draws import distinct, pick, scrambled_order, uniforms
from hubjax.episodes.protocol import SHOTS_HELP, Episodes, Protocol
from hubjax.errors import InputError

DEFAULT_WAYS = 5

_CLASS_STREAM, _ROW_STREAM = 0, 1  # A protocol's own draws take later streams.


class Seeded(Protocol):
    """Draws distinct classes, then `shots` supports and some queries of each. No row repeats."""

    shuffles_queries = True

    ways: int | None = parameter(
        default=None,
        at_least=2,
        help=f"Classes in an episode. If unset: {DEFAULT_WAYS}, or all under effective.",
    )
    shots: int = parameter(default=1, at_least=0, help=SHOTS_HELP)
    queries: int = parameter(
        default=15, at_least=1, help="Unlabelled examples of each class, on average."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        data, needed = self.data, self.shots + self._fewest_queries
        if len(data.classes) < self._ways:
            noun = "classes" if len(data.classes) > 1 else "class"
            raise InputError(
                f"{data.source} has {len(data.classes)} {noun}, "
                f"too few for {self._ways} ways. Lower ways, or use data with more classes."
            )
        if small := np.count_nonzero(data.class_sizes < needed):
            others = f" ({small} classes are too small)" if small > 1 else ""
            raise InputError(
                f"{self._smallest_class()}, but {self.shots} shots + {needed - self.shots} "
                f"queries need {needed}{others}. Lower shots or queries, or remove the class."
            )

    @property
    def _ways(self) -> int:
        return self.ways or DEFAULT_WAYS

    @property
    def _fewest_queries(self) -> int:
        return self.queries

    def _drawn_classes(self, episodes: range) -> np.ndarray:
        uniform = uniforms(self.seed, _CLASS_STREAM, episodes, self._ways)
        return distinct(uniform, len(self.data.classes))

    def classes(self, episodes: range) -> np.ndarray | None:
        return None if self.shots else self._drawn_classes(episodes)

    def _smallest_class(self) -> str:
        name = self.data.name_class(int(self.data.class_sizes.argmin()))
        return f"Class {name} of {self.data.source} has {self.data.class_sizes.min()} examples"

    @abc.abstractmethod
    def _query_counts(self, episodes: range, spare: np.ndarray) -> np.ndarray:
        """Draws each class's (E, K) number of queries, given its rows that are not supports."""

    @abc.abstractmethod
    def _describe_queries(self) -> str:
        """Says how the queries are drawn."""

    def _rows(self, classes: np.ndarray, uniform: np.ndarray) -> np.ndarray:
        """Draws (E, K, m) distinct rows of (E, K) classes. Draws past a class's size are unused."""
        ranks = distinct(uniform, self.data.class_sizes[classes])
        return self.data.rows_by_class.take(
            self.data.class_starts[classes, None] + ranks, mode="clip"
        )

    def draw(self, episodes: range) -> Episodes:
        sizes, shots = self.data.class_sizes, self.shots
        classes = self._drawn_classes(episodes)
        counts = shots + self._query_counts(episodes, sizes[classes] - shots)
        uniform = uniforms(self.seed, _ROW_STREAM, episodes, int(counts[0].sum()))
        if counts.min() == counts.max():  # This skips the masks, which take a third of the time.
            rows = self._rows(classes, uniform.reshape(*classes.shape, -1))
            query = rows[..., shots:].reshape(len(episodes), -1)
        else:
            used = np.arange(counts.max()) < counts[..., None]
            padded = np.zeros(used.shape)
            padded[used] = uniform.ravel()
            rows = self._rows(classes, padded)
            query = rows[..., shots:][used[..., shots:]].reshape(len(episodes), -1)
        support = rows[..., :shots].reshape(len(episodes), -1)
        return Episodes(support, pick(query, scrambled_order(query)))

    def record(self) -> dict[str, Any]:
        settings = self.fingerprinted_settings().items()
        own = {name: value for name, value in settings if name not in parameters_of(Seeded)}
        sizes = {"ways": self._ways, "shots": self.shots, "queries": self.queries}
        return {"protocol": self.name, **own, **sizes, "episodes": self.count, "seed": self.seed}

    def describe(self) -> str:
        return (
            f"{self._ways}-way {self.shots}-shot, {self._describe_queries()}, "
            f"{self.count:,} episodes, seed {self.seed}"
        )
