"""NumPy's `.npy` and `.npz` files, read without pickle and without trusting declared sizes."""

import math
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from hubjax.errors import InputError
from hubjax.files.reading import damaged, parsing, zip_entries


def _read_array(stream: IO[bytes], size: int, name: str, path: Path) -> np.ndarray:
    """Reads the `.npy` array in a seekable stream of `size` bytes."""
    with parsing(path):
        major, _ = npy.read_magic(stream)
        read_header = npy.read_array_header_1_0 if major == 1 else npy.read_array_header_2_0
        shape, _, dtype = read_header(stream)
    if dtype.hasobject:
        raise InputError(
            f"{name} in {path} holds Python objects, and reading those could run code. "
            "Save it as numbers or text, for example with labels.astype(str)."
        )
    if math.prod(shape) * max(dtype.itemsize, 1) > size - stream.tell():
        raise damaged(path, f"{name} is too short for its shape {shape}")
    with parsing(path):
        stream.seek(0)
        return npy.read_array(stream, allow_pickle=False)


def read_npy(path: Path) -> np.ndarray:
    """Reads the array of an `.npy` file."""
    with path.open("rb") as stream:
        return _read_array(stream, path.stat().st_size, "The array", path)


class NpzFile(Mapping[str, np.ndarray]):
    """The arrays of an `.npz` file. Each is read when it is asked for."""

    def __init__(self, path: Path) -> None:
        self._entries = {e.filename.removesuffix(".npy"): e for e in zip_entries(path)}
        self._path = path

    def __getitem__(self, name: str) -> np.ndarray:
        entry = self._entries[name]
        with parsing(self._path), zipfile.ZipFile(self._path) as archive:
            stream = archive.open(entry.filename)  # It outlives the archive.
        with stream:
            return _read_array(stream, entry.file_size, name, self._path)

    def __contains__(self, name: object) -> bool:
        return name in self._entries

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)
