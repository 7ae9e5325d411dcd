"""A grid of cells, before it is known which row holds the titles."""

import dataclasses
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


def fill_sheet(
    read_rows: Callable[[], NumberedRows], dtype: np.dtype, delimiter: str, path: Path
) -> Sheet:
    """Builds a sheet. The rows are read twice, so that they are never all Python objects."""
    lengths, blank_lines = {}, []
    for line, row in read_rows():
        if not all(map(is_blank, row)) and row != _DOS_END_OF_FILE:
            lengths[line] = len(row)
        elif delimiter != " " and (len(row) > 1 or row == [""]):
            blank_lines.append(line)
    if not lengths:
        raise InputError(f"{path} has only empty cells. Write it again.")

    shape = len(lengths), max(lengths.values())
    check_fits_memory(dtype.itemsize * shape[0] * shape[1], path)
    cells = np.empty(shape, dtype, order="F")  # Blank, and stored column by column.
    filled_rows = (row for line, row in read_rows() if line in lengths)
    for position, row in enumerate(filled_rows):
        cells[position, : len(row)] = row
    return Sheet(str(path), delimiter, cells, list(lengths.values()), list(lengths), blank_lines)
