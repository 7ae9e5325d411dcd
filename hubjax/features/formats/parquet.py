"""Parquet files: a column of lists, as easyfsl writes, or a column for each feature."""

from pathlib import Path
from typing import Any

import numpy as np

from hubjax.errors import InputError, import_extra
from hubjax.features.contents import Contents, ReadOptions
from hubjax.features.formats.columns import (
    NO_LABEL_COLUMN,
    assign_roles,
    check_not_counting,
    describe_column,
)
from hubjax.files.damage import check_fits_memory, parsing


def _declared_bytes(metadata: Any) -> int:
    groups = [metadata.row_group(i) for i in range(metadata.num_row_groups)]
    chunks = [group.column(j) for group in groups for j in range(group.num_columns)]
    declared = sum(max(4 * chunk.num_values, chunk.total_uncompressed_size) for chunk in chunks)
    return max(declared, 4 * metadata.num_rows, *(4 * group.num_rows for group in groups))


def read_parquet(path: Path, options: ReadOptions, *, labelled: bool) -> Contents:
    """The table's features, with its labels and names if it has any."""
    arrow, parquet = (
        import_extra(name, f"{path} is a Parquet file") for name in ("pyarrow", "pyarrow.parquet")
    )

    def is_list(kind: Any) -> bool:
        return arrow.types.is_nested(kind) and hasattr(kind, "value_type")

    def is_numeric(kind: Any) -> bool:
        kind = kind.value_type if is_list(kind) else kind
        return bool(arrow.types.is_floating(kind) or arrow.types.is_integer(kind))

    def values(column: int) -> np.ndarray:
        data = table.column(column).combine_chunks()
        problem = "missing values" if data.null_count else None
        if is_list(data.type) and len(data.value_lengths().unique()) > 1:
            problem = problem or "lists of different lengths"
        if problem:
            raise InputError(
                f"In {path}, {describe_column(titles, column)} has {problem}. Mend those rows."
            )
        if is_list(data.type):
            return data.flatten().to_numpy(zero_copy_only=False).reshape(len(data), -1)
        return np.asarray(data.to_numpy(zero_copy_only=False))

    with parsing(path, arrow.ArrowException), parquet.ParquetFile(path) as file:
        check_fits_memory(_declared_bytes(file.metadata), path)
        titles, kinds = file.schema_arrow.names, file.schema_arrow.types
        roles = assign_roles(titles, list(map(is_numeric, kinds)), options, path, labelled=labelled)
        lists = [column for column in roles.features if is_list(kinds[column])]
        if lists and len(roles.features) > 1:
            others = ", ".join(titles[c] for c in roles.features if c != lists[0])
            raise InputError(
                f"{path} has numbers in {others} beside the lists in {titles[lists[0]]}. Say what "
                "they are with --label_column, --name_column or --ignore_columns."
            )
        if not (table := file.read()).num_rows:
            raise InputError(f"{path} has no rows. Write it again.")
        features = np.column_stack([values(column) for column in roles.features])
        if not lists:
            check_not_counting(features, describe_column(titles, roles.features[0]), options, path)
        complete = roles.label is not None and not table.column(roles.label).null_count
        return Contents(
            features=features,
            labels=values(roles.label)
            if roles.label is not None and (labelled or complete)
            else None,
            names=None if roles.name is None else values(roles.name),
            columns=() if lists else tuple(titles[column] for column in roles.features),
            no_labels=NO_LABEL_COLUMN,
        )
