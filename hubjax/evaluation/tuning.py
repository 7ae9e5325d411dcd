"""Chooses hyper-parameters on episodes of the validation classes."""

import dataclasses
import os
from collections.abc import Collection, Sequence
from typing import Any

from hubjax.errors import InputError
from hubjax.evaluation import grids
from hubjax.evaluation.measurements import Measurements
from hubjax.evaluation.plan import Plan, make_plan
from hubjax.evaluation.settings import Settings
from hubjax.evaluation.variants import Variant, make_id
from hubjax.features import Contents, FeatureSet, read_labelled
from hubjax.features.class_features import NAMES_ENDING, read_class_features, with_class_features
from hubjax.files.paths import user_path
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

    id: str
    chosen: dict[str, Any]
    candidates: list[dict[str, Any]]
    protocol: dict[str, Any]
    data: dict[str, Any]


def _validation_names(settings: Settings) -> Contents:
    """The val classes' features, from beside the others' if those are a split's own file."""
    source = settings.class_features
    if isinstance(source, str | os.PathLike) and str(source).endswith(NAMES_ENDING):
        source = user_path(source).parent
    assert source is not None
    return read_class_features(source, "val")


def validation_set(settings: Settings, data: FeatureSet) -> FeatureSet:
    """Loads the val split beside the features that are evaluated."""
    if "val" not in data.contents.origin.splits or isinstance(settings.features, FeatureSet):
        raise InputError(
            f"tune needs a val split, and {data.source} has none beside it. Pass a folder "
            "with val.npz, of other classes, or an empty --tune= to use the values as they are."
        )
    for name in ("episode_file", "class_prior"):
        if getattr(settings, name):
            raise InputError(f"{name} does not apply to the val classes. Drop it, or drop tune.")
    found = read_labelled(settings.features, "val", settings).contents
    held_out = FeatureSet.from_contents(dataclasses.replace(found, features=data.align(found)))
    if settings.class_features is not None:
        held_out = with_class_features(held_out, _validation_names(settings))
    if held_out.summary()["fingerprint"] == data.summary()["fingerprint"]:
        raise InputError("tune would choose on the very rows that it reports on. Use split=test.")
    return held_out


def with_values(row: Variant, values: dict[str, Any], *, new_points: bool) -> Variant:
    """Gives a row's methods these values. With `new_points`, its embedding gets its own id."""
    own = grids.part_for(values, row.embedding) if new_points else {}
    return dataclasses.replace(
        row,
        embedding=grids.with_values(row.embedding, values),
        classifier=grids.with_values(row.classifier, values),
        embedding_id=make_id(row.embedding_id, own),
        tuned=values,
    )


def candidates(row: Variant, grid: grids.Grid) -> list[Variant]:
    """Makes the row at each combination of the values that concern it."""
    own = grids.part_for(grid, row.embedding, row.classifier)
    tried = [with_values(row, values, new_points=True) for values in grids.points(own) if values]
    return [dataclasses.replace(trial, id=make_id(row.id, trial.tuned)) for trial in tried]


def search_plan(plan: Plan, grid: grids.Grid, held_out: FeatureSet) -> Plan | None:
    """Plans every candidate of every row that has any, on shared validation episodes."""
    if not (trials := [trial for row in plan.variants for trial in candidates(row, grid)]):
        return None
    embeddings = list(dict.fromkeys(trial.embedding for trial in trials))
    classifiers = list(dict.fromkeys(trial.classifier for trial in trials))
    settings = dataclasses.replace(
        plan.settings,
        embeddings=embeddings,
        classifiers=classifiers,
        episodes=plan.settings.tune_episodes,
        baseline="",
        save_predictions=False,
    )
    checked = make_plan(settings, held_out, plan.base, embeddings, classifiers, plan.shape)
    return dataclasses.replace(checked, variants=trials)


def remaining(search: Plan, plan: Plan, grid: grids.Grid, known: Collection[str]) -> Plan:
    """Leaves out the candidates of the rows whose choice is known."""
    rows = (row for row in plan.variants if row.id not in known)
    return dataclasses.replace(search, variants=[t for row in rows for t in candidates(row, grid)])


def choice_for(row: Variant, grid: grids.Grid, search: Plan, found: Measurements) -> Choice:
    """Picks a row's best values from the measurements of its candidates."""
    tried: list[dict[str, Any]] = []
    for trial in candidates(row, grid):
        mean, ci95, _ = estimate(found.per_episode[f"{trial.id}/accuracy"])
        tried.append({"values": trial.tuned, "accuracy": mean, "ci95": ci95})
    return Choice(
        id=row.id,
        # Rounded, so that the order of a sum does not break a tie.
        chosen=max(tried, key=lambda c: round(c["accuracy"], 9))["values"],
        candidates=tried,
        protocol=search.record(),
        data={key: search.data_summary[key] for key in ("source", "fingerprint")},
    )


def tuned(plan: Plan, choices: Sequence[Choice]) -> Plan:
    """Returns the plan with each row at its chosen values."""
    chosen = {choice.id: choice.chosen for choice in choices}
    values = {row.id: chosen.get(row.id, {}) for row in plan.variants}

    def at_best(row: Variant) -> Variant:
        peers = (other for other in plan.variants if other.group == row.group)
        variants = {grids.with_values(other.embedding, values[other.id]) for other in peers}
        return with_values(row, values[row.id], new_points=len(variants) > 1)

    return dataclasses.replace(plan, variants=list(map(at_best, plan.variants)))
