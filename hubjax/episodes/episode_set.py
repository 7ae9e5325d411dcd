"""A protocol's episodes as arrays for `jax.vmap`."""

import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from hubjax.episodes.protocol import EpisodeBatch, Protocol
from hubjax.errors import InputError
from hubjax.runtime.machine import host_bytes
from hubjax.runtime.threads import chunks

_ROWS_PER_DRAW = 2**19


def _consecutive_runs(numbers: np.ndarray, longest: int) -> Iterator[range]:
    """Cuts (E,) episode numbers into ranges, which is what a protocol draws."""
    for run in np.split(numbers, np.flatnonzero(np.diff(numbers) != 1) + 1):
        if len(run):
            yield from chunks(range(run[0], run[-1] + 1), longest)


@dataclasses.dataclass(frozen=True, eq=False)
class EpisodeSet:
    """E episodes of K classes, with n_S supports and n_Q queries each.

    It holds only the episodes' numbers, and draws an array when that is first asked for. Index it
    like an array: `episodes[:500]` is a smaller set, and the arrays of `episodes[0]` have no first
    axis.

    Attributes:
        protocol: What draws them.
        numbers: (E,) each episode's place among all those of the protocol.
        class_weights: (C,) the `class_prior` of all the data's classes, if there is one.
    """

    protocol: Protocol
    numbers: np.ndarray
    class_weights: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, index: Any) -> "EpisodeSet":
        return dataclasses.replace(self, numbers=np.asarray(self.numbers[index]))

    def __repr__(self) -> str:
        return f"EpisodeSet({self.numbers.size:,} of: {self.protocol.describe()})"

    @property
    def ways(self) -> int:
        """The number of classes K."""
        return self.protocol.shape[0]

    def _collect(self, part: Callable[[EpisodeBatch], np.ndarray]) -> np.ndarray:
        """Draws the episodes a few at a time, and keeps one (E, m) array of them."""
        first = self.protocol.batch(range(1))
        found = np.empty((self.numbers.size, part(first).shape[1]), part(first).dtype)
        at_once, filled = max(_ROWS_PER_DRAW // first.rows.size, 1), 0
        for run in _consecutive_runs(self.numbers.ravel(), at_once):
            found[filled : filled + len(run)] = part(self.protocol.batch(run))
            filled += len(run)
        found.flags.writeable = False  # It is cached, so an edit would change later answers.
        return found.reshape(*self.numbers.shape, found.shape[1])

    def _check_fits_in_memory(self, what: str, rows_per_episode: int) -> None:
        features = self.protocol.data.features
        needed = self.numbers.size * rows_per_episode * features[0].nbytes
        if needed > host_bytes():
            raise InputError(
                f"The {what} of {self.numbers.size:,} episodes take {needed / 2**30:,.0f} GiB, "
                f"which is more than this machine has. Take a slice, as in episodes[:500].{what}."
            )

    @functools.cached_property
    def rows(self) -> np.ndarray:
        """(E, n_S + n_Q) rows of the feature set: the supports, then the shuffled queries."""
        return self._collect(lambda batch: batch.rows)

    @property
    def points(self) -> np.ndarray:
        """(E, n_S + n_Q, D) features of those rows. They are gathered anew each time."""
        self._check_fits_in_memory("points", sum(self.protocol.shape[1:]))
        return self.protocol.data.features[self.rows]

    @functools.cached_property
    def support_labels(self) -> np.ndarray:
        """(E, n_S) classes in [0, K)."""
        return self._collect(lambda batch: batch.support_labels)

    @functools.cached_property
    def query_labels(self) -> np.ndarray:
        """(E, n_Q) true classes in [0, K), for scoring only; -1 for an outlier."""
        return self._collect(lambda batch: batch.query_labels)

    @functools.cached_property
    def _class_positions(self) -> np.ndarray:
        return self._collect(lambda batch: batch.classes)

    @property
    def classes(self) -> np.ndarray:
        """(E, K) the feature set's own label for each of an episode's classes."""
        return self.protocol.data.classes[self._class_positions]

    @property
    def class_features(self) -> np.ndarray | None:
        """(E, K, D) the features of each episode's classes, if the data has any."""
        table = self.protocol.data.class_features
        if table is None:
            return None
        self._check_fits_in_memory("class_features", self.ways)
        return table[self._class_positions]

    @property
    def priors(self) -> np.ndarray | None:
        """(E, K) the `class_prior`, rescaled to each episode's classes, if there is one."""
        if (weights := self.class_weights) is None:
            return None
        return self._collect(lambda batch: batch.shares(weights))

    @property
    def seeds(self) -> tuple[np.ndarray, np.ndarray]:
        """Each episode's `seed` for a pipeline, so that a random start is that of `evaluate`."""
        return self.protocol.seeds(self.numbers)
