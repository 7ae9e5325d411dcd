"""Joins the Parquet files into which one table of features was split."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hubjax.errors import InputError
from hubjax.features.contents import Contents, ReadRequest
from hubjax.features.formats.tables import read_feature_table
from hubjax.files.reading import check_fits_memory
from hubjax.tables.formats.parquet import declared_size


def _layout(found: Contents) -> tuple[Any, ...]:
    """Returns what all shards of a table must agree on."""
    labels_are_text = None if found.labels is None else found.labels.dtype.kind == "U"
    return found.features.shape[1], found.columns, found.row_names is None, labels_are_text


def read_shards(paths: Sequence[Path], request: ReadRequest) -> Contents:
    """Reads the files of one table, and joins their rows in the given order."""
    declared = {path: declared_size(path) for path in paths}
    check_fits_memory(sum(size for _, size in declared.values()), paths[0].parent)
    filled = [path for path, (rows, _) in declared.items() if rows] or [paths[0]]
    parts = [read_feature_table(path, request) for path in filled]
    for path, part in zip(filled, parts, strict=True):
        if _layout(part) != _layout(parts[0]):
            raise InputError(
                f"The shards {filled[0]} and {path} differ in their columns, dimensions or kind "
                "of labels. Write them alike, or move one away."
            )

    # The first shard that lacks a label says which row does.
    first = next((part for part in parts if np.ma.is_masked(part.labels)), parts[0])
    labels, row_names = None, None
    if first.labels is not None:
        join: Any = np.concatenate if first.is_labelled else np.ma.concatenate
        labels = join([part.labels for part in parts])
    if first.row_names is not None:
        row_names = np.concatenate([part.row_names for part in parts])
    features = np.concatenate([part.features for part in parts])
    return dataclasses.replace(first, features=features, labels=labels, row_names=row_names)
