"""Loads features from a path, a dictionary or a name."""

import dataclasses
import os
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hubjax.core.parameters import parameters_of
from hubjax.errors import InputError, MissingDataError, unknown_name
from hubjax.features.contents import Contents, ReadOptions, ReadRequest
from hubjax.features.feature_set import FeatureSet
from hubjax.features.formats import read_file
from hubjax.features.formats.objects import find_features
from hubjax.features.label_files import with_labels
from hubjax.features.splits import SPLIT_NAMES, find_split, split_files
from hubjax.files.paths import user_path
from hubjax.files.reading import read_errors

FeatureSource = str | os.PathLike[str] | Mapping[Any, Any] | FeatureSet

DIGITS = "digits"


def _read_path(location: Path, request: ReadRequest) -> Contents:
    split = request.split
    file = location if location.is_file() else None
    if location.is_dir():
        file = find_split(location, split)
    elif file is None and location.exists():
        raise InputError(f"{location} is not a regular file. Save the data to one first.")
    if file is None:
        problem = f"has no {split} split" if location.is_dir() else "does not exist"
        raise MissingDataError(
            f"{location} {problem}. Expected a feature file, or a folder with a file such as "
            f"{split}.npz, {split}.csv or {split}_features.pt."
        )
    found = read_file(file, request)
    splits, source = found.splits, f"{file}:{split}" if found.splits else str(file)
    if location.is_dir() and not splits:
        splits = tuple(name for name in SPLIT_NAMES if split_files(location, name))
    return dataclasses.replace(found, source=source, files=(file, *found.files), splits=splits)


def read_contents(
    source: FeatureSource, split: str, options: ReadOptions, *, labelled: bool
) -> Contents:
    """Reads a source without checking it. `labelled` says whether the caller needs labels."""
    if isinstance(source, FeatureSet):
        return source.contents
    if isinstance(source, Mapping):
        name = "a dictionary in memory"
        return dataclasses.replace(find_features(source, Path(name)), source=name)
    if not isinstance(source, str | os.PathLike) or source == "":
        raise InputError(
            "Give features as a path, 'digits' or hubjax.FeatureSet(features, labels)."
        )
    if source == DIGITS:
        from sklearn.datasets import load_digits  # Slow to import, and seldom needed.

        features, labels = load_digits(return_X_y=True)
        return Contents(features=features, labels=labels, source=DIGITS)
    location = user_path(source)
    with read_errors(location):
        request = ReadRequest(split, options, labelled)
        return with_labels(lambda asked: _read_path(location, asked), request)


def read_labelled(source: FeatureSource, split: str, options: ReadOptions) -> FeatureSet:
    """Loads labelled features, leaving any notes in `.contents.notes` in place of warning."""
    if isinstance(source, FeatureSet):
        return source
    return FeatureSet.from_contents(read_contents(source, split, options, labelled=True))


def load_features(path: FeatureSource, split: str = "test", **options: Any) -> FeatureSet:
    """Loads labelled features. Reading never runs code from a file.

    Args:
        path: A folder of splits, one file, "digits" for scikit-learn's 8 x 8 digits, or a
            dictionary that has `features` and `labels`, or each label's rows.
        split: Which split to take from a folder, or from one of EASY's files.
        **options: What settles an ambiguous file: `label_column`, `name_column`,
            `ignore_columns`, `header`, `delimiter`, `decimal` and `easy_splits`.

    Raises:
        InputError: The file is missing, damaged, or does not hold usable features.
    """
    for name in options.keys() - parameters_of(ReadOptions).keys():
        raise unknown_name("option", name, parameters_of(ReadOptions))
    data = read_labelled(path, split, ReadOptions(**options))
    for note in data.contents.notes if data is not path else ():
        warnings.warn(note, stacklevel=2)
    return data
