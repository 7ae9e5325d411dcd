"""What is kept of computed episodes. Below, E is the number of consecutive episodes measured."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any, Self

import numpy as np

from hubjax.evaluation.variants import EmbeddingId, RowId
from hubjax.hubness import Hubness
from hubjax.math.statistics import Detection


def _concatenated(parts: Iterable[np.ndarray | None]) -> np.ndarray | None:
    arrays = [part for part in parts if part is not None]
    return np.concatenate(arrays) if arrays else None


def _joined_fields(records: Iterable[Any]) -> list[Any]:
    """Concatenates named tuples of arrays, field by field."""
    return [np.concatenate(arrays) for arrays in zip(*records, strict=True)]


@dataclasses.dataclass(frozen=True, kw_only=True, slots=True)
class Convergence:
    """How an iterative method ran. What the method does not report is None.

    Attributes:
        steps: (E,), like `converged` and `objective`: the method's `Diagnostics`.
        first_history: The objective at each step of episode 0, if that is among the episodes.
        descent_sums: (2, steps) sums over episodes of the objective's change since the first step,
            and of its square. They give the mean descent and its interval.
    """

    steps: np.ndarray | None = None
    converged: np.ndarray | None = None
    objective: np.ndarray | None = None
    first_history: np.ndarray | None = None
    descent_sums: np.ndarray | None = None

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """Puts consecutive parts together."""
        sums = [part.descent_sums for part in parts if part.descent_sums is not None]
        return cls(
            steps=_concatenated(part.steps for part in parts),
            converged=_concatenated(part.converged for part in parts),
            objective=_concatenated(part.objective for part in parts),
            first_history=parts[0].first_history,
            descent_sums=sum(sums[1:], sums[0]) if sums else None,
        )


@dataclasses.dataclass(frozen=True, kw_only=True, slots=True)
class EmbeddingMeasurements:
    """What one embedding gave.

    Attributes:
        hubness: (E,) values of each measure.
        first_gram: (n, n) inner products of the points of episode 0, if that is among the episodes
            and is small enough to draw.
        first_classes: (n,) the titles of those points' classes.
        seconds: The embedding's share of the wall time; `hubness_seconds` is that of the measures.
    """

    hubness: Hubness
    convergence: Convergence
    first_gram: np.ndarray | None
    first_classes: np.ndarray | None
    seconds: float
    hubness_seconds: float

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """Puts consecutive parts together."""
        return cls(
            hubness=Hubness(*_joined_fields(part.hubness for part in parts)),
            convergence=Convergence.join([part.convergence for part in parts]),
            first_gram=parts[0].first_gram,
            first_classes=parts[0].first_classes,
            seconds=sum(part.seconds for part in parts),
            hubness_seconds=sum(part.hubness_seconds for part in parts),
        )


@dataclasses.dataclass(frozen=True, kw_only=True, slots=True)
class RowMeasurements:
    """What one classifier gave after one embedding. The (E,) figures are in per cent.

    Attributes:
        true_probability: The mean probability that it gave to the true class.
        per_class_accuracy: None if the episodes are balanced, since it then equals the accuracy.
        detection: How well its novelty finds the outliers, if there are any.
        predictions: (E, n_Q) positions in the feature set's `classes`, if they are kept.
        seconds: The classifier's share of the wall time.
    """

    accuracy: np.ndarray
    true_probability: np.ndarray
    per_class_accuracy: np.ndarray | None = None
    detection: Detection | None = None
    predictions: np.ndarray | None = None
    convergence: Convergence = Convergence()
    seconds: float = 0.0

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """Puts consecutive parts together."""
        detections = [part.detection for part in parts if part.detection]
        return cls(
            accuracy=np.concatenate([part.accuracy for part in parts]),
            true_probability=np.concatenate([part.true_probability for part in parts]),
            per_class_accuracy=_concatenated(part.per_class_accuracy for part in parts),
            detection=Detection(*_joined_fields(detections)) if detections else None,
            predictions=_concatenated(part.predictions for part in parts),
            convergence=Convergence.join([part.convergence for part in parts]),
            seconds=sum(part.seconds for part in parts),
        )


@dataclasses.dataclass(frozen=True, slots=True)
class Measurements:
    """What some rows and their embeddings gave on the same consecutive episodes."""

    embeddings: dict[EmbeddingId, EmbeddingMeasurements] = dataclasses.field(default_factory=dict)
    rows: dict[RowId, RowMeasurements] = dataclasses.field(default_factory=dict)

    @property
    def episodes(self) -> int:
        """How many episodes were measured; 0 if there are no rows."""
        return len(next(iter(self.rows.values())).accuracy) if self.rows else 0

    @classmethod
    def join(cls, parts: Iterable[Self]) -> Self:
        """Puts together consecutive parts of the same rows. Empty parts are skipped."""
        parts = [part for part in parts if part.rows]
        if not parts:
            return cls()
        embeddings = {
            id: EmbeddingMeasurements.join([part.embeddings[id] for part in parts])
            for id in parts[0].embeddings
        }
        rows = {id: RowMeasurements.join([part.rows[id] for part in parts]) for id in parts[0].rows}
        return cls(embeddings, rows)

    def with_rows(self, other: Self) -> Self:
        """Adds the rows that `other` measured on the same episodes."""
        return type(self)(self.embeddings | other.embeddings, self.rows | other.rows)
