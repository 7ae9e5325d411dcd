"""Runs methods over many episodes. Only this package batches, shards and compiles."""

import warnings
from collections.abc import Callable
from typing import Any

from hubjax.errors import unknown_name
from hubjax.evaluation.plan import Plan, make_plan
from hubjax.evaluation.processes import is_writer
from hubjax.evaluation.results import Results, Row
from hubjax.evaluation.runner import run
from hubjax.evaluation.saving import check_output_dir, save_results
from hubjax.evaluation.settings import Settings
from hubjax.features import FeatureSource
from hubjax.parameters import parameters_of

__all__ = [
    "Plan",
    "Results",
    "Row",
    "Settings",
    "check_output_dir",
    "evaluate",
    "make_plan",
    "run",
    "save_results",
]


def evaluate(
    features: FeatureSource = "digits",
    *,
    progress: Callable[[int], object] | None = None,
    **settings: Any,
) -> Results:
    """Runs every embedding with every classifier on the same episodes, as `hubjax evaluate` does.

    Args:
        features: A folder of splits, a file, "digits" or a `FeatureSet`.
        progress: Called with the number of episodes in each batch as it finishes.
        **settings: The command's flags, by the same names. `embeddings` and `classifiers` take
            names or method objects, and `parameters` maps "METHOD.FIELD" to a value. Nothing is
            saved unless `output_dir` is given.

    Raises:
        InputError: The data or a setting cannot be used.
    """
    for name in settings.keys() - parameters_of(Settings).keys():
        raise unknown_name("setting", name, parameters_of(Settings))
    plan = make_plan(Settings(features=features, **settings))
    for note in plan.notes:
        warnings.warn(note, stacklevel=2)
    output_dir = plan.settings.output_dir if is_writer() else None
    if output_dir:
        check_output_dir(output_dir, plan)
    results = run(plan, progress)
    if output_dir:
        save_results(output_dir, plan, results)
    return results
