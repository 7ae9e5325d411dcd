"""Features in a table of any format, with a row for each example."""

import dataclasses
import statistics
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from hubjax.errors import InputError
from hubjax.features.column_roles import Roles, assign_roles, check_no_identifiers
from hubjax.features.contents import Contents, Origin, ReadRequest
from hubjax.tables import DataFrame, Layout, Table, read_table, values
from hubjax.tables.cells import SAMPLE_ROWS, as_text, is_number
from hubjax.tables.labels import case_notes, read_labels, read_row_names
from hubjax.tables.table import filled_width
from hubjax.tables.vectors import is_vector

_DECIMAL_MARKS = {"point": ".", "comma": ","}
_NO_LABEL_COLUMN = (
    "Give a column the title `label`, say which it is with --label_column, or name a second file "
    "with --labels."
)


def _count_numbers(row: Sequence[str]) -> int:
    """Counts a row's numbers. A vector outweighs the cells beside it."""
    numbers = [cell for cell in row if is_number(cell) or is_vector(cell)]
    if any(map(is_vector, numbers[:3])):
        return len(numbers) + len(row)
    return len(numbers)


def _check_no_stray_cells(table: Table) -> None:
    """Refuses a row that is longer than both the titles and most rows."""
    if not table.is_sheet:
        return
    widths = [filled_width(table.row(row)) for row in range(min(len(table), SAMPLE_ROWS))]
    width = max(statistics.median_high(widths), filled_width(table.titles))
    table.check_width(width, "Mend that line, or give the --delimiter.")


def _describe_row(table: Table, roles: Roles, row: int) -> str:
    if roles.row_names is None or table.is_sheet:  # A sheet's line is easy to find.
        return table.describe_row(row)
    return f"{table.describe_row(row)}, named {as_text(table.columns[roles.row_names][row])!r},"


def _read_features(table: Table, roles: Roles, decimal: str) -> np.ndarray:
    column = roles.features[0]
    try:
        if roles.vectors:
            return values.read_vectors(table, column)
        dtypes = {table.columns[column].dtype for column in roles.features}
        dtype = np.result_type(*(t if t.kind in "biuf" else float for t in dtypes))
        features = np.empty((len(table), len(roles.features)), dtype)
        for position, column in enumerate(roles.features):
            features[:, position] = values.read_numbers(table, column, decimal)
    except values.BadCellError as error:
        raise InputError(
            f"{_describe_row(table, roles, error.row)} has {error.found} in "
            f"{table.describe_column(column)}. {error.fix}"
        ) from None
    return features


def _why_no_labels(table: Table, roles: Roles, labels: np.ma.MaskedArray | None) -> str:
    if labels is not None and np.ma.is_masked(labels):
        row = int(np.argwhere(labels.mask)[0, 0])
        return (
            f"{_describe_row(table, roles, row)} has no label. Add one, or remove it; or give "
            "`hubjax predict` this table as --support alone, to label such rows."
        )
    if labels is None and roles.row_names is not None:
        return f"Its {table.describe_column(roles.row_names)} names the rows. {_NO_LABEL_COLUMN}"
    return _NO_LABEL_COLUMN


def _keeping_row_numbers(found: Contents, table: Table) -> Contents:
    """Counts blank rows too, so that the answers line up with the user's sheet."""
    found = found.with_notes(
        f"Line {table.blank_lines[0]} of {table.source} has only empty cells. Such rows are left "
        f"out ({len(table.blank_lines)} in all), and the others keep their numbers."
    )
    if found.row_names is not None:
        return found
    blank_above = np.searchsorted(table.blank_lines, table.lines or ())
    return dataclasses.replace(found, row_names=np.arange(len(table)) + blank_above)


def read_feature_table(source: Path | DataFrame, request: ReadRequest) -> Contents:
    """Reads a table's features, with its labels and row names if it has any."""
    options = request.options
    layout = Layout(
        count_values=_count_numbers,
        header=options.header,
        delimiter=options.delimiter,
        has_comments=True,
    )
    table = read_table(source, layout)
    kinds = [values.kind_of(table, column) for column in range(table.width)]
    if not len(table) or (table.is_sheet and set(kinds) == {"text"}):
        raise InputError(
            f"{table.source} has no rows of numbers. If it lists images, run `hubjax extract` "
            "first; if its cells were not told apart, give the --delimiter."
        )
    _check_no_stray_cells(table)
    roles = assign_roles(table, kinds, request)
    for column in sorted(set(range(table.width)) - set(roles.features)):
        values.check_quotes(table, column, numbers_per_row=len(roles.features))

    if options.decimal:
        decimal = _DECIMAL_MARKS[options.decimal]
    else:
        decimal = "." if roles.vectors else values.decimal_mark(table, roles.features)
    features = _read_features(table, roles, decimal)
    check_no_identifiers(features, table, roles, options)
    labels = None if roles.labels is None else read_labels(table, roles.labels, decimal)
    some_are_blank = np.ma.is_masked(labels)

    notes = []
    if table.skipped_lines:
        lines = "line" if table.skipped_lines == 1 else "lines"
        notes.append(f"{table.skipped_lines} {lines} above the table in {table.source}: skipped.")
    if labels is not None and request.labelled:
        notes += case_notes(labels, table.source)
    has_titles = table.has_header and not roles.vectors
    found = Contents(
        features=features,
        labels=labels if labels is None or some_are_blank else labels.data,
        row_names=None if roles.row_names is None else read_row_names(table, roles.row_names),
        columns=tuple(table.titles[column] for column in roles.features) if has_titles else (),
        origin=Origin(
            source=table.source,
            notes=tuple(notes),
            column_roles=roles.describe(table),
            why_no_labels=_why_no_labels(table, roles, labels),
        ),
    )
    if table.blank_lines and (some_are_blank or not request.labelled):
        return _keeping_row_numbers(found, table)
    return found
