"""Features and labels kept as two bare arrays, in files whose names belong together."""

import re
from pathlib import Path

import numpy as np

from hubjax.errors import InputError
from hubjax.files.stored_objects import as_array, is_array, read_object

# Ours, then the two of Tip-Adapter (Zhang et al., 2022).
_PAIRS = (
    (r"(.*)features(.*)\.npz", r"\1labels\2.npy"),
    (r"(.*)features(.*)", r"\1labels\2"),
    (r"(.*)keys(.*\.pth?)", r"\1values\2"),
    (r"(.*)_f(\.\w+)", r"\1_l\2"),
)


def labels_beside(path: Path) -> tuple[Path, np.ndarray] | None:
    """Finds the file of labels that goes with a file of features, and its array."""
    for pattern, partner in _PAIRS:
        match = re.fullmatch(pattern, path.name)
        if not match:
            continue
        other = path.with_name(match.expand(partner))
        if other.is_file():
            labels = read_object(other)
            if not is_array(labels):
                raise InputError(
                    f"{other} does not hold a single array. Save the labels alone in it."
                )
            return other, as_array(labels, other)
    return None


def examples_as_rows(features: np.ndarray, labels: np.ndarray | None, path: Path) -> np.ndarray:
    """Transposes Tip-Adapter's keys, which are (D, N), unless their labels show otherwise."""
    if features.ndim != 2 or "features" in path.name:
        return features
    if labels is None:
        transposed = bool(re.fullmatch(r"keys_\d+shots\.pt", path.name))
    else:
        transposed = "keys" in path.name and labels.shape[:1] == features.shape[1:]
    return features.T if transposed else features
