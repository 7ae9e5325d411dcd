"""Decides which saved rows may be reused, whether a journal or a finished run holds them."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from hubjax.episodes import Protocol
from hubjax.evaluation.measurements import EmbeddingMeasurements, Measurements, RowMeasurements
from hubjax.evaluation.plan import Plan
from hubjax.evaluation.revisions import Revisions, revised_since
from hubjax.evaluation.tuning import Choice
from hubjax.evaluation.variants import RowId, Variant


class SavedRow(NamedTuple):
    """What a row's two methods gave on the first episodes of its plan."""

    embedding: EmbeddingMeasurements
    classifier: RowMeasurements


@dataclasses.dataclass(frozen=True)
class SavedRows:
    """Saved rows that have the settings, data and episodes of rows of this run.

    Attributes:
        rows: By their ids in this run.
        revisions: Those that each of the files with these rows records.
    """

    rows: dict[RowId, SavedRow] = dataclasses.field(default_factory=dict)
    revisions: list[Revisions | None] = dataclasses.field(default_factory=list)

    def revised_methods(self, variants: Sequence[Variant]) -> set[str]:
        """Names the methods of these rows that have changed since the rows were saved."""
        methods = [method for v in variants if v.id in self.rows for method in v.methods]
        return {name for saved in self.revisions for name in revised_since(saved, methods)}

    def reusable(
        self, variants: Sequence[Variant], protocol: Protocol, needs_predictions: bool
    ) -> dict[RowId, SavedRow]:
        """Picks the rows whose code has not changed since, and that have all that is wanted."""
        revised, reusable = self.revised_methods(variants), {}
        for variant in variants:
            row = self.rows.get(variant.id)
            if row is None or (needs_predictions and row.classifier.predictions is None):
                continue
            # A class that comes from no package or plugin may have changed without a trace.
            is_versioned = all(part.is_versioned() for part in (*variant.methods, protocol))
            if is_versioned and not any(method.name in revised for method in variant.methods):
                reusable[variant.id] = row
        return reusable


def measurements_of(plan: Plan, rows: Mapping[RowId, SavedRow]) -> Measurements:
    """Collects those of a plan's rows that are among the saved ones."""
    found = Measurements()
    for variant in plan.variants:
        if variant.id in rows:
            found.embeddings[variant.embedding_id], found.rows[variant.id] = rows[variant.id]
    return found


@dataclasses.dataclass(frozen=True, kw_only=True)
class SavedWork:
    """What an output folder gives to a study. By default it is nothing.

    Attributes:
        finished_rows: The reusable rows of the finished run that it holds.
        choices: How those rows were tuned.
        journal_folder: Where unfinished episodes are found and kept.
        keeps_predictions: Whether predictions are asked for, or the finished run has some, which
            would be lost without them.
        overwrite: Whether saved figures that no longer hold are dropped, and not an error.
    """

    finished_rows: Mapping[RowId, SavedRow] = dataclasses.field(default_factory=dict)
    choices: Mapping[RowId, Choice] = dataclasses.field(default_factory=dict)
    journal_folder: Path | None = None
    keeps_predictions: bool = False
    overwrite: bool = False
