"""Parquet files: a column of lists or tensors, or a column for each feature."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hubjax.errors import InputError, import_extra
from hubjax.features.contents import Contents, ReadRequest
from hubjax.features.formats.columns import Table, assign_roles
from hubjax.features.formats.typed_tables import TypedTable, column_of
from hubjax.files.delimited import SAMPLE_LINES
from hubjax.files.reading import check_fits_memory, parsing


def _modules(path: Path) -> list[Any]:
    reason = f"{path} is a Parquet file"
    return [import_extra(name, reason) for name in ("pyarrow", "pyarrow.parquet")]


def _is_list(arrow: Any, kind: Any) -> bool:
    return arrow.types.is_nested(kind) and hasattr(kind, "value_type")


def _to_numpy(arrow: Any, column: Any) -> np.ndarray:
    """Even lists become a matrix; uneven ones stay objects, so that the bad row can be named."""
    data = column.combine_chunks()
    flat = data = getattr(data, "storage", data)
    while _is_list(arrow, flat.type):
        if flat.null_count or len(flat.value_lengths().unique()) > 1:
            return np.fromiter(data.to_pylist(), object, len(data))
        flat = flat.flatten()
    if arrow.types.is_decimal(flat.type):
        flat = flat.cast(arrow.float64() if flat.type.scale else arrow.int64())
    if arrow.types.is_dictionary(flat.type):
        flat = flat.dictionary_decode()
    values = np.asarray(flat.to_numpy(zero_copy_only=False))
    if not _is_list(arrow, data.type):
        return values
    if values.dtype.kind == "O":
        return np.fromiter(data.to_pylist(), object, len(data))
    return values.reshape(len(data), len(values) // len(data))


def _declared(path: Path) -> tuple[int, int]:
    """The rows that a file declares, and their bytes once unpacked."""
    arrow, parquet = _modules(path)
    with parsing(path, arrow.ArrowException), parquet.ParquetFile(path) as file:
        groups = [file.metadata.row_group(i) for i in range(file.num_row_groups)]
        chunks = [group.column(j) for group in groups for j in range(group.num_columns)]
        rows = max(part.num_rows for part in (file.metadata, *groups))
    size = sum(max(4 * chunk.num_values, chunk.total_uncompressed_size) for chunk in chunks)
    return rows, max(size, 4 * rows)


def read_parquet(path: Path, request: ReadRequest) -> Contents:
    """Reads a table's features, with its labels and names if it has any."""
    arrow, parquet = _modules(path)
    check_fits_memory(_declared(path)[1], path)
    with parsing(path, arrow.ArrowException), parquet.ParquetFile(path) as file:
        table = file.read()
        titles = table.schema.names
    if not table.num_rows:
        raise InputError(f"{path} has no rows. Write it again.")

    def column(number: int, rows: int | None = None) -> np.ndarray:
        with parsing(path, arrow.ArrowException):
            return _to_numpy(arrow, table.column(number).slice(0, rows))

    columns = [column_of(column(number, SAMPLE_LINES)) for number in range(len(titles))]
    roles = assign_roles(titles, columns, request, path)
    return TypedTable(Table(path, titles, len(titles), roles), column).contents(request)


def _layout(found: Contents) -> tuple[Any, ...]:
    labels = found.labels
    text = None if labels is None else labels.dtype.kind == "U"
    return found.features.shape[1], found.columns, found.row_names is None, text


def read_shards(paths: Sequence[Path], request: ReadRequest) -> Contents:
    """Reads the files of one table, and joins their rows in the given order."""
    declared = {path: _declared(path) for path in paths}
    check_fits_memory(sum(size for _, size in declared.values()), paths[0].parent)
    filled = [path for path in paths if declared[path][0]] or [paths[0]]
    parts = [read_parquet(path, request) for path in filled]
    for path, part in zip(filled, parts, strict=True):
        if _layout(part) != _layout(parts[0]):
            raise InputError(
                f"The shards {filled[0]} and {path} differ in their columns, dimensions or kind "
                "of labels. Write them alike, or move one away."
            )

    def joined(field: str) -> np.ndarray | None:
        arrays = [getattr(part, field) for part in parts]
        return None if arrays[0] is None else np.concatenate(arrays)

    # The first shard that lacks a label says which row does.
    first = next((part for part in parts if np.ma.is_masked(part.labels)), parts[0])
    found = dataclasses.replace(first, features=joined("features"), row_names=joined("row_names"))
    if not np.ma.is_masked(first.labels):
        return dataclasses.replace(found, labels=joined("labels"))
    return dataclasses.replace(found, labels=np.ma.concatenate([part.labels for part in parts]))
