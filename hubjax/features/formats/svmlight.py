"""The svmlight or LIBSVM format: a label, then INDEX:VALUE for each value that is not zero."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np

from hubjax.errors import InputError
from hubjax.features.contents import Contents, ReadRequest
from hubjax.files.reading import check_fits_memory

# Comments and rows of zeros may come first. A time of day, followed by other cells, is no pair.
SIGNATURE = (
    rb"(?:\xef\xbb\xbf)?(?:[ \t]*(?:[-+\d.]+[ \t]*)?(?:#[^\r\n]*)?\r?\n)*"
    rb"[ \t]*[-+\d.][-+\d.,eE]*(?:[ \t]+qid:\d+)?[ \t]+\d+:[-+\w.]+"
    rb"(?:[ \t]+\d+:|[ \t]*(?:[#\r\n]|\Z))"
)

T = TypeVar("T")


@dataclasses.dataclass(frozen=True, kw_only=True)
class SparseContents(Contents):
    """Features that are zero at every index beyond their columns, which begin at `first`."""

    first: int

    def spanning(self, first: int, end: int) -> "SparseContents":
        """Returns the same features, with a column for each index from `first` to before `end`."""
        rows, width = self.features.shape
        check_fits_memory(self.features.itemsize * rows * (end - first), Path(self.source))
        margins = ((0, 0), (self.first - first, end - self.first - width))
        return dataclasses.replace(
            self, features=np.pad(self.features, margins), columns=_titles(first, end), first=first
        )


def _titles(first: int, end: int) -> tuple[str, ...]:
    return tuple(f"{index}:" for index in range(first, end))


def same_indices(parts: Sequence[T]) -> list[T | SparseContents]:
    """Pads those of `parts` that came from svmlight files to the same columns."""
    sparse = [part for part in parts if isinstance(part, SparseContents)]
    first = min((part.first for part in sparse), default=0)
    end = max((part.first + part.features.shape[1] for part in sparse), default=0)
    return [p.spanning(first, end) if isinstance(p, SparseContents) else p for p in parts]


def read_svmlight(path: Path, _: ReadRequest) -> Contents:
    """Reads the rows as dense features. Indices count from 1, unless the file has a 0."""
    from sklearn.datasets import load_svmlight_file  # Slow to import, and seldom needed.

    check_fits_memory(4 * path.stat().st_size, path)
    with path.open("rb") as file:
        file.seek(3 if file.read(3) == b"\xef\xbb\xbf" else 0)
        try:
            matrix, labels = load_svmlight_file(file, zero_based=True)
        except (ValueError, OverflowError) as error:
            raise InputError(
                f"{path} is in svmlight's format, but a line cannot be read ({error}). Give each "
                "line one number as its label, then INDEX:VALUE pairs with rising indices."
            ) from None
    (rows, end), first = matrix.shape, int(0 not in matrix.indices)
    check_fits_memory(8 * (rows + 8) * end, path)  # A title is as large as eight values.
    whole = np.all((abs(labels) < 2**53) & (labels == labels.round()))
    return SparseContents(
        features=matrix[:, first:].toarray(),
        labels=labels.astype(int) if whole else labels,
        columns=_titles(first, end),
        first=first,
    )
