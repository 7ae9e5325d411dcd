"""Finds the features in a pickle, a PyTorch file or named arrays, by their structure."""

import dataclasses
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from hubjax.errors import InputError
from hubjax.features.contents import Contents, ReadRequest
from hubjax.features.formats.easy import from_easy
from hubjax.files.reading import check_size, damaged, parsing
from hubjax.files.stored_objects import as_array, is_array, read_object
from hubjax.files.versions import check_version

FEATURES_FORMAT_VERSION = 1

# Ours, TIM's, then other usual ones.
FEATURE_KEYS = ("features", "concat_features", "all_feats", "embeddings", "embedding")
LABEL_KEYS = ("labels", "concat_labels", "all_labels", "label")
CHECKPOINT_KEYS = ("state_dict", "state", "model_state_dict", "model", "optimizer")
_WEIGHT_ENDINGS = (".weight", ".bias", ".running_mean")


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple) and not is_array(value)


def _rows(value: Any, path: Path) -> list[np.ndarray]:
    """The parts of an array that may be stored as a list of rows. Nothing large is copied."""
    if not _is_list(value):
        return [as_array(value, path)]
    if value and all(_is_list(row) for row in value):
        _check_repeats(8 * sum(map(len, value)), path)
        if not all(isinstance(cell, int | float) for row in value for cell in row):
            raise damaged(path, "a row holds something other than numbers")
        return [np.array([row]) for row in value]
    return [as_array(row, path)[None] for row in value]


def _check_repeats(claimed: int, path: Path) -> None:
    """Refuses a size that a pickle reaches by mentioning one large row many times."""
    if path.is_file():
        check_size(claimed, path)


def _join(parts: list[np.ndarray], path: Path) -> np.ndarray:
    if len(parts) == 1:
        return parts[0]
    if len({(part.ndim > 0, part.shape[1:]) for part in parts}) != 1:
        raise InputError(f"The rows of {path} are missing or differ in length; make them equal.")
    _check_repeats(sum(p.size for p in parts) * max(p.itemsize for p in parts), path)
    try:
        return np.concatenate(parts)
    except (TypeError, UnicodeError):
        kinds = " and ".join(sorted({part.dtype.name for part in parts}))
        raise InputError(f"The rows of {path} mix {kinds}. Give them one type.") from None


def _by_class(stored: Mapping[Any, Any], path: Path, base_mean: Any = None) -> Contents:
    """Reads {label: rows}, in the order of the file."""
    _check_repeats(8 * sum(len(rows) for rows in stored.values() if _is_list(rows)), path)
    labels, sizes, parts = [], [], []
    for label, rows in stored.items():
        own, key = _rows(rows, path), as_array(label, path)
        if key.size != 1 or not own or any(part.ndim != 2 for part in own):
            raise _unknown_layout(stored, path)
        labels.append(key.item())
        sizes.append(sum(map(len, own)))
        parts += own
    if len({isinstance(label, str) for label in labels}) != 1:
        raise _unknown_layout(stored, path)
    return Contents(
        features=_join(parts, path), labels=np.repeat(labels, sizes), base_mean=base_mean
    )


def _unknown_layout(stored: Any, path: Path) -> InputError:
    found = f"holds a {type(stored).__name__}"
    if isinstance(stored, Mapping):
        names = [key for key in stored if isinstance(key, str | int)][:8]
        found = f"has no array named features; it has {', '.join(map(str, names)) or 'none'}"
    return InputError(
        f"{path} {found}. Save it with numpy.savez(path, features=..., labels=...), or pickle "
        "a dictionary of each label's rows."
    )


def read_provenance(stored: Mapping[Any, Any], path: Path) -> dict[str, Any] | None:
    """Returns what `hubjax extract` recorded in a file; None if it did not write the file."""
    # Other people's files may use the other two names for something else.
    if "hubjax_version" not in stored:
        return None
    version, text = (as_array(stored.get(k, ""), path) for k in ("format_version", "provenance"))
    check_version(version.item() if version.size == 1 else version, FEATURES_FORMAT_VERSION, path)
    with parsing(path):
        provenance = json.loads(text.item())
    if not isinstance(provenance, dict):
        raise damaged(path, "its provenance is not a JSON object")
    return provenance


def _by_name(stored: Mapping[Any, Any], path: Path) -> Contents:
    def first(*keys: str) -> np.ndarray | None:
        key = next((key for key in keys if key in stored), None)
        value = None if key is None else stored[key]
        return None if value is None else _join(_rows(value, path), path)

    provenance = read_provenance(stored, path)
    others = [key for key in stored if isinstance(key, str) and key not in FEATURE_KEYS][:8]
    return Contents(
        features=first(*FEATURE_KEYS),
        labels=first(*LABEL_KEYS),
        names=first("names"),
        class_names=first("class_names"),
        base_mean=first("base_mean"),
        provenance=provenance,
        no_labels=Contents.no_labels + (f" It has {', '.join(others)}." if others else ""),
    )


def _from_list(stored: list[Any], path: Path) -> Contents:
    """Reads SimpleShot's [mean, logits' mean, {label: rows}, {label: logits}], or a part of it."""
    if len(stored) in (2, 4) and is_array(stored[0]):
        first = as_array(stored[0], path)
        classes = next((item for item in stored[1:3] if isinstance(item, Mapping)), None)
        if first.ndim == 1 and classes is not None:
            return _by_class(classes, path, base_mean=first)
        if first.ndim == 1 and len(stored) == 2:
            return Contents(features=None, base_mean=first)
        if first.ndim == 2 and len(stored) == 2:
            return Contents(features=first, labels=_join(_rows(stored[1], path), path))
    raise _unknown_layout(stored, path)


def is_checkpoint(stored: Any) -> bool:
    """Whether a stored object holds a network's weights."""
    return isinstance(stored, Mapping) and (
        any(isinstance(stored.get(key), Mapping) for key in CHECKPOINT_KEYS)
        or any(isinstance(key, str) and key.endswith(_WEIGHT_ENDINGS) for key in stored)
    )


def find_features(stored: Any, path: Path, *, named_arrays: bool = False) -> Contents:
    """Finds the features, labels and the like in a stored object.

    Args:
        stored: What `read_object` returned, or a dictionary in memory.
        path: The file, for messages.
        named_arrays: Whether the format's keys are always names of arrays, and never labels.
    """
    if is_array(stored):
        return Contents(features=as_array(stored, path))
    if _is_list(stored):
        return _from_list(list(stored), path)
    if isinstance(stored, Mapping) and any(key in stored for key in FEATURE_KEYS):
        return _by_name(stored, path)
    if is_checkpoint(stored):
        raise InputError(
            f"{path} is a network's checkpoint, not features. Make features with "
            f"`hubjax extract --images=DIR --backbone=NAME --weights={path}`."
        )
    if not isinstance(stored, Mapping) or named_arrays:
        raise _unknown_layout(stored, path)
    if not all(_is_list(rows) or is_array(rows) for rows in stored.values()):
        raise _unknown_layout(stored, path)
    return _by_class(stored, path)


def read_objects(path: Path, request: ReadRequest, *, named_arrays: bool = False) -> Contents:
    """Reads a stored object. A bare `X_features.npy` takes its labels from `X_labels.npy`."""
    found = find_features(stored := read_object(path), path, named_arrays=named_arrays)
    if not is_array(stored):
        return found
    other = path.with_name("labels".join(path.name.rsplit("features", 1)))
    if other != path and other.is_file():
        if not is_array(labels := read_object(other)):
            raise InputError(f"{other} does not hold a single array. Save the labels alone in it.")
        return dataclasses.replace(found, labels=as_array(labels, other), files=(other,))
    if found.features.ndim == 3:
        return from_easy(found.features, path, request.split, request.options.easy_splits)
    pair = f"test_features{path.suffix} and test_labels{path.suffix}"
    hint = f"Name a pair of files like {pair}, in one folder, and pass the first."
    return dataclasses.replace(found, no_labels=hint)
