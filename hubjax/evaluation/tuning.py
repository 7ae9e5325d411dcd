"""Chooses hyper-parameters on episodes of the validation classes."""

import dataclasses
from typing import Any

from hubjax.errors import InputError
from hubjax.evaluation import grids
from hubjax.evaluation.measurements import Measurements
from hubjax.evaluation.pairs import Pair, make_id
from hubjax.evaluation.plan import Inputs, Plan, make_plan
from hubjax.evaluation.settings import Settings
from hubjax.features import FeatureSet, read_labelled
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


def validation_inputs(settings: Settings, inputs: Inputs) -> Inputs:
    """The val split beside the features that are evaluated."""
    if "val" not in inputs.data.contents.splits or isinstance(settings.features, FeatureSet):
        raise InputError(
            f"tune needs a val split, and {inputs.data.source} has none beside it. Pass a folder "
            "with val.npz, of other classes, or an empty --tune= to use the values as they are."
        )
    for name in ("episode_file", "class_prior"):
        if getattr(settings, name):
            raise InputError(f"{name} does not apply to the val classes. Drop it, or drop tune.")
    found = read_labelled(settings.features, "val", settings).contents
    aligned = dataclasses.replace(found, features=inputs.data.align(found))
    held_out = Inputs(FeatureSet.from_contents(aligned), inputs.base)
    if held_out.summary["fingerprint"] == inputs.summary["fingerprint"]:
        raise InputError("tune would choose on the very rows that it reports on. Use split=test.")
    return held_out


def _with_values(pair: Pair, values: dict[str, Any], *, new_points: bool) -> Pair:
    own = grids.part_for(values, pair.embedding) if new_points else {}
    return dataclasses.replace(
        pair,
        embedding=grids.with_values(pair.embedding, values),
        classifier=grids.with_values(pair.classifier, values),
        embedding_id=make_id(pair.embedding_id, own),
        tuned=values,
    )


def _candidates(pair: Pair, grid: grids.Grid) -> list[Pair]:
    own = grids.part_for(grid, pair.embedding, pair.classifier)
    tried = [_with_values(pair, values, new_points=True) for values in grids.points(own) if values]
    return [dataclasses.replace(trial, id=make_id(pair.id, trial.tuned)) for trial in tried]


def trial_plan(plan: Plan, grid: grids.Grid, held_out: Inputs) -> Plan | None:
    """Every candidate of every pair that has any, on shared validation episodes."""
    if not (trials := [trial for pair in plan.pairs for trial in _candidates(pair, grid)]):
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
    checked = make_plan(settings, held_out, embeddings, classifiers, plan.shape)
    return dataclasses.replace(checked, pairs=trials)


def choose(
    plan: Plan, grid: grids.Grid, trials: Plan, found: Measurements
) -> tuple[Plan, list[Choice]]:
    """The plan with each pair's best values, and the record of each choice."""
    choices = {}
    for pair in plan.pairs:
        candidates: list[dict[str, Any]] = []
        for trial in _candidates(pair, grid):
            mean, ci95, _ = estimate(found.per_episode[f"{trial.id}/accuracy"])
            candidates.append({"values": trial.tuned, "accuracy": mean, "ci95": ci95})
        if candidates:
            choices[pair.id] = Choice(
                id=pair.id,
                # Rounded, so that the order of a sum does not break a tie.
                chosen=max(candidates, key=lambda c: round(c["accuracy"], 9))["values"],
                candidates=candidates,
                protocol=trials.sampler.protocol(),
                data={key: trials.inputs.summary[key] for key in ("source", "fingerprint")},
            )
    values = {pair.id: choices[pair.id].chosen if pair.id in choices else {} for pair in plan.pairs}

    def tuned(pair: Pair) -> Pair:
        peers = (other for other in plan.pairs if other.group == pair.group)
        variants = {grids.with_values(other.embedding, values[other.id]) for other in peers}
        return _with_values(pair, values[pair.id], new_points=len(variants) > 1)

    return dataclasses.replace(plan, pairs=list(map(tuned, plan.pairs))), list(choices.values())
