"""What is kept of computed episodes."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np


class Measurements(NamedTuple):
    """The yield of E consecutive episodes. Keys start with the id of an embedding or of a pair.

    Attributes:
        per_episode: (E,) values under `ID/NAME`.
        predictions: (E, n_Q) positions in the feature set's `classes`, if they are kept.
        diagnostics: The Gram matrices and histories of the run's first episode.
        descents: (2, steps) sums over episodes of each history's change, and of its square.
        seconds: The wall time of each stage.
    """

    per_episode: dict[str, np.ndarray]
    predictions: dict[str, np.ndarray]
    diagnostics: dict[str, np.ndarray]
    descents: dict[str, np.ndarray]
    seconds: dict[str, float]

    @classmethod
    def empty(cls) -> "Measurements":
        """Of no episodes."""
        return cls({}, {}, {}, {}, {})

    @classmethod
    def join(cls, parts: Sequence["Measurements"]) -> "Measurements":
        """The figures of consecutive parts together."""

        def merged(field: str, combine: Any) -> dict[str, Any]:
            groups = [getattr(part, field) for part in parts]
            keys = dict.fromkeys(key for group in groups for key in group)
            return {key: combine([g[key] for g in groups if key in g]) for key in keys}

        return cls(
            merged("per_episode", np.concatenate),
            merged("predictions", np.concatenate),
            merged("diagnostics", lambda values: values[0]),
            merged("descents", sum),
            merged("seconds", lambda values: float(sum(values))),
        )

    def beside(self, workers: int) -> "Measurements":
        """With the times of one of so many workers that ran at once."""
        return self._replace(seconds={key: s / workers for key, s in self.seconds.items()})

    def as_arrays(self) -> dict[str, Any]:
        """All figures in one dictionary, under `FIELD/KEY`."""
        fields = self._asdict().items()
        return {f"{field}/{k}": np.asarray(v) for field, group in fields for k, v in group.items()}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "Measurements":
        """The inverse of `as_arrays`."""
        figures = cls.empty()
        for name, values in arrays.items():
            field, _, key = name.partition("/")
            getattr(figures, field)[key] = values
        return figures
