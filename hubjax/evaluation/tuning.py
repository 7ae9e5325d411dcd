"""Chooses hyper-parameters on episodes of the validation classes."""

import dataclasses
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from hubjax.evaluation import grids
from hubjax.evaluation.data import Data
from hubjax.evaluation.measurements import Measurements
from hubjax.evaluation.plan import Plan, make_plan
from hubjax.evaluation.settings import Settings
from hubjax.evaluation.variants import EmbeddingId, RowId, Variant, make_id
from hubjax.math.statistics import estimate


@dataclasses.dataclass(frozen=True, kw_only=True)
class Choice:
    """How one row was tuned.

    Attributes:
        id: The row's.
        chosen: The first of the values with the highest validation accuracy.
        candidates: The `values`, `accuracy` and `ci95` of each that was tried.
        protocol: What decided the validation episodes.
        data: The source and fingerprint of the validation features.
    """

    id: RowId
    chosen: dict[str, Any]
    candidates: list[dict[str, Any]]
    protocol: dict[str, Any]
    data: dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Search:
    """The tuning of one plan.

    Attributes:
        trials: For each row that is tuned, that row at every combination of its values.
        plan: All trials, on shared validation episodes.
    """

    trials: dict[RowId, list[Variant]]
    plan: Plan

    def plan_without(self, known: Collection[RowId]) -> Plan:
        """Returns the plan without the trials of the rows whose choice is already known."""
        return self.plan.with_variants(
            trial for id, trials in self.trials.items() if id not in known for trial in trials
        )

    def choose(self, found: Measurements, known: Mapping[RowId, Choice]) -> list[Choice]:
        """Returns each row's choice: the known one, or else the best of its measured trials."""
        return [known.get(id) or self._best(id, found) for id in self.trials]

    def _best(self, id: RowId, found: Measurements) -> Choice:
        candidates: list[dict[str, Any]] = []
        for trial in self.trials[id]:
            mean, ci95, _ = estimate(found.rows[trial.id].accuracy)
            candidates.append({"values": trial.tuned, "accuracy": mean, "ci95": ci95})
        # Rounded, so that the order of a sum does not break a tie.
        best = max(candidates, key=lambda candidate: round(candidate["accuracy"], 9))
        return Choice(
            id=id,
            chosen=best["values"],
            candidates=candidates,
            protocol=self.plan.record(),
            data={key: self.plan.data.summary[key] for key in ("source", "fingerprint")},
        )


def with_values(row: Variant, values: dict[str, Any]) -> Variant:
    """Gives a row's methods these tuned values. Its ids stay as they are."""
    return dataclasses.replace(
        row,
        embedding=grids.with_values(row.embedding, values),
        classifier=grids.with_values(row.classifier, values),
        tuned=values,
    )


def _with_own_embedding_id(row: Variant) -> Variant:
    """Adds the embedding's tuned values to its id, so that other rows do not share its points."""
    own_values = grids.entries_for(row.tuned, row.embedding)
    return dataclasses.replace(row, embedding_id=EmbeddingId(make_id(row.embedding_id, own_values)))


def _trials(row: Variant, grid: grids.Grid) -> list[Variant]:
    """Makes the row at each combination of the values that concern it."""
    own_grid = grids.entries_for(grid, row.embedding, row.classifier)
    if not own_grid:
        return []
    trials = []
    for values in grids.combinations(own_grid):
        trial = _with_own_embedding_id(with_values(row, values))
        trials.append(dataclasses.replace(trial, id=RowId(make_id(row.id, values))))
    return trials


def plan_search(
    settings: Settings, plan: Plan, grid: grids.Grid, validation: Data | None
) -> Search | None:
    """Plans the trials of a plan's rows. Returns None if it has nothing to tune."""
    trials = {row.id: own for row in plan.variants if (own := _trials(row, grid))}
    if not trials or validation is None:
        return None
    all_trials = [trial for own in trials.values() for trial in own]
    embeddings = list(dict.fromkeys(trial.embedding for trial in all_trials))
    classifiers = list(dict.fromkeys(trial.classifier for trial in all_trials))
    # Listed as objects, a method that cannot run on the validation episodes is an error.
    for_validation = dataclasses.replace(
        settings,
        embeddings=embeddings,
        classifiers=classifiers,
        episodes=settings.tune_episodes,
        baseline="",
    )
    checked = make_plan(for_validation, validation, embeddings, classifiers, plan.shape)
    return Search(trials, checked.with_variants(all_trials))


def with_choices(plan: Plan, choices: Sequence[Choice]) -> Plan:
    """Returns the plan with each row at its chosen values."""
    chosen = {choice.id: choice.chosen for choice in choices}
    tuned = [with_values(row, chosen.get(row.id, {})) for row in plan.variants]
    rows = []
    for row in tuned:
        # The classifiers after one embedding may each have chosen other values for it.
        embeddings = {other.embedding for other in tuned if other.group == row.group}
        rows.append(_with_own_embedding_id(row) if len(embeddings) > 1 else row)
    return plan.with_variants(rows)
