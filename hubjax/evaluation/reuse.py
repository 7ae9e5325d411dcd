"""Finds which of a study's rows a folder holds. They match by what decides them, not by id."""

import dataclasses
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from hubjax.core.parameters import parameters_of
from hubjax.episodes.replay import episode_file_name, first_redrawn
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


def _names(row: Row) -> tuple[str, str]:
    return row.embedding, row.classifier


def _first_difference(saved: Mapping[str, Any], now: Mapping[str, Any]) -> str | None:
    """Words the first setting in which a saved row differs from the one that is asked for."""
    for name in {**saved, **now}:
        if saved.get(name) == now.get(name):
            continue
        if name == "source":
            return "the plugin that defines its protocol has changed"
        if name == "episodes_fingerprint":
            return "it has other episodes than the episode file"
        return f"it has {name}={saved.get(name)}, and this run has {now.get(name)}"
    return None


class SavedRun:
    """A finished run, beside a study that may repeat or extend it.

    Attributes:
        is_same: Whether the study is that very run.
        revised: The methods of matching rows that have changed since.
        keeps_predictions: Whether it has predictions, which the study must then keep too.
    """

    def __init__(self, folder: Path, study: Study) -> None:
        self._folder, self._study = folder, study
        self._summary, self._results = read_summary(folder)
        self._choices = {choice.id: choice for choice in self._results.tuning}
        self._records: dict[tuple[object, int], dict[str, Any]] = {}
        self._matches: dict[str, Row] = {}
        for plan, search in zip(study.plans, study.searches, strict=True):
            rows = [row for row in self._results.rows if not self._other_episodes(row, plan)]
            for variant in plan.variants:
                same = (row for row in rows if not self._other_methods(row, variant, plan, search))
                if row := next(same, None):
                    self._matches[variant.id] = row
        self.is_same = self._summary.get("run_fingerprint") == study.fingerprint
        self._variants = [v for plan in study.plans for v in plan.variants]
        methods = (m for v in self._variants if v.id in self._matches for m in v.methods)
        self.revised = revised_since(self._summary.get("revisions", {}), methods)
        self.keeps_predictions = (folder / "predictions.npz").exists()
        self._arrays: Results | None = None

    def _record(self, plan: Plan, episodes: int) -> dict[str, Any]:
        """Returns `plan.record`, which may read an episode file, and so is kept."""
        if (plan.identity, episodes) not in self._records:
            self._records[plan.identity, episodes] = _as_saved(plan.record(episodes))
        return self._records[plan.identity, episodes]

    def _other_episodes(self, row: Row, plan: Plan) -> str | None:
        """Says why a saved row's episodes are not the plan's, or the first of them."""
        settings, count = self._summary["settings"], row.protocol["episodes"]
        if _fingerprint(self._results.data) != _fingerprint(plan.data_summary):
            return f"it is of other features, which were read from {self._results.data['source']}"
        if settings.get("class_prior") != plan.named_prior:
            return "it has another class_prior"
        saved = row.protocol | {
            "seed": row.swept.get("seed", settings.get("seed")),
            "precision": settings.get("precision", "exact"),
        }
        now = self._record(plan, min(count, plan.protocol.count)) | {
            "seed": plan.protocol.seed,
            "precision": plan.settings.precision,
        }
        return _first_difference(saved, now)

    def _other_methods(
        self, row: Row, variant: Variant, plan: Plan, search: Plan | None
    ) -> str | None:
        """Says why a saved row's methods are not the variant's."""
        if _names(row) != (variant.asked_embedding, variant.classifier.name):
            return "it has other methods"
        bases = (_fingerprint(data["base"]) for data in (self._results.data, plan.data_summary))
        if any(method.base_statistics() for method in variant.methods) and len(set(bases)) > 1:
            return "it has other base features"
        tried = [trial.tuned for trial in tuning.candidates(variant, self._study.tune)]
        if choice := self._choices.get(row.id):
            saved = [[c["values"] for c in choice.candidates], choice.protocol]
            if not search or _as_saved([tried, search.record()]) != saved:
                return "it was tuned among other values, or on other episodes"
            if _fingerprint(choice.data) != _fingerprint(search.data_summary):
                return "it was tuned on other features"
            variant = tuning.with_values(variant, choice.chosen, new_points=False)
        elif tried:
            return "it was not tuned"
        added = {
            f"{method.name}.{field}": spec.default
            for method in variant.methods
            for field, spec in parameters_of(type(method)).items()
        }
        return _first_difference(
            _as_saved(added | row.parameters), _as_saved(variant.parameters(plan.task))
        )

    def _why_unmatched(self, row: Row) -> str | None:
        """Compares a saved row with what comes nearest to it in the study."""
        for plan, search in zip(self._study.plans, self._study.searches, strict=True):
            if self._other_episodes(row, plan):
                continue
            for variant in plan.variants:
                if _names(row) == (variant.asked_embedding, variant.classifier.name):
                    return self._other_methods(row, variant, plan, search)
            return "this run lacks that pair of methods"
        return self._other_episodes(row, self._study.plans[0])

    def _redrawn_episode(self) -> int | None:
        """Finds the first saved episode that a user's protocol now draws in another way."""
        for plan in self._study.plans:
            rows = (self._matches[v.id] for v in plan.variants if v.id in self._matches)
            if plan.protocol.is_built_in() or not (row := next(rows, None)):
                continue
            shape = {name: value for name, value in row.swept.items() if "." not in name}
            path = self._folder / episode_file_name(shape)
            if path.exists() and (number := first_redrawn(path, plan.protocol)) is not None:
                return number
        return None

    def what_would_be_lost(self) -> str | None:
        """Says what the saved run has that the study would not give again; None if nothing."""
        matched = {row.id for row in self._matches.values()}
        for row in self._results.rows:
            if row.id not in matched and not self.is_same:
                return f"the row {row.id}: {self._why_unmatched(row)}"
        if (number := self._redrawn_episode()) is not None:
            name = self._study.plans[0].protocol.name
            return f"episode {number}: the protocol {name} now draws other rows for it"
        return None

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
        return found.completed(), count
