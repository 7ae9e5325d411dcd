"""Writing files whole or not at all, and one run at a time."""

import contextlib
import errno
import os
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from hubjax.errors import InputError

_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextlib.contextmanager
def write_errors(place: Path, flag: str) -> Iterator[None]:
    """Reports a failure to write at `place`, which `flag` chose, as an InputError."""
    try:
        yield
    except OSError as error:
        blocked = isinstance(error, FileExistsError | NotADirectoryError)
        # Some libraries pass on the system's words without their number.
        full = [os.strerror(n) for n in _FULL if error.errno == n or os.strerror(n) in str(error)]
        reason = "a file is in the way" if blocked else full[0] if full else error.strerror or error
        fix = "Make room and run the same command again" if full else f"Choose another {flag}"
        raise InputError(f"Cannot write to {place}: {reason}. {fix}.") from None


@contextlib.contextmanager
def scratch_in(folder: Path, flag: str) -> Iterator[Path]:
    """Yields an empty folder inside `folder`, from which finished files can be moved there."""
    with write_errors(folder, flag):
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".partial-", dir=folder) as scratch:
            yield Path(scratch)


@contextlib.contextmanager
def replacing(path: Path, flag: str) -> Iterator[Path]:
    """Yields a path to write to, which becomes `path` only if nothing goes wrong."""
    with scratch_in(path.parent, flag) as scratch:
        yield scratch / path.name
        (scratch / path.name).replace(path)


@contextlib.contextmanager
def locked(folder: Path, flag: str) -> Iterator[None]:
    """Keeps other runs out of a folder. The system frees the lock if this process dies."""
    import filelock

    with write_errors(folder, flag):
        folder.mkdir(parents=True, exist_ok=True)
        try:
            lock = filelock.FileLock(folder / ".lock").acquire(blocking=False)
        except filelock.Timeout:
            raise InputError(
                f"Another run is writing to {folder}. Wait for it, or choose another {flag}."
            ) from None
    with lock:
        yield


@contextlib.contextmanager
def npz_entry(
    archive: zipfile.ZipFile, name: str, dtype: str, shape: tuple[int, ...]
) -> Iterator[IO[bytes]]:
    """Yields the stream for the bytes of an array, so that it is never whole in memory."""
    with archive.open(f"{name}.npy", "w", force_zip64=True) as stream:
        header = {"descr": np.dtype(dtype).str, "fortran_order": False, "shape": shape}
        npy.write_array_header_1_0(stream, header)
        yield stream
