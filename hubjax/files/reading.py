"""The errors and size checks that all file readers share."""

import contextlib
import tokenize
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

from hubjax.errors import InputError
from hubjax.runtime.machine import host_bytes

# What zipfile, NumPy, h5py and json raise on bad bytes.
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError)
_DATA_ERRORS = (LookupError, OverflowError, SyntaxError, tokenize.TokenError, TypeError, ValueError)
_MAX_DEFLATE_RATIO = 1040


def damaged(path: Path, detail: object) -> InputError:
    """Returns the error for a file whose bytes do not follow its own format."""
    return InputError(f"{path} is truncated or damaged ({detail}). Download or write it again.")


@contextlib.contextmanager
def read_errors(path: Path, what: str = "") -> Iterator[None]:
    """Reports a failure to read `path` as an InputError. `what` is a noun such as "the folder"."""
    try:
        yield
    except OSError as error:
        name = f"{what} {error.filename or path}".lstrip()
        raise InputError(
            f"Cannot read {name}: {error.strerror or error}. Check the path and its permissions."
        ) from None


@contextlib.contextmanager
def parsing(path: Path, *error_types: type[Exception]) -> Iterator[None]:
    """Reports a parser's usual errors, and `error_types`, as a damaged file.

    Put only the parser's call inside, or our own bugs would be blamed on the file.
    """
    expected: tuple[type[Exception], ...] = (*_ZIP_ERRORS, *_DATA_ERRORS, *error_types)
    with read_errors(path):
        try:
            yield
        except (InputError, FileNotFoundError, IsADirectoryError, PermissionError):
            raise
        except expected as error:
            raise damaged(path, error) from None


def check_fits_memory(claimed: int, path: Path) -> None:
    """Refuses to allocate more than half of the memory for a file."""
    if claimed > host_bytes() // 2:
        raise InputError(
            f"{path} declares {claimed / 2**30:.3g} GiB of data, more than half of this machine's "
            "memory. If it is not damaged, split it or use a larger machine."
        )


def check_size(claimed: int, path: Path) -> None:
    """Refuses a size that the file could not hold even if compressed, or that memory cannot."""
    if claimed > _MAX_DEFLATE_RATIO * path.stat().st_size:
        raise damaged(path, f"it claims {claimed:,} bytes")
    check_fits_memory(claimed, path)


def zip_entries(path: Path) -> list[zipfile.ZipInfo]:
    """Lists a zip file, refusing entries that claim more bytes than its size can hold."""
    with parsing(path), zipfile.ZipFile(path) as archive:
        entries = archive.infolist()
    size = path.stat().st_size
    for entry in entries:
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise InputError(
                f"{entry.filename} in {path} has a compression other than deflate, which is not "
                "read. Unpack it, and zip it again in the usual way."
            )
        ratio = 1 if entry.compress_type == zipfile.ZIP_STORED else _MAX_DEFLATE_RATIO
        if entry.compress_size > size or entry.file_size > entry.compress_size * ratio:
            raise damaged(path, f"{entry.filename} claims {entry.file_size} bytes")
    check_size(sum(entry.file_size for entry in entries), path)
    return entries
