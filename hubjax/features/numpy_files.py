"""NumPy's `.npy` and `.npz` files, read without pickle and without trusting declared sizes."""

import math
import tokenize
import zipfile
import zlib
from collections.abc import Collection
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from hubjax.errors import InputError

# What zipfile and NumPy raise on damaged bytes.
DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    tokenize.TokenError,
    EOFError,
    NotImplementedError,
    OSError,
    OverflowError,
    RuntimeError,
    SyntaxError,
    TypeError,
    ValueError,
)
_MAX_DEFLATE_RATIO = 1040


def damaged(path: Path, detail: object) -> InputError:
    """Returns the error for a file whose bytes do not follow its own format."""
    return InputError(f"{path} is truncated or damaged ({detail}). Download or write it again.")


def check_archive(archive: zipfile.ZipFile, path: Path) -> None:
    """Refuses a zip file whose entries claim more bytes than its size can hold."""
    size = path.stat().st_size
    for entry in archive.infolist():
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise damaged(path, f"{entry.filename} has an unusual compression")
        ratio = 1 if entry.compress_type == zipfile.ZIP_STORED else _MAX_DEFLATE_RATIO
        if entry.compress_size > size or entry.file_size > entry.compress_size * ratio:
            raise damaged(path, f"{entry.filename} claims {entry.file_size} bytes")


def read_array(stream: IO[bytes], size: int, name: str, path: Path) -> np.ndarray:
    """Reads the `.npy` array in a seekable stream of `size` bytes."""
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
    stream.seek(0)
    return npy.read_array(stream, allow_pickle=False)


def read_npz(
    path: Path, required: Collection[str], optional: Collection[str] = ()
) -> dict[str, np.ndarray]:
    """Reads the named arrays of an `.npz` file."""
    try:
        with zipfile.ZipFile(path) as archive:
            check_archive(archive, path)
            entries = {entry.filename.removesuffix(".npy"): entry for entry in archive.infolist()}
            if missing := [name for name in required if name not in entries]:
                raise InputError(
                    f"{path} has no array named {' or '.join(missing)}; it has "
                    f"{', '.join(entries) or 'none'}. Save it with "
                    f"numpy.savez(path, {', '.join(f'{name}=...' for name in required)})."
                )
            arrays = {}
            for name in entries.keys() & {*required, *optional}:
                with archive.open(entries[name]) as stream:
                    arrays[name] = read_array(stream, entries[name].file_size, name, path)
            return arrays
    except InputError:
        raise
    except DAMAGE as error:
        raise damaged(path, error) from None
