"""pandas data frames, known by their attributes so that pandas is never imported."""

import dataclasses
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import numpy as np

from hubjax.features.contents import Contents, ReadRequest
from hubjax.features.formats.columns import LABEL_TITLE, plain_title
from hubjax.features.formats.typed_tables import read_columns

_SOURCE = "a data frame in memory"


@runtime_checkable
class DataFrame(Protocol):
    """What is used of a `pandas.DataFrame`."""

    columns: Any
    index: Any
    iloc: Any


def _to_numpy(series: Any) -> np.ndarray:
    if (values := np.asarray(series)).dtype.kind in "biuf":
        return values
    cells: np.ndarray = series.to_numpy(dtype=object, copy=True)
    cells[np.asarray(series.isna())] = None
    return cells


def read_frame(frame: DataFrame, request: ReadRequest) -> Contents:
    """Reads a frame. Its index is never a feature: it holds names, or labels if titled so."""
    titles = list(map(str, frame.columns))
    columns = [_to_numpy(frame.iloc[:, column]) for column in range(len(titles))]
    chosen, names = (request.options.label_column, request.options.name_column), None
    for level, title in enumerate(frame.index.names):
        values = _to_numpy(frame.index.get_level_values(level))
        titled = isinstance(title, str) and title not in titles
        if titled and (title in chosen or LABEL_TITLE.fullmatch(plain_title(title))):
            titles.append(title)
            columns.append(values)
        elif not np.array_equal(values, np.arange(len(values))):
            names = values
    found = read_columns(titles, columns, Path(_SOURCE), request)
    if found.row_names is not None or request.options.name_column == "":
        names = found.row_names
    return dataclasses.replace(found, row_names=names).with_origin(source=_SOURCE)
