"""Decides which of a table's columns are the labels, the row names and the features."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hubjax.errors import InputError, unknown_name
from hubjax.features.contents import ReadOptions, ReadRequest
from hubjax.tables import Table
from hubjax.tables.cells import as_text
from hubjax.tables.labels import look_like_row_names
from hubjax.tables.titles import (
    INDEX_TITLE,
    LABEL_TITLE,
    ROW_NAME_TITLE,
    column_with_title,
    find_column,
    titled_columns,
)
from hubjax.tables.values import Kind, first_cells

_ROLE_FLAGS = "--label_column, --name_column or --ignore_columns"
_MIN_COUNTED_ROWS = 4


class Roles(NamedTuple):
    """Column numbers, from 0. With `vectors`, the one column of features holds whole rows."""

    labels: int | None
    row_names: int | None
    features: list[int]
    vectors: bool

    def describe(self, table: Table) -> tuple[str, ...]:
        """Says what became of the columns that are not features."""
        parts = []
        if self.labels is not None:
            parts.append(f"labels from {table.describe_column(self.labels)}")
        if self.row_names is not None:
            parts.append(f"names from {table.describe_column(self.row_names)}")
        used = {self.labels, self.row_names, *self.features, *table.index_columns}
        if unused := [column for column in range(table.width) if column not in used]:
            parts.append(f"left out {', '.join(map(table.describe_column, unused))}")
        return tuple(parts)


def _listed(columns: str | None) -> list[str]:
    return [column for column in (columns or "").split(",") if column.strip()]


class _FreeColumns:
    """The columns that have no role yet. Each `take` method removes those that it returns."""

    def __init__(self, table: Table, kinds: Sequence[Kind], needs_labels: bool) -> None:
        self._table, self._kinds, self._needs_labels = table, kinds, needs_labels
        self.columns = set(range(table.width))

    def of_kind(self, kind: Kind) -> list[int]:
        """Lists those that hold one kind of cell."""
        return [column for column in sorted(self.columns) if self._kinds[column] == kind]

    def take(self, columns: Sequence[int]) -> list[int]:
        """Takes those of some columns that are still free."""
        taken = [column for column in columns if column in self.columns]
        self.columns -= set(taken)
        return taken

    def take_titled(self, pattern: re.Pattern[str]) -> list[int]:
        """Takes the columns whose titles match."""
        return self.take(titled_columns(self._table.titles, pattern))

    def take_chosen(self, flag: str, wanted: str | None) -> int | None:
        """Takes the column that a flag names. A table of items to label may lack it."""
        if not wanted:
            return None
        titles = self._table.titles
        column = find_column(titles, wanted)
        if column is None:
            if self._needs_labels:
                raise self._unknown_column(flag, wanted)
            return None
        if flag == "label_column" and not self._needs_labels:
            # The number of the examples' labels may be that of a feature among the items.
            by_number = column_with_title(titles, wanted) is None
            if by_number and self._kinds[column] in ("number", "vector"):
                return None
        self.take([column])
        return column

    def _unknown_column(self, flag: str, wanted: str) -> InputError:
        known = [title for title in self._table.titles if title] or [f"1 to {self._table.width}"]
        if len(known) > 11:
            known = [*known[:5], "...", *known[-5:]]
        return InputError(f"{self._table.source}: {unknown_name(flag, wanted, known)}")

    def take_saved_indices(self) -> list[int]:
        """Takes the columns titled as an index is, and a first column of untitled numbers."""
        if not self._table.has_header:
            return []
        found = []
        for column in titled_columns(self._table.titles, INDEX_TITLE):
            if self._table.titles[column] or (column == 0 and self._kinds[0] != "text"):
                found.append(column)
        return self.take(found)

    def take_untitled_labels(self) -> int | None:
        """Takes the only column of text, unless it names rows; or the only one of booleans."""
        text = self.of_kind("text")
        candidates = text or self.of_kind("boolean")
        if len(candidates) != 1:
            return None
        if text and look_like_row_names(list(map(as_text, first_cells(self._table, text[0])))):
            return None
        return self.take(candidates)[0]


def _check_features(features: Sequence[int], kinds: Sequence[Kind], table: Table) -> None:
    if text := [table.describe_column(column) for column in features if kinds[column] == "text"]:
        raise InputError(
            f"In {table.source}, {' and '.join(text[:4])} should hold numbers, but it has text. "
            f"Say what it is with {_ROLE_FLAGS}, or give the --decimal mark."
        )
    if not features:
        raise InputError(
            f"{table.source} has no columns of numbers. If it lists images, run `hubjax extract` "
            "first; if its cells were not told apart, give the --delimiter."
        )
    vectors = [column for column in features if kinds[column] == "vector"]
    if vectors and len(features) > 1:
        others = [table.describe_column(column) for column in features if column != vectors[0]]
        raise InputError(
            f"{table.source} has numbers in {', '.join(others[:4])} beside the vectors in "
            f"{table.describe_column(vectors[0])}. Say what they are with {_ROLE_FLAGS}."
        )


def assign_roles(table: Table, kinds: Sequence[Kind], request: ReadRequest) -> Roles:
    """Gives each column a role: by the user's flags, then by its title, then by what it holds."""
    options = request.options
    free = _FreeColumns(table, kinds, request.labelled)
    for wanted in _listed(options.ignore_columns):
        free.take_chosen("ignore_columns", wanted)
    kept = [free.take_chosen("keep_columns", wanted) for wanted in _listed(options.keep_columns)]
    labels = free.take_chosen("label_column", options.label_column)
    row_names = free.take_chosen("name_column", options.name_column)

    # Whatever is titled like a label is never a feature: it would give the answer away.
    titled = free.take_titled(LABEL_TITLE)
    if labels is None and len(titled) > 1 and request.labelled:
        both = " and ".join(map(table.describe_column, titled))
        raise InputError(
            f"In {table.source}, {both} could be the labels. Pick one with --label_column."
        )
    if labels is None and len(titled) == 1:
        labels = titled[0]

    frame_index = free.take(table.index_columns)
    indices = []
    if options.name_column != "":
        titled = free.take_titled(ROW_NAME_TITLE)
        if row_names is None and titled:
            row_names = min(titled, key=lambda column: kinds[column] != "text")  # Text is best.
        indices = [*free.take_saved_indices(), *reversed(frame_index)]

    if labels is None and request.labelled:
        labels = free.take_untitled_labels()
    text = free.of_kind("text")
    can_name_rows = row_names is None and options.name_column is None
    # Text that might have been the labels is set aside too, so that their lack is the error.
    if len(text) == 1 and (can_name_rows or (labels is None and request.labelled)):
        free.take(text)
        if row_names is None:
            row_names = text[0]
    if row_names is None and indices:
        row_names = indices[0]

    features = sorted(free.columns | {column for column in kept if column is not None})
    _check_features(features, kinds, table)
    return Roles(labels, row_names, features, vectors=kinds[features[0]] == "vector")


def _identifiers(features: np.ndarray) -> list[int]:
    """Finds the features that count the rows, or whose distinct whole numbers dwarf the others."""
    rows, dimensions = features.shape
    if rows < _MIN_COUNTED_ROWS:
        return []
    found = []
    first = features[:, 0].astype(float)
    if first[0] in (0, 1) and (np.diff(first) == 1).all():
        found.append(0)
    whole_at_first = np.flatnonzero((features[:100] % 1 == 0).all(0))
    whole = [int(c) for c in whole_at_first if (features[:, c] % 1 == 0).all()]
    distinct = [c for c in whole if len(np.unique(features[:, c])) >= 0.9 * rows]
    if len(distinct) in (0, dimensions):
        return found
    spread = features.max(0).astype(float) - features.min(0)
    widest_other = np.delete(spread, distinct).max()
    if 2 * len(whole) > dimensions:
        # Among counts, a column of whole numbers is no surprise, and has to stand out further.
        return found + [c for c in distinct if spread[c] > 20 * widest_other]
    return found + [c for c in distinct if spread[c] > 2 * widest_other or spread[c] == rows - 1]


def check_no_identifiers(
    features: np.ndarray, table: Table, roles: Roles, options: ReadOptions
) -> None:
    """Refuses a feature, of any title, whose values look like identifiers of the rows."""
    if roles.vectors or options.name_column == "":
        return
    kept = {find_column(table.titles, wanted) for wanted in _listed(options.keep_columns)}
    for position in _identifiers(features):
        column = roles.features[position]
        if column not in kept:
            raise InputError(
                f"In {table.source}, {table.describe_column(column)} looks like row numbers or "
                "IDs, which would outweigh the features. Name it with --name_column or "
                "--ignore_columns, or with --keep_columns if it is a feature."
            )
