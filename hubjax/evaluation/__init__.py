"""Runs methods over many episodes. Only this package batches, shards and compiles."""

import warnings
from collections.abc import Callable
from typing import Any

from hubjax.core.parameters import parameters_of
from hubjax.errors import unknown_name
from hubjax.evaluation.results import Results, Row
from hubjax.evaluation.runner import run
from hubjax.evaluation.saving import claimed, save_results
from hubjax.evaluation.settings import Settings
from hubjax.evaluation.study import Study, make_study
from hubjax.features import FeatureSource
from hubjax.files.paths import user_path
from hubjax.runtime.processes import is_writer

__all__ = [
    "Results",
    "Row",
    "Settings",
    "Study",
    "claimed",
    "evaluate",
    "make_study",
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
            names or method objects, and `parameters` maps "METHOD.FIELD" to a value, and `sweep`
            and `tune` to lists of values. Nothing is saved unless `output_dir` is given.

    Raises:
        InputError: The data or a setting cannot be used.
    """
    for name in settings.keys() - parameters_of(Settings).keys():
        raise unknown_name("setting", name, parameters_of(Settings))
    study = make_study(Settings(features=features, **settings))
    for note in study.notes:
        warnings.warn(note, stacklevel=2)
    if not (output_dir := study.settings.output_dir) or not is_writer():
        return run(study, progress)
    with claimed(user_path(output_dir), study) as unfinished:
        results = run(study, progress, unfinished)
        save_results(user_path(output_dir), study, results)
    return results
