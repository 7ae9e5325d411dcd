"""Tables whose cells have types, and may be vectors: Parquet, JSON Lines and data frames."""

import dataclasses
import numbers
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hubjax.errors import InputError
from hubjax.features.contents import Contents, ReadRequest
from hubjax.features.formats.columns import Column, Table, assign_roles, describe_column
from hubjax.features.formats.label_cells import parse_labels
from hubjax.files.delimited import SAMPLE_LINES
from hubjax.files.reading import check_fits_memory
from hubjax.files.vector_text import is_vector, parse_vector

_NUMBER = (numbers.Real, np.bool_)
_VECTOR = (list, tuple, np.ndarray)


def _is_blank(cell: Any) -> bool:
    return not cell.strip() if isinstance(cell, str) else cell is None or _is_nan(cell)


def _is_nan(cell: Any) -> bool:
    return isinstance(cell, float | np.floating) and cell != cell


def _is_vector_text(cell: Any) -> bool:
    return isinstance(cell, str) and is_vector(cell)


def _as_numbers(cell: Any) -> np.ndarray | None:
    """A number or a vector as a flat array. None for anything else."""
    try:
        values = np.asarray(parse_vector(cell) if _is_vector_text(cell) else cell)
    except ValueError:
        return None
    return values.ravel() if values.dtype.kind in "biuf" and values.squeeze().ndim < 2 else None


def _as_text(cell: Any) -> str:
    if isinstance(cell, bytes):
        return cell.decode("utf-8", "backslashreplace")
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


def column_of(first: np.ndarray) -> Column:
    """Tells what a column holds from its first cells."""
    if first.dtype.kind in "iuf" or first.ndim > 1:
        return Column("vector" if first.ndim > 1 else "number")
    cells = [cell for cell in first[:SAMPLE_LINES] if not _is_blank(cell)]
    if cells and all(isinstance(cell, bool | np.bool_) for cell in cells):
        return Column("truth")
    listed = [cell for cell in cells[:5] if isinstance(cell, _VECTOR)]
    vectors = sum(map(_is_vector_text, cells[:5])) + sum(_as_numbers(c) is not None for c in listed)
    if 2 * vectors >= max(len(cells[:5]), 1):
        return Column("vector")
    plain = sum(isinstance(cell, _NUMBER) for cell in cells)
    if 2 * plain >= max(len(cells), 1):
        return Column("number")
    return Column("text", list(map(_as_text, cells)))


def _of_one_type(column: np.ndarray) -> np.ndarray:
    """Labels or names as numbers if all are, or else as text."""
    if column.dtype.kind == "O":
        cells = ["" if _is_blank(cell) else cell for cell in column]
        if all(isinstance(cell, _VECTOR) for cell in cells) and len(set(map(len, cells))) == 1:
            return np.array(cells)
        plain = all(isinstance(cell, _NUMBER) for cell in cells)
        return np.array(cells if plain else list(map(_as_text, cells)))
    return column


def _labels_in(cells: np.ndarray) -> np.ma.MaskedArray:
    """Masks the blank labels. Text stays text, but `1` and `1.0` are one label."""
    blank = np.array(list(map(_is_blank, cells)))
    filled = _of_one_type(cells[~blank])
    if filled.dtype.kind == "U" and filled.ndim == 1:
        return np.ma.array(parse_labels(_of_one_type(cells).tolist()), str)
    labels = np.ma.masked_all((len(cells), *filled.shape[1:]), filled.dtype)
    labels[~blank] = filled
    return labels


@dataclasses.dataclass(frozen=True)
class TypedTable:
    """Reads a table's columns by their roles.

    Attributes:
        table: The titles and the roles.
        column: Gives a column as (N,) or (N, D) numbers, or as (N,) objects with None for gaps.
        lines: Each row's line in a text file.
    """

    table: Table
    column: Callable[[int], np.ndarray]
    lines: Sequence[int] | None = None

    def _describe_row(self, row: int) -> str:
        where = f"line {self.lines[row]}" if self.lines else f"row {row} (counting from 0)"
        if (name := self.table.roles.name) is not None:
            where += f", named {_as_text(self.column(name)[row])!r},"
        return f"In {self.table.path}, {where}"

    def _bad_row(self, row: int, column: int, problem: str) -> InputError:
        return InputError(
            f"{self._describe_row(row)} has {problem} in "
            f"{describe_column(self.table.titles, column)}. Mend or remove that row."
        )

    def _stack(self, cells: np.ndarray, column: int) -> np.ndarray:
        rows = []
        for row, cell in enumerate(cells):
            if (values := _as_numbers(cell)) is None:
                problem = "something other than a number or a list of numbers"
                if isinstance(cell, str) and "..." in cell:
                    problem = "a vector that was cut short with `...` when it was printed"
                raise self._bad_row(row, column, "no value" if _is_blank(cell) else problem)
            rows.append(values)
        usual = Counter(map(len, rows)).most_common(1)[0][0]
        for row, values in enumerate(rows):
            if len(values) != usual:
                raise self._bad_row(row, column, f"{len(values)} values, not the usual {usual},")
        check_fits_memory(8 * usual * len(rows), self.table.path)
        return np.concatenate(rows) if isinstance(cells[0], _NUMBER) else np.stack(rows)

    def _numbers(self, column: int) -> np.ndarray:
        values = self.column(column)
        values = self._stack(values, column) if values.dtype.kind in "OU" else values
        if not (finite := np.isfinite(values)).all():
            row = int(np.argmin(finite.reshape(len(values), -1).all(1)))
            raise self._bad_row(row, column, "a missing, NaN or infinite value")
        return values

    def contents(self, request: ReadRequest) -> Contents:
        """Returns the features, with the labels and names if there are any."""
        roles = self.table.roles
        return self.table.contents(
            np.column_stack([self._numbers(column) for column in roles.features]),
            None if roles.label is None else _labels_in(self.column(roles.label)),
            None if roles.name is None else _of_one_type(self.column(roles.name)),
            request,
            self._describe_row,
        )


def read_columns(
    titles: Sequence[str],
    columns: Sequence[np.ndarray],
    path: Path,
    request: ReadRequest,
    lines: Sequence[int] | None = None,
) -> Contents:
    """Reads a table from (N,) columns of numbers or of objects."""
    if not columns or not len(columns[0]):
        raise InputError(f"{path} has no rows or no columns. Give it a row for each example.")
    roles = assign_roles(titles, list(map(column_of, columns)), request, path)
    table = Table(path, titles, len(titles), roles)
    return TypedTable(table, columns.__getitem__, lines).contents(request)
