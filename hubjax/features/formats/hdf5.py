"""HDF5 files, as CloserLook and S2M2 write them or with our own names."""

import dataclasses
import math
from pathlib import Path
from typing import Any

import numpy as np

from hubjax.errors import InputError, import_extra
from hubjax.features.contents import Contents, ReadRequest
from hubjax.features.formats.objects import FEATURE_KEYS, LABEL_KEYS, find_features
from hubjax.files.reading import check_size, damaged, parsing

_WANTED = (*FEATURE_KEYS, *LABEL_KEYS, "count", "names", "class_names", "base_mean")


def _read_dataset(h5py: Any, file: Any, name: str, path: Path) -> np.ndarray:
    with parsing(path):
        linked = not isinstance(file.get(name, getlink=True), h5py.HardLink)
        if linked or not isinstance(data := file[name], h5py.Dataset):
            raise InputError(f"{name} in {path} is a link or a group. Store it as a plain dataset.")
        if data.external or data.is_virtual:
            raise InputError(f"{name} in {path} lies in other files. Store it as a plain dataset.")
        claimed = data.nbytes
    check_size(claimed, path)
    with parsing(path):
        return np.asarray(data.asstr()[()] if h5py.check_string_dtype(data.dtype) else data[()])


def read_hdf5(path: Path, _: ReadRequest) -> Contents:
    """Reads the first `count` rows: the writers allocate whole batches, and leave the rest zero."""
    h5py = import_extra("h5py", f"{path} is an HDF5 file")
    with parsing(path):
        names = list(file := h5py.File(path, "r", locking=False))
    with file:
        stored = {n: _read_dataset(h5py, file, n, path) if n in _WANTED else None for n in names}
    found = find_features(stored, path, named_arrays=True)
    features, labels = found.features, found.labels
    if (count := stored.get("count")) is not None and features.ndim:
        rows = str(count.item()).removesuffix(".0") if count.size == 1 else "not one number"
        if not rows.isdecimal() or int(rows) > len(features):
            raise damaged(path, f"its count is {rows}, but it has {len(features)} rows")
        features = features[: int(rows)]
        labels = labels[: int(rows)] if np.ndim(labels) else labels
    if features.ndim == 4:
        found = found.with_notes(f"The {features.shape[1:]} feature maps of {path} are flattened.")
        features = features.reshape(len(features), math.prod(features.shape[1:]))
    return dataclasses.replace(found, features=features, labels=labels)
