"""Converts measurements to and from arrays with names, as files and `Results` hold them.

Only this module builds names such as `cl2/simpleshot/accuracy`. They are part of the stored format.
"""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any, Self

import numpy as np

from hubjax import legacy
from hubjax.evaluation.measurements import (
    Convergence,
    EmbeddingMeasurements,
    Measurements,
    RowMeasurements,
)
from hubjax.evaluation.variants import Variant
from hubjax.hubness import Hubness
from hubjax.math.statistics import Detection, interval_factor


def _put(group: dict[str, np.ndarray], id: str, **arrays: Any) -> None:
    group.update({f"{id}/{name}": array for name, array in arrays.items() if array is not None})


@dataclasses.dataclass(frozen=True, kw_only=True)
class NamedArrays:
    """Measurements by name. An `ID` is that of an embedding or of a row.

    Attributes:
        per_episode: (E,) values under `ID/MEASURE`.
        predictions: Each row's, under its `ID`.
        diagnostics: `ID/gram`, `ID/classes` and `ID/history`, of episode 0.
        descents: The `descent_sums` under each `ID`.
        seconds: Under `ID`, and for an embedding also under `ID/hubness`.
    """

    per_episode: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)
    predictions: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)
    diagnostics: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)
    descents: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)
    seconds: dict[str, float] = dataclasses.field(default_factory=dict)

    def add(self, found: Measurements) -> None:
        """Names and adds all that was measured."""
        for embedding_id, embedding in found.embeddings.items():
            self._add_embedding(embedding_id, embedding)
        for row_id, row in found.rows.items():
            self._add_row(row_id, row)

    def _add_embedding(self, id: str, found: EmbeddingMeasurements) -> None:
        _put(self.per_episode, id, **found.hubness._asdict())
        _put(self.diagnostics, id, gram=found.first_gram, classes=found.first_classes)
        self._add_convergence(id, found.convergence)
        self.seconds[id] = found.seconds
        self.seconds[f"{id}/hubness"] = found.hubness_seconds

    def _add_row(self, id: str, found: RowMeasurements) -> None:
        _put(
            self.per_episode,
            id,
            accuracy=found.accuracy,
            true_probability=found.true_probability,
            per_class_accuracy=found.per_class_accuracy,
        )
        if found.detection:
            _put(self.per_episode, id, **found.detection._asdict())
        if found.predictions is not None:
            self.predictions[id] = found.predictions
        self._add_convergence(id, found.convergence)
        self.seconds[id] = found.seconds

    def _add_convergence(self, id: str, found: Convergence) -> None:
        _put(self.per_episode, id, steps=found.steps, converged=found.converged)
        _put(self.per_episode, id, objective=found.objective)
        _put(self.diagnostics, id, history=found.first_history)
        if found.descent_sums is not None:
            self.descents[id] = found.descent_sums

    def has_row(self, id: str) -> bool:
        """Tells whether a row was measured."""
        return f"{id}/accuracy" in self.per_episode

    def _fields(self, id: str, names: Iterable[str]) -> list[Any]:
        return [self.per_episode[f"{id}/{name}"] for name in names]

    def embedding(self, id: str) -> EmbeddingMeasurements:
        """Picks out an embedding's measurements."""
        return EmbeddingMeasurements(
            hubness=Hubness(*self._fields(id, Hubness._fields)),
            convergence=self._convergence(id),
            first_gram=self.diagnostics.get(f"{id}/gram"),
            first_classes=self.diagnostics.get(f"{id}/classes"),
            seconds=float(self.seconds[id]),
            hubness_seconds=float(self.seconds[f"{id}/hubness"]),
        )

    def row(self, id: str) -> RowMeasurements:
        """Picks out a row's measurements."""
        accuracy = self.per_episode[f"{id}/accuracy"]
        true_probability = self.per_episode.get(f"{id}/true_probability")
        if true_probability is None:
            true_probability = legacy.unknown_true_probabilities(len(accuracy))
        has_outliers = f"{id}/auroc" in self.per_episode
        return RowMeasurements(
            accuracy=accuracy,
            true_probability=true_probability,
            per_class_accuracy=self.per_episode.get(f"{id}/per_class_accuracy"),
            detection=Detection(*self._fields(id, Detection._fields)) if has_outliers else None,
            predictions=self.predictions.get(id),
            convergence=self._convergence(id),
            seconds=float(self.seconds[id]),
        )

    def _convergence(self, id: str) -> Convergence:
        return Convergence(
            steps=self.per_episode.get(f"{id}/steps"),
            converged=self.per_episode.get(f"{id}/converged"),
            objective=self.per_episode.get(f"{id}/objective"),
            first_history=self.diagnostics.get(f"{id}/history"),
            descent_sums=self.descents.get(id),
        )

    def measurements(self, variants: Iterable[Variant]) -> Measurements:
        """Picks out those of these rows that were measured, and their embeddings."""
        found = Measurements()
        for variant in variants:
            if self.has_row(variant.id):
                found.embeddings[variant.embedding_id] = self.embedding(variant.embedding_id)
                found.rows[variant.id] = self.row(variant.id)
        return found

    @classmethod
    def from_flat(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        """Undoes `flatten`."""
        named = cls()
        for key, array in arrays.items():
            group, _, name = key.partition("/")
            getattr(named, group)[name] = array
        return named


def flatten(found: Measurements) -> dict[str, Any]:
    """Puts measurements in one dictionary, under `GROUP/NAME`, to be saved or sent."""
    named = NamedArrays()
    named.add(found)
    return {
        f"{group}/{name}": array
        for group, arrays in vars(named).items()
        for name, array in arrays.items()
    }


def mean_descents(found: Measurements) -> dict[str, np.ndarray]:
    """Averages each descent over the episodes, to a (2, steps) mean and interval: `ID/descent`."""
    named, count, descents = NamedArrays(), found.episodes, {}
    named.add(found)
    for id, sums in named.descents.items():
        mean, mean_square = sums / count
        deviation = np.sqrt(np.maximum(mean_square - mean**2, 0))
        ci95 = deviation * (interval_factor(count) if count > 1 else 0)
        descents[f"{id}/descent"] = np.array([mean, ci95], np.float32)
    return descents


def descent_sums(diagnostics: Mapping[str, np.ndarray], id: str, count: int) -> np.ndarray | None:
    """Undoes `mean_descents` for one `ID` of `count` episodes; None if it has no descent."""
    if f"{id}/descent" not in diagnostics:
        return None
    mean, ci95 = diagnostics[f"{id}/descent"].astype(np.float64)
    variance = (ci95 / interval_factor(count)) ** 2 if count > 1 else 0
    return count * np.stack([mean, mean**2 + variance])
