"""Writing files whole or not at all."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

from hubjax.errors import InputError


@contextlib.contextmanager
def write_errors(place: Path, flag: str) -> Iterator[None]:
    """Words a failure to write at `place`, which the setting `flag` chose."""
    try:
        yield
    except OSError as error:
        blocked = isinstance(error, FileExistsError | NotADirectoryError)
        reason = "a file is in the way" if blocked else error.strerror or error
        raise InputError(f"Cannot write to {place}: {reason}. Choose another {flag}.") from None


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
