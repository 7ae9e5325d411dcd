"""Runs pipelines over many episodes: settings → study → measurements → results → files."""

import warnings
from collections.abc import Callable
from typing import Any

from hubjax.evaluation.results import Results
from hubjax.evaluation.runner import run
from hubjax.evaluation.saving import claim_folder
from hubjax.evaluation.study import make_study
from hubjax.evaluation.summary_file import load_results
from hubjax.features import FeatureSource

__all__ = ["Results", "claim_folder", "evaluate", "load_results", "make_study", "run"]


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
            and `tune` to lists of values. Nothing is saved unless `output_dir` is given, except
            for the features of `images`.

    Raises:
        InputError: The data or a setting cannot be used.
    """
    study = make_study(features=features, **settings)
    with claim_folder(study.settings.output_dir, study) as folder:
        for note in study.notes:
            warnings.warn(note, stacklevel=2)
        results = run(study, progress, folder)
        if folder:
            folder.save(results)
    return results
