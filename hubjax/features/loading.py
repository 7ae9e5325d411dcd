"""Finds a split's file, recognises its format by content, and reads it."""

import os
import zipfile
from pathlib import Path

import numpy as np

from hubjax.errors import InputError, MissingDataError
from hubjax.features.feature_set import FeatureSet
from hubjax.features.numpy_files import DAMAGE, damaged, read_npz
from hubjax.features.torch_files import LEGACY_MAGIC, Tensor, read_torch
from hubjax.paths import user_path

FeatureSource = str | os.PathLike[str] | FeatureSet

DIGITS = "digits"
_SPLIT_FILES = ("{}.npz", "{}_features.pt")


def find_split(source: FeatureSource, split: str) -> Path | None:
    """The file that holds a split, if `source` is a folder that has one."""
    if isinstance(source, FeatureSet) or source == DIGITS:
        return None
    folder = user_path(source)
    found = [path for name in _SPLIT_FILES if (path := folder / name.format(split)).is_file()]
    if len(found) > 1:
        raise InputError(
            f"{folder} has the {split} split twice: {found[0].name} and {found[1].name}. "
            "Move one away, or name the file itself."
        )
    return found[0] if found else None


def load_features(path: FeatureSource, split: str = "test") -> FeatureSet:
    """Loads labelled features. Reading never runs code from a file.

    Args:
        path: A folder of splits, one file, or "digits" for scikit-learn's 8 x 8 digits.
        split: Which split to take from a folder. A single file is read whole.

    Raises:
        InputError: The file is missing, damaged, or does not hold usable features.
    """
    if isinstance(path, FeatureSet):
        return path
    if not isinstance(path, str | os.PathLike) or path == "":
        raise InputError(
            "Give features as a path, 'digits' or hubjax.FeatureSet(features, labels)."
        )
    if path == DIGITS:
        from sklearn.datasets import load_digits  # Slow to import, and seldom needed.

        return FeatureSet(*load_digits(return_X_y=True), source=DIGITS)
    location = user_path(path)
    try:
        if location.is_file():
            return _read_file(location)
        if (file := find_split(location, split)) is not None:
            return _read_file(file)
    except OSError as error:
        raise InputError(f"Cannot read {error.filename or location}: {error.strerror}.") from None
    problem = f"has no {split} split" if location.is_dir() else "does not exist"
    raise MissingDataError(
        f"{location} {problem}. Expected a feature file, or a folder with {split}.npz or with "
        f"{split}_features.pt and {split}_labels.pt."
    )


def _format_of(path: Path) -> str:
    with path.open("rb") as file:
        head = file.read(64)
    if not head:
        raise InputError(f"{path} is empty. Download or write it again.")
    if LEGACY_MAGIC in head:
        return "torch"
    if not head.startswith(b"PK"):
        raise InputError(f"{path} is neither an .npz nor a PyTorch file. Convert it to .npz.")
    try:
        with zipfile.ZipFile(path) as archive:
            names = archive.namelist()
    except DAMAGE as error:
        raise damaged(path, error) from None
    return "torch" if any(name.endswith("/data.pkl") for name in names) else "npz"


def _read_file(path: Path) -> FeatureSet:
    if _format_of(path) == "npz":
        arrays = read_npz(path, ("features", "labels"), ("class_names",))
        return FeatureSet(**arrays, source=str(path))
    labels_path = path.with_name("labels".join(path.name.rsplit("features", 1)))
    features = _read_tensor(path)
    if labels_path == path or not labels_path.is_file():
        raise InputError(
            f"{path} holds one tensor and no labels. Name the pair like test_features.pt and "
            "test_labels.pt, in one folder, and pass the first."
        )
    return FeatureSet(features, _read_tensor(labels_path), source=str(path))


def _read_tensor(path: Path) -> np.ndarray:
    if _format_of(path) != "torch" or not isinstance(value := read_torch(path), Tensor):
        raise InputError(f"{path} does not hold a single tensor. Write it with torch.save(tensor).")
    return value.to_array(path)
