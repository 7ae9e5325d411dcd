"""Loads features from a path, a dictionary, a data frame or a name."""

import os
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hubjax.core.parameters import parameters_of
from hubjax.errors import InputError, MissingDataError, unknown_name
from hubjax.features.contents import Contents, Origin, ReadOptions, ReadRequest
from hubjax.features.feature_set import FeatureSet
from hubjax.features.formats import read_file
from hubjax.features.formats.frames import DataFrame, read_frame
from hubjax.features.formats.objects import find_features
from hubjax.features.formats.parquet import read_shards
from hubjax.features.formats.svmlight import SparseContents, same_indices
from hubjax.features.label_files import with_labels
from hubjax.features.splits import SPLIT_NAMES, find_split, split_files
from hubjax.files.paths import user_path
from hubjax.files.reading import read_errors

FeatureSource = str | os.PathLike[str] | Mapping[Any, Any] | DataFrame | FeatureSet

DIGITS = "digits"


def is_feature_source(source: object) -> bool:
    """Tells what `read_contents` takes from a bare array."""
    return isinstance(source, str | os.PathLike | Mapping | FeatureSet | Contents)


def _read_path(location: Path, request: ReadRequest) -> Contents:
    split = request.split
    files = [location] if location.is_file() else []
    if location.is_dir():
        files = find_split(location, split)
    elif not files and location.exists():
        raise InputError(f"{location} is not a regular file. Save the data to one first.")
    if not files:
        problem = f"has no {split} split" if location.is_dir() else "does not exist"
        raise MissingDataError(
            f"{location} {problem}. Expected a feature file, or a folder with a file such as "
            f"{split}.npz, {split}.csv or {split}_features.pt."
        )
    found = read_shards(files, request) if files[1:] else read_file(files[0], request)
    file = f"{files[0]} to {files[-1].name}" if files[1:] else files[0]
    splits, source = found.origin.splits, f"{file}:{split}" if found.origin.splits else str(file)
    if location.is_dir() and not splits:
        splits = tuple(name for name in SPLIT_NAMES if split_files(location, name))
    found = found.with_origin(source=source, files=(*files, *found.origin.files), splits=splits)
    if isinstance(found, SparseContents):  # Another split may reach a higher index.
        others = [path for name in splits for path in split_files(location, name)]
        alike = [path for path in others if path.suffix == files[0].suffix and path not in files]
        return same_indices([found, *(read_file(path, request) for path in alike)])[0]
    return found


def read_contents(
    source: FeatureSource | Contents, split: str, options: ReadOptions, *, labelled: bool
) -> Contents:
    """Reads a source without checking it. `labelled` says whether the caller needs labels."""
    if isinstance(source, FeatureSet | Contents):
        return source.contents if isinstance(source, FeatureSet) else source
    request = ReadRequest(split, options, labelled)
    if isinstance(source, Mapping):
        name = "a dictionary in memory"
        found = find_features(source, Path(name)).with_origin(source=name)
        return with_labels(lambda _: found, request)
    if isinstance(source, DataFrame):
        return with_labels(lambda asked: read_frame(source, asked), request)
    if not isinstance(source, str | os.PathLike) or source == "":
        raise InputError(
            "Give features as a path, 'digits', a table or hubjax.FeatureSet(features, labels)."
        )
    if source == DIGITS:
        from sklearn.datasets import load_digits  # Slow to import, and seldom needed.

        features, labels = load_digits(return_X_y=True)
        return Contents(features=features, labels=labels, origin=Origin(DIGITS))
    location = user_path(source)
    with read_errors(location):
        return with_labels(lambda asked: _read_path(location, asked), request)


def read_labelled(source: FeatureSource, split: str, options: ReadOptions) -> FeatureSet:
    """Loads labelled features, and leaves any notes in `.contents.origin` instead of warning."""
    if isinstance(source, FeatureSet):
        return source
    return FeatureSet.from_contents(read_contents(source, split, options, labelled=True))


def load_features(path: FeatureSource, split: str = "test", **options: Any) -> FeatureSet:
    """Loads labelled features. Reading never runs code from a file.

    Args:
        path: A folder of splits, one file, "digits" for scikit-learn's 8 x 8 digits, a pandas
            DataFrame, or a dictionary that has `features` and `labels`, or each label's rows.
        split: Which split to take from a folder, or from one of EASY's files.
        **options: What settles an ambiguous file: `label_column`, `name_column`,
            `ignore_columns`, `keep_columns`, `labels`, `header`, `delimiter`, `decimal` and
            `easy_splits`.

    Raises:
        InputError: The file is missing, damaged, or does not hold usable features.
    """
    for name in options.keys() - parameters_of(ReadOptions).keys():
        raise unknown_name("option", name, parameters_of(ReadOptions))
    data = read_labelled(path, split, ReadOptions(**options))
    for note in data.contents.origin.notes if data is not path else ():
        warnings.warn(note, stacklevel=2)
    return data
