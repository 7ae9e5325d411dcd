"""What is kept of computed episodes."""

import dataclasses
from collections.abc import Collection, Mapping, Sequence
from typing import Any, Self

import numpy as np

_COMBINE: dict[str, Any] = {
    "per_episode": np.concatenate,
    "predictions": np.concatenate,
    "diagnostics": lambda values: values[0],
    "descents": sum,
    "seconds": lambda values: float(sum(values)),
}


@dataclasses.dataclass(frozen=True)
class Measurements:
    """What E consecutive episodes gave. Keys start with the id of an embedding or of a row.

    Attributes:
        per_episode: (E,) values under `ID/NAME`.
        predictions: (E, n_Q) positions in the feature set's `classes`, if they are kept.
        diagnostics: The Gram matrices and histories of the run's first episode.
        descents: (2, steps) sums over episodes of each history's change, and of its square.
        seconds: Each stage's share of the wall time.
    """

    per_episode: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)
    predictions: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)
    diagnostics: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)
    descents: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)
    seconds: dict[str, float] = dataclasses.field(default_factory=dict)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """Puts consecutive parts together."""
        joined = cls()
        for field, combine in _COMBINE.items():
            groups = [getattr(part, field) for part in parts]
            for key in dict.fromkeys(key for group in groups for key in group):
                getattr(joined, field)[key] = combine([g[key] for g in groups if key in g])
        return joined

    def as_arrays(self) -> dict[str, Any]:
        """Returns all values in one dictionary, under `FIELD/KEY`."""
        return {f"{field}/{k}": v for field in _COMBINE for k, v in getattr(self, field).items()}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        """Undoes `as_arrays`."""
        found = cls()
        for name, values in arrays.items():
            field, _, key = name.partition("/")
            getattr(found, field)[key] = values
        return found

    def completed(self) -> Self:
        """Adds NaN for each row's `true_probability`, where it was saved without one."""
        accuracies = {k: v for k, v in self.per_episode.items() if k.endswith("/accuracy")}
        unknown = {
            f"{key.removesuffix('/accuracy')}/true_probability": np.full(len(values), np.nan, "f4")
            for key, values in accuracies.items()
        }
        return dataclasses.replace(self, per_episode=unknown | self.per_episode)

    def updated(self, newer: Self, ids: Collection[str]) -> Self:
        """Replaces all that was measured under these ids by what `newer` has."""
        own = self.as_arrays().items()
        kept = {k: v for k, v in own if k.partition("/")[2].rpartition("/")[0] not in ids}
        return self.from_arrays(kept | newer.as_arrays())
