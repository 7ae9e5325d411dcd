"""Finds the features in a pickle, a PyTorch file or named arrays, by their structure."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from hubjax.errors import InputError
from hubjax.features.contents import Contents, Origin, ReadRequest
from hubjax.features.formats.easy import from_easy
from hubjax.features.formats.pairs import examples_as_rows, labels_beside
from hubjax.features.shapes import without_extra_axes
from hubjax.files.numpy_files import NpzFile
from hubjax.files.reading import check_size, damaged, parsing
from hubjax.files.sparse_matrices import is_saved_sparse, read_sparse
from hubjax.files.stored_objects import as_array, is_array, read_object
from hubjax.files.versions import check_version

FEATURES_FORMAT_VERSION = 1

# Ours, TIM's, then other usual ones.
FEATURE_KEYS = ("features", "concat_features", "all_feats", "embeddings", "embedding")
LABEL_KEYS = ("labels", "concat_labels", "all_labels", "label")
CHECKPOINT_KEYS = ("state_dict", "state", "model_state_dict", "model", "optimizer")
WEIGHT_ENDINGS = (".weight", ".bias", ".running_mean")


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple) and not is_array(value)


def _rows(value: Any, path: Path) -> list[np.ndarray]:
    """The parts of an array that may be stored as a list of rows. Nothing large is copied."""
    if not _is_list(value):
        return [as_array(value, path)]
    if value and all(_is_list(row) for row in value):
        _check_repeats(8 * sum(map(len, value)), path)
        if not all(isinstance(cell, int | float) for row in value for cell in row):
            raise InputError(
                f"A row of {path} holds something other than numbers. Store each row as a vector."
            )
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
        own, key = [*map(without_extra_axes, _rows(rows, path))], as_array(label, path)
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


def _keyed_rows(rows: Mapping[Any, Any], path: Path) -> Contents:
    """Reads {name: vector}."""
    names = [as_array(name, path) for name in rows]
    if any(name.size != 1 for name in names):
        raise _unknown_layout(rows, path)
    features = without_extra_axes(_join(_rows(list(rows.values()), path), path))
    return Contents(
        features=features,
        row_names=np.array([name.item() for name in names]),
        origin=Origin(why_no_labels="Store {'features': {name: vector}, 'labels': {name: label}}."),
    )


def _is_vector(value: Any, path: Path) -> bool:
    if _is_list(value):
        return bool(value) and isinstance(value[0], float)
    return as_array(value, path).ndim == 1


def _unnamed(stored: Mapping[Any, Any], path: Path) -> Contents:
    """Reads a matrix and its labels under any names and in either order, or the matrix alone."""
    features, *rest = (as_array(stored[key], path) for key in sorted(stored, key=str))
    labels = rest[0] if rest else None
    if labels is not None and labels.ndim > 1 and _could_be_labels(features):
        features, labels = (features, labels) if _could_be_labels(labels) else (labels, features)
    return Contents(features=without_extra_axes(features), labels=labels)


def _is_matrix_with_labels(stored: Mapping[Any, Any], path: Path) -> bool:
    if len(stored) != 2 or not all(map(is_array, stored.values())):
        return False
    vector, matrix = sorted((as_array(value, path).shape for value in stored.values()), key=len)
    return len(matrix) > 1 and vector == matrix[:1]


def _could_be_labels(array: np.ndarray) -> bool:
    if array.size == max(array.shape, default=1) or array.dtype.kind not in "biuf":
        return True
    return bool(np.isin(array, (0, 1)).all() and (array.sum(-1) == 1).all())


def _by_name(stored: Mapping[Any, Any], path: Path) -> Contents:
    def value_of(*keys: str) -> Any:
        return next((stored[key] for key in keys if key in stored), None)

    def first(*keys: str) -> np.ndarray | None:
        value = value_of(*keys)
        if isinstance(value, Mapping) and keys == LABEL_KEYS:
            value = labels_in_order(value)
        return None if value is None else _join(_rows(value, path), path)

    def labels_in_order(labels: Mapping[Any, Any]) -> list[Any]:
        if names is None:
            raise InputError(
                f"The labels in {path} are keyed by name, but its features are not. Key both by "
                "name, or give the labels in the order of the rows."
            )
        order = list(rows) if isinstance(rows, Mapping) else names.ravel().tolist()
        for name in (name for name in order if name not in labels):
            raise InputError(f"{path} has no label for {name!r}. Give every row one.")
        return [labels[name] for name in order]

    if isinstance(rows := value_of(*FEATURE_KEYS), Mapping):
        keyed = _keyed_rows(rows, path)
        features, names = keyed.features, keyed.row_names
    else:
        features = None if rows is None else without_extra_axes(_join(_rows(rows, path), path))
        names = first("names")
    provenance = read_provenance(stored, path)
    others = [key for key in stored if isinstance(key, str) and key not in FEATURE_KEYS][:8]
    why_no_labels = Origin.why_no_labels
    if others:
        why_no_labels += f" It has {', '.join(others)}."
    return Contents(
        features=features,
        labels=first(*LABEL_KEYS),
        row_names=names,
        class_names=first("class_names"),
        base_mean=first("base_mean"),
        provenance=provenance,
        origin=Origin(why_no_labels=why_no_labels),
    )


def _from_list(stored: list[Any], path: Path) -> Contents:
    """Reads SimpleShot's [mean, logits' mean, {label: rows}, {label: logits}], or a part of it."""
    if len(stored) in (2, 4) and is_array(stored[0]):
        first = without_extra_axes(as_array(stored[0], path))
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
        or any(isinstance(key, str) and key.endswith(WEIGHT_ENDINGS) for key in stored)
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
    if not isinstance(stored, Mapping):
        raise _unknown_layout(stored, path)
    unnamed = named_arrays and (len(stored) == 1 or set(stored) == {"arr_0", "arr_1"})
    if unnamed or _is_matrix_with_labels(stored, path):
        return _unnamed(stored, path)
    if named_arrays:
        raise _unknown_layout(stored, path)
    if not all(_is_list(rows) or is_array(rows) for rows in stored.values()):
        raise _unknown_layout(stored, path)
    if len(stored) > 1 and all(_is_vector(row, path) for row in stored.values()):
        return _keyed_rows(stored, path)
    return _by_class(stored, path)


def read_objects(path: Path, request: ReadRequest, *, named_arrays: bool = False) -> Contents:
    """Reads a stored object. A bare array takes its labels from the file that goes with it."""
    stored = read_object(path)
    if isinstance(stored, NpzFile) and is_saved_sparse(stored):
        stored = read_sparse(stored, path)
    if not is_array(stored):
        return find_features(stored, path, named_arrays=named_arrays)
    array = as_array(stored, path)
    other, labels = labels_beside(path) or (None, None)
    features = examples_as_rows(without_extra_axes(array), labels, path)
    if other:
        return Contents(features=features, labels=labels, origin=Origin(files=(other,)))
    if array.ndim == 3 and (features.ndim == 3 or request.options.easy_splits):
        return from_easy(array, path, request.split, request.options.easy_splits)
    ending = ".npy" if path.suffix == ".npz" else path.suffix
    pair = f"test_features{path.suffix} and test_labels{ending}"
    hint = f"Name a pair of files like {pair}, in one folder, and pass the first."
    return Contents(features=features, origin=Origin(why_no_labels=hint))
