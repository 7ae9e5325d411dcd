"""A grid of cells, before it is known which row holds the titles."""

import dataclasses
import itertools
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hubjax.errors import InputError
from hubjax.files.reading import check_fits_memory
from hubjax.tables.cells import SAMPLE_ROWS, as_text, is_blank

NumberedRows = Iterable[tuple[int, Sequence[Any]]]

_DOS_END_OF_FILE = ["\x1a"]


@dataclasses.dataclass(frozen=True)
class Sheet:
    """The rows of a CSV file or of a workbook that are not blank.

    Attributes:
        source: What messages call it.
        delimiter: What separated the cells. For a workbook it is a tab.
        cells: (rows, width), blank beyond the end of a short row.
        lengths: How many cells each row had.
        lines: Each row's line in the file, from 1.
        blank_lines: The lines that have cells, but only empty ones.
    """

    source: str
    delimiter: str
    cells: np.ndarray
    lengths: Sequence[int]
    lines: Sequence[int]
    blank_lines: Sequence[int]

    def __len__(self) -> int:
        return len(self.cells)

    def row(self, row: int) -> list[str]:
        """Returns the cells that a row had, as trimmed text."""
        return [as_text(cell) for cell in self.cells[row, : self.lengths[row]]]

    def first_rows(self) -> list[list[str]]:
        """Returns the rows from which the layout is inferred."""
        return [self.row(row) for row in range(min(len(self), SAMPLE_ROWS))]


def _blank_cells(rows: int, width: int, dtype: np.dtype, path: Path) -> np.ndarray:
    check_fits_memory(dtype.itemsize * rows * width, path)
    return np.empty((rows, width), dtype, order="F")  # Each column is in one piece.


def fill_sheet(
    read_rows: Callable[[], NumberedRows],
    most_rows: int,
    dtype: np.dtype,
    delimiter: str,
    path: Path,
) -> Sheet:
    """Builds a sheet row by row, so that its cells are never all Python objects at once."""
    width = max((len(row) for _, row in itertools.islice(read_rows(), SAMPLE_ROWS)), default=0)
    cells = _blank_cells(most_rows, width, dtype, path)
    lengths, lines, blank_lines = list[int](), list[int](), list[int]()
    for line, row in read_rows():
        if all(map(is_blank, row)) or row == _DOS_END_OF_FILE:
            if delimiter != " " and (len(row) > 1 or row == [""]):
                blank_lines.append(line)
            continue
        if len(row) > cells.shape[1]:  # This is rare, and happens at most once.
            widest = max(len(other) for _, other in read_rows())
            narrow, cells = cells, _blank_cells(most_rows, widest, dtype, path)
            cells[: len(lines), :width] = narrow[: len(lines)]
        cells[len(lines), : len(row)] = row
        lengths.append(len(row))
        lines.append(line)
    if not lines:
        raise InputError(f"{path} has only empty cells. Write it again.")
    return Sheet(
        str(path), delimiter, cells[: len(lines), : max(lengths)], lengths, lines, blank_lines
    )
