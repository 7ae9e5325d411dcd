"""Parquet files: a column of lists, as easyfsl writes, or a column for each feature."""

from pathlib import Path
from typing import Any

import numpy as np

from hubjax.errors import InputError, import_extra
from hubjax.features.contents import Contents, ReadRequest
from hubjax.features.formats.columns import (
    NO_LABEL_COLUMN,
    assign_roles,
    check_not_counting,
    describe_column,
)
from hubjax.files.reading import check_fits_memory, parsing


def read_parquet(path: Path, request: ReadRequest) -> Contents:
    """Reads a table's features, with its labels and names if it has any."""
    options, labelled = request.options, request.labelled
    arrow, parquet = (
        import_extra(name, f"{path} is a Parquet file") for name in ("pyarrow", "pyarrow.parquet")
    )

    def is_list(kind: Any) -> bool:
        return arrow.types.is_nested(kind) and hasattr(kind, "value_type")

    def is_numeric(kind: Any) -> bool:
        kind = kind.value_type if is_list(kind) else kind
        return bool(arrow.types.is_floating(kind) or arrow.types.is_integer(kind))

    def values(column: int) -> np.ndarray:
        with parsing(path, arrow.ArrowException):
            data = table.column(column).combine_chunks()
            lengths = data.value_lengths().unique() if is_list(data.type) else ()
            flat = (data.flatten() if is_list(data.type) else data).to_numpy(zero_copy_only=False)
        if data.null_count or len(lengths) > 1:
            problem = "missing values" if data.null_count else "lists of different lengths"
            raise InputError(
                f"In {path}, {describe_column(titles, column)} has {problem}. Mend those rows."
            )
        return np.asarray(flat.reshape(len(data), -1) if is_list(data.type) else flat)

    with parsing(path, arrow.ArrowException), parquet.ParquetFile(path) as file:
        titles, kinds = file.schema_arrow.names, file.schema_arrow.types
        groups = [file.metadata.row_group(i) for i in range(file.num_row_groups)]
        chunks = [group.column(j) for group in groups for j in range(group.num_columns)]
        rows = [part.num_rows for part in (file.metadata, *groups)]
    declared = sum(max(4 * chunk.num_values, chunk.total_uncompressed_size) for chunk in chunks)
    check_fits_memory(max(declared, 4 * max(rows)), path)
    roles = assign_roles(titles, list(map(is_numeric, kinds)), options, path, labelled=labelled)
    lists = [column for column in roles.features if is_list(kinds[column])]
    if lists and len(roles.features) > 1:
        others = ", ".join(titles[c] for c in roles.features if c != lists[0])
        raise InputError(
            f"{path} has numbers in {others} beside the lists in {titles[lists[0]]}. Say what "
            "they are with --label_column, --name_column or --ignore_columns."
        )
    with parsing(path, arrow.ArrowException), parquet.ParquetFile(path) as file:
        table = file.read()
    if not table.num_rows:
        raise InputError(f"{path} has no rows. Write it again.")
    features = np.column_stack([values(column) for column in roles.features])
    if not lists:
        check_not_counting(features, describe_column(titles, roles.features[0]), options, path)
    label = roles.label
    usable = label is not None and (labelled or not table.column(label).null_count)
    return Contents(
        features=features,
        labels=values(label) if label is not None and usable else None,
        names=None if roles.name is None else values(roles.name),
        columns=() if lists else tuple(titles[column] for column in roles.features),
        no_labels=NO_LABEL_COLUMN,
    )
