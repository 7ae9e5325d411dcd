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
from hubjax.features.formats.columns import (
    NO_LABEL_COLUMN,
    Roles,
    assign_roles,
    check_no_identifiers,
    describe_column,
    describe_roles,
)
from hubjax.files.reading import check_fits_memory

_NUMBER = (numbers.Real, np.bool_)
_VECTOR = (list, tuple, np.ndarray)


def _is_blank(cell: Any) -> bool:
    return not cell.strip() if isinstance(cell, str) else cell is None or _is_nan(cell)


def _is_nan(cell: Any) -> bool:
    return isinstance(cell, float | np.floating) and cell != cell


def _as_numbers(cell: Any) -> np.ndarray | None:
    """A number or a vector as a flat array. None for anything else."""
    try:
        values = np.asarray(cell)
    except ValueError:
        return None
    return values.ravel() if values.dtype.kind in "biuf" and values.squeeze().ndim < 2 else None


def _holds_numbers(column: np.ndarray) -> bool:
    if column.dtype.kind != "O":
        return column.dtype.kind in "biuf"
    cells = [cell for cell in column[:200] if not _is_blank(cell)]
    return 2 * sum(_as_numbers(cell) is not None for cell in cells) >= max(len(cells), 1)


def _as_text(cell: Any) -> str:
    if isinstance(cell, bytes):
        return cell.decode("utf-8", "backslashreplace")
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


def _of_one_type(column: np.ndarray) -> np.ndarray:
    """Labels or names as numbers if all are, or else as text."""
    if column.dtype.kind == "O":
        cells = ["" if _is_blank(cell) else cell for cell in column]
        if all(isinstance(cell, _VECTOR) for cell in cells) and len(set(map(len, cells))) == 1:
            return np.array(cells)
        plain = all(isinstance(cell, _NUMBER) for cell in cells)
        return np.array(cells if plain else list(map(_as_text, cells)))
    return column


@dataclasses.dataclass(frozen=True)
class TypedTable:
    """A table, with the role of each column.

    Attributes:
        titles: Those of the columns.
        roles: What `assign_roles` made of them.
        column: Gives a column as (N,) or (N, D) numbers, or as (N,) objects with None for gaps.
        path: The file, for messages.
        lines: Each row's line in a text file.
    """

    titles: Sequence[str]
    roles: Roles
    column: Callable[[int], np.ndarray]
    path: Path
    lines: Sequence[int] | None = None

    def _bad_row(self, row: int, column: int, problem: str) -> InputError:
        where = f"line {self.lines[row]}" if self.lines else f"row {row} (counting from 0)"
        if self.roles.name is not None:
            where += f", named {_as_text(self.column(self.roles.name)[row])!r},"
        return InputError(
            f"In {self.path}, {where} has {problem} in {describe_column(self.titles, column)}. "
            "Mend or remove that row."
        )

    def _stack(self, cells: np.ndarray, column: int) -> np.ndarray:
        rows = []
        for row, cell in enumerate(cells):
            if (values := _as_numbers(cell)) is None:
                problem = "something other than a number or a list of numbers"
                raise self._bad_row(row, column, "no value" if _is_blank(cell) else problem)
            rows.append(values)
        usual = Counter(map(len, rows)).most_common(1)[0][0]
        for row, values in enumerate(rows):
            if len(values) != usual:
                raise self._bad_row(row, column, f"{len(values)} values, not the usual {usual},")
        check_fits_memory(8 * usual * len(rows), self.path)
        return np.concatenate(rows) if isinstance(cells[0], _NUMBER) else np.stack(rows)

    def _numbers(self, column: int) -> np.ndarray:
        values = self.column(column)
        values = self._stack(values, column) if values.dtype.kind == "O" else values
        if not (finite := np.isfinite(values)).all():
            row = int(np.argmin(finite.reshape(len(values), -1).all(1)))
            raise self._bad_row(row, column, "a missing, NaN or infinite value")
        return values

    def _labels(self, labelled: bool) -> np.ndarray | None:
        if (column := self.roles.label) is None:
            return None
        cells = self.column(column)
        blank = next((row for row, cell in enumerate(cells) if _is_blank(cell)), None)
        if blank is not None and labelled:
            raise self._bad_row(blank, column, "no label")
        return _of_one_type(cells) if blank is None else None

    def contents(self, request: ReadRequest) -> Contents:
        """Returns the features, with the labels and names if there are any."""
        titles, roles, path = self.titles, self.roles, self.path
        parts = {column: self._numbers(column) for column in roles.features}
        lists = [column for column, part in parts.items() if part.ndim > 1]
        if lists and len(parts) > 1:
            others = ", ".join(titles[c] for c in parts if c != lists[0])
            raise InputError(
                f"{path} has numbers in {others} beside the lists in {titles[lists[0]]}. Say what "
                "they are with --label_column, --name_column or --ignore_columns."
            )
        features = np.column_stack(list(parts.values()))
        if not lists:
            check_no_identifiers(features, roles, titles, request.options, path)
        return Contents(
            features=features,
            labels=self._labels(request.labelled),
            names=None if roles.name is None else _of_one_type(self.column(roles.name)),
            columns=() if lists else tuple(titles[column] for column in parts),
            no_labels=NO_LABEL_COLUMN,
            taken=describe_roles(roles, titles, len(titles)),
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
    numeric = list(map(_holds_numbers, columns))
    roles = assign_roles(titles, numeric, request.options, path, labelled=request.labelled)
    return TypedTable(titles, roles, columns.__getitem__, path, lines).contents(request)
