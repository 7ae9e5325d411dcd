"""From a path, a dictionary or a name to the features that it stands for."""

import dataclasses
import os
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hubjax.core.parameters import parameters_of
from hubjax.errors import InputError, MissingDataError, unknown_name
from hubjax.features.contents import Contents, ReadOptions
from hubjax.features.feature_set import FeatureSet
from hubjax.features.formats.easy import from_easy
from hubjax.features.formats.hdf5 import read_hdf5
from hubjax.features.formats.objects import find_features
from hubjax.features.formats.parquet import read_parquet
from hubjax.features.formats.text_tables import read_table
from hubjax.features.splits import SPLIT_NAMES, find_split, split_files
from hubjax.files.paths import user_path
from hubjax.files.recognition import format_of
from hubjax.files.stored_objects import OBJECT_READERS, as_array, is_array, read_object

FeatureSource = str | os.PathLike[str] | Mapping[Any, Any] | FeatureSet

DIGITS = "digits"


def _with_labels_file(found: Contents, path: Path) -> Contents:
    """Adds the labels of `X_labels.npy` to the bare array of `X_features.npy`."""
    other = path.with_name("labels".join(path.name.rsplit("features", 1)))
    if other == path or not other.is_file():
        pair = f"test_features{path.suffix} and test_labels{path.suffix}"
        hint = f"Name a pair of files like {pair}, in one folder, and pass the first."
        return dataclasses.replace(found, no_labels=hint)
    kind = format_of(other)
    if kind not in OBJECT_READERS or not is_array(stored := read_object(other, kind)):
        raise InputError(f"{other} does not hold a single array. Save the labels alone in it.")
    return dataclasses.replace(found, labels=as_array(stored, other), files=(other,))


def _read_file(path: Path, split: str, options: ReadOptions, labelled: bool) -> Contents:
    kind = format_of(path)
    if kind == "hdf5":
        return read_hdf5(path)
    if kind not in OBJECT_READERS:
        reader = read_parquet if kind == "parquet" else read_table
        return reader(path, options, labelled=labelled)
    stored = read_object(path, kind)
    found = find_features(stored, path, named_arrays=kind in ("npz", "safetensors"))
    if not is_array(stored):
        return found
    found = _with_labels_file(found, path)
    if found.labels is None and found.features.ndim == 3:
        return from_easy(found.features, path, split, options.easy_splits)
    return found


def _read_path(location: Path, split: str, options: ReadOptions, labelled: bool) -> Contents:
    file = location if location.is_file() else None
    if location.is_dir():
        file = find_split(location, split)
    elif file is None and location.exists():
        raise InputError(f"{location} is not a regular file. Save the data to one first.")
    if file is None:
        problem = f"has no {split} split" if location.is_dir() else "does not exist"
        raise MissingDataError(
            f"{location} {problem}. Expected a feature file, or a folder with {split}.npz or "
            "another layout of docs/formats.md."
        )
    found = _read_file(file, split, options, labelled)
    splits, source = found.splits, f"{file}:{split}" if found.splits else str(file)
    if location.is_dir() and not splits:
        splits = tuple(name for name in SPLIT_NAMES if split_files(location, name))
    return dataclasses.replace(found, source=source, files=(file, *found.files), splits=splits)


def read_contents(
    source: FeatureSource, split: str, options: ReadOptions, *, labelled: bool
) -> Contents:
    """Whatever a source holds. `labelled` says whether the caller needs labels."""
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
    try:
        return _read_path(location, split, options, labelled)
    except OSError as error:
        raise InputError(f"Cannot read {error.filename or location}: {error.strerror}.") from None


def read_labelled(source: FeatureSource, split: str, options: ReadOptions) -> FeatureSet:
    """`load_features`, with the notes left in `.contents.notes`."""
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
