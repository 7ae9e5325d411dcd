"""Checks and errors that all binary formats share."""

import contextlib
import tokenize
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

from hubjax.errors import InputError
from hubjax.runtime.machine import host_bytes

# What zipfile, NumPy and our own indexing raise on damaged bytes.
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    tokenize.TokenError,
    EOFError,
    LookupError,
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


@contextlib.contextmanager
def reporting_damage(path: Path, *others: type[Exception]) -> Iterator[None]:
    """Turns what parsers raise on bad bytes, and the `others`, into our own error."""
    expected: tuple[type[Exception], ...] = (*_DAMAGE, *others)
    try:
        yield
    except InputError:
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


def check_archive(archive: zipfile.ZipFile, path: Path) -> None:
    """Refuses a zip file whose entries claim more bytes than its size can hold."""
    size = path.stat().st_size
    for entry in archive.infolist():
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise damaged(path, f"{entry.filename} has an unusual compression")
        ratio = 1 if entry.compress_type == zipfile.ZIP_STORED else _MAX_DEFLATE_RATIO
        if entry.compress_size > size or entry.file_size > entry.compress_size * ratio:
            raise damaged(path, f"{entry.filename} claims {entry.file_size} bytes")
    check_size(sum(entry.file_size for entry in archive.infolist()), path)
