"""MATLAB files: a matrix of features and a vector of labels, under any names."""

import math
import re
import struct
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from hubjax.errors import InputError
from hubjax.features.contents import Contents, Origin, ReadRequest
from hubjax.features.formats.columns import LABEL_TITLE, plain_title
from hubjax.files.reading import check_fits_memory, check_size, damaged, parsing

SIGNATURE = rb"MATLAB .{117}(?:\0[\x01\x02]IM|[\x01\x02]\0MI)"

_FEATURES = re.compile(r"x|data|fts|fea|feats?|features?|embeddings?")
_LABELS = re.compile(rf"y|gnd|{LABEL_TITLE.pattern}")
_NAMES = re.compile(r"((file|image|img|sample|row)_?)?(names?|ids?|paths?)|files|index|idx")
_HEADER_BYTES, _COMPRESSED = 128, 15
_FIX = "Save one matrix `features` and one vector or cellstr `labels`, with save(..., '-v7')."


def _unpacked_bytes(path: Path) -> int:
    """Adds up the sizes that the variables declare, unpacking only the first bytes of each."""
    total, size = 0, path.stat().st_size
    with path.open("rb") as file:
        header = file.read(_HEADER_BYTES)
        if 2 in header[-4:-2]:
            raise InputError(f"{path} is in MATLAB's format 7.3, which is not read. {_FIX}")
        tag = struct.Struct("<II" if header.endswith(b"IM") else ">II")
        while (start := file.tell() + tag.size) <= size:
            kind, stored = tag.unpack(file.read(tag.size))
            if start + stored > size:
                raise damaged(path, "it ends inside a variable")
            with parsing(path, struct.error):
                packed = kind == _COMPRESSED
                head = zlib.decompressobj().decompress(file.read(4096), 8) if packed else b""
                total += tag.unpack(head)[1] if packed else stored
            file.seek(start + stored)
    return total


def _plain(value: Any, path: Path) -> np.ndarray | None:
    """A variable as numbers or as a vector of text. None for anything else."""
    if hasattr(value, "toarray"):
        check_fits_memory(8 * math.prod(value.shape), path)
        with parsing(path):
            value.check_format()
        return np.asarray(value.toarray())
    if not isinstance(value, np.ndarray) or not value.size:
        return None
    if value.dtype.kind == "O" and value.size == max(value.shape):
        cells = [np.asarray(cell) for cell in value.flat]
        if any(cell.size != 1 or cell.dtype.kind not in "biufU" for cell in cells):
            return None
        value = np.array([cell.item() for cell in cells])
    if value.dtype.kind == "U":
        return np.char.rstrip(value.ravel())  # The rows of a char matrix are padded.
    return value if value.dtype.kind in "biuf" else None


def _read_variables(path: Path) -> dict[str, np.ndarray]:
    """The arrays of a file, with the fields of its structs."""
    from scipy.io import matlab  # Slow to import, and seldom needed.

    check_size(_unpacked_bytes(path), path)
    with parsing(path, matlab.MatReadError), path.open("rb") as file:
        try:
            listed = matlab.whosmat(file)
        except TypeError:
            raise InputError(
                f"{path} holds a MATLAB object, such as a table or a string array. {_FIX}"
            ) from None
        check_fits_memory(sum(8 * math.prod(map(int, shape)) for _, shape, _ in listed), path)
        stored = matlab.loadmat(file)
    variables = {}
    for name, value in stored.items():
        if not isinstance(value, np.ndarray) or not value.dtype.names:
            variables[name] = value
        elif value.size == 1:
            variables |= {f"{name}.{field}": value[field].item() for field in value.dtype.names}
    plain = {name: _plain(v, path) for name, v in variables.items() if not name.startswith("__")}
    return {name: value for name, value in plain.items() if value is not None}


def read_matlab(path: Path, request: ReadRequest) -> Contents:
    """Finds the features and labels by their names, or else by their shapes."""
    variables = _read_variables(path)
    listing = ", ".join(f"{name} {value.shape}" for name, value in variables.items()) or "no arrays"

    def take(
        what: str, title: re.Pattern[str], fitting: list[str], *, by_shape: bool = True
    ) -> np.ndarray | None:
        named = [n for n in variables if title.fullmatch(plain_title(n.rpartition(".")[2]))]
        found = [n for n in named if n in fitting] or named or (fitting if by_shape else [])
        if len(found) > 1:
            raise InputError(f"In {path}, {' and '.join(found)} could be the {what}. {_FIX}")
        return variables.pop(found[0]) if found else None

    numeric = [n for n, value in variables.items() if value.dtype.kind != "U" and value.size > 1]
    matrices = [name for name in numeric if variables[name].squeeze().ndim > 1]
    if (features := take("features", _FEATURES, matrices or numeric)) is None:
        raise InputError(f"{path} has no matrix of numbers; it has {listing}. {_FIX}")

    sizes = features.shape

    def vectors() -> list[str]:
        fitting = (n for n, v in variables.items() if v.size == max(v.shape) > 1)
        return [name for name in fitting if variables[name].size in sizes]

    names = take("names", _NAMES, vectors(), by_shape=False)
    by_row = [name for name in vectors() if variables[name].size == len(features)] or vectors()
    labels = take("labels", _LABELS, by_row, by_shape=request.labelled or len(by_row) == 1)
    labels, names = (v if v is None else np.atleast_1d(v.squeeze()) for v in (labels, names))
    notes: tuple[str, ...] = ()
    known = labels if labels is not None else names
    if known is not None and known.ndim == 1 and len(features) != len(known) == features.shape[-1]:
        features, notes = features.T, (f"Each column of the matrix in {path} is an example.",)
    if labels is not None and labels.dtype.kind == "f":
        whole = np.all((abs(labels) < 2**53) & (labels == labels.round()))
        labels = labels.astype(int) if whole else labels
    origin = Origin(notes=notes, why_no_labels=f"It has {listing}. {_FIX}")
    return Contents(features=features, labels=labels, row_names=names, origin=origin)
