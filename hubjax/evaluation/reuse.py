"""Finds which of a study's rows a folder holds. They match by what decides them, not by id."""

import dataclasses
import json
from pathlib import Path
from typing import Any

import numpy as np

from hubjax.core.parameters import parameters_of
from hubjax.evaluation import tuning
from hubjax.evaluation.journal import revised_since
from hubjax.evaluation.measurements import Measurements
from hubjax.evaluation.plan import Plan
from hubjax.evaluation.results import Results, Row, descent_sums
from hubjax.evaluation.study import Study
from hubjax.evaluation.summary_file import read_summary, to_json, with_arrays
from hubjax.evaluation.variants import Variant


def _as_saved(value: Any) -> Any:
    return json.loads(to_json(value))


def _fingerprint(summary: dict[str, Any] | None) -> str | None:
    return summary["fingerprint"] if summary else None


class SavedRun:
    """A finished run, beside a study that may repeat or extend it.

    Attributes:
        is_covered: Whether the study has all its rows, so that replacing it loses nothing.
        is_same: Whether the study is that very run.
        revised: The methods of matching rows that have changed since.
        keeps_predictions: Whether it has predictions, which the study must then keep too.
    """

    def __init__(self, folder: Path, study: Study) -> None:
        self._folder, self._study = folder, study
        self._summary, self._results = read_summary(folder)
        self._choices = {choice.id: choice for choice in self._results.tuning}
        self._matches: dict[str, Row] = {}
        for plan, search in zip(study.plans, study.searches, strict=True):
            rows = self._rows_on(plan)
            for variant in plan.variants:
                same = (row for row in rows if self._is_of(row, variant, plan, search))
                if row := next(same, None):
                    self._matches[variant.id] = row
        self.is_same = self._summary.get("run_fingerprint") == study.fingerprint
        matched = {row.id for row in self._matches.values()}
        self.is_covered = self.is_same or matched == {row.id for row in self._results.rows}
        self._variants = [v for plan in study.plans for v in plan.variants]
        methods = (m for v in self._variants if v.id in self._matches for m in v.methods)
        self.revised = revised_since(self._summary.get("revisions", {}), methods)
        self.keeps_predictions = (folder / "predictions.npz").exists()
        self._arrays: Results | None = None

    def _rows_on(self, plan: Plan) -> list[Row]:
        """Picks the saved rows whose episodes are the plan's, or the first of them."""
        settings, rows = self._summary["settings"], self._results.rows
        if (
            _fingerprint(self._results.data) != _fingerprint(plan.data_summary)
            or settings.get("precision", "exact") != plan.settings.precision
            or settings.get("class_prior") != plan.named_prior
        ):
            return []
        counts = {row.protocol["episodes"] for row in rows}
        records = [
            _as_saved(plan.record(count)) for count in counts if count <= plan.protocol.count
        ]
        seeds = (row.swept.get("seed", settings.get("seed")) for row in rows)
        return [
            row
            for row, seed in zip(rows, seeds, strict=True)
            if row.protocol in records and seed == plan.protocol.seed
        ]

    def _is_of(self, row: Row, variant: Variant, plan: Plan, search: Plan | None) -> bool:
        if (row.embedding, row.classifier) != (variant.asked_embedding, variant.classifier.name):
            return False
        bases = (_fingerprint(data["base"]) for data in (self._results.data, plan.data_summary))
        if any(method.base_statistics() for method in variant.methods) and len(set(bases)) > 1:
            return False
        tried = [trial.tuned for trial in tuning.candidates(variant, self._study.tune)]
        if choice := self._choices.get(row.id):
            saved = [c["values"] for c in choice.candidates], choice.protocol, choice.data
            if not search or _as_saved([tried, search.record()]) != list(saved[:2]):
                return False
            if _fingerprint(choice.data) != _fingerprint(search.data_summary):
                return False
            variant = tuning.with_values(variant, choice.chosen, new_points=False)
        elif tried:
            return False
        added = {
            f"{method.name}.{field}": spec.default
            for method in variant.methods
            for field, spec in parameters_of(type(method)).items()
        }
        return _as_saved(added | row.parameters) == _as_saved(variant.parameters(plan.task))

    def load(self) -> None:
        """Reads the saved arrays. Until that has succeeded, no row is reused."""
        self._arrays = with_arrays(self._results, self._folder)

    def _reusable(self, variant: Variant) -> Row | None:
        row, saved = self._matches.get(variant.id), self._arrays
        if not row or not saved or f"{row.id}/accuracy" not in saved.per_episode:
            return None
        predicted = row.id in saved.predictions
        if not predicted and (self.keeps_predictions or self._study.settings.save_predictions):
            return None
        parts = (*variant.methods, self._study.plans[0].protocol)
        return row if all(p.is_versioned() and p.name not in self.revised for p in parts) else None

    @property
    def reused(self) -> int:
        """How many of the study's rows need not be computed from their first episode."""
        return sum(self._reusable(variant) is not None for variant in self._variants)

    @property
    def is_finished(self) -> bool:
        """Whether nothing is left to compute or to save."""
        return self.is_same and self.reused == len(self._variants)

    def choices(self) -> dict[str, tuning.Choice]:
        """The tuning that need not be repeated, by the study's ids."""
        rows = {variant.id: self._reusable(variant) for variant in self._variants}
        return {
            id: dataclasses.replace(self._choices[row.id], id=id)
            for id, row in rows.items()
            if row and row.id in self._choices
        }

    def measurements(self, plan: Plan) -> tuple[Measurements, int]:
        """Returns what can be reused for a plan, under its ids, and of how many episodes."""
        found, count, saved = Measurements(), 0, self._arrays
        for variant in plan.variants:
            if not saved or not (row := self._reusable(variant)):
                continue
            count = row.protocol["episodes"]
            for old, new in ((row.id, variant.id), (row.embedding_id, variant.embedding_id)):
                found.seconds[new] = saved.seconds[old]
                for field in ("per_episode", "diagnostics"):
                    for key, values in getattr(saved, field).items():
                        if (parts := key.rpartition("/"))[0] == old:
                            getattr(found, field)[f"{new}/{parts[2]}"] = values
                if (descent := found.diagnostics.pop(f"{new}/descent", None)) is not None:
                    found.descents[new] = descent_sums(descent, count)
            found.seconds[f"{new}/hubness"] = saved.seconds[f"{old}/hubness"]
            if row.id in saved.predictions:
                classes = plan.protocol.data.classes
                places = np.searchsorted(classes, saved.predictions[row.id])
                found.predictions[variant.id] = places.astype(np.min_scalar_type(len(classes)))
        return found, count
