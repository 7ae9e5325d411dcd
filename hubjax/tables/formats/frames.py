"""pandas data frames, known by their attributes so that pandas is never imported."""

from typing import Any, Protocol, runtime_checkable

import numpy as np

from hubjax.tables.table import Table


@runtime_checkable
class DataFrame(Protocol):
    """What is used of a `pandas.DataFrame`."""

    columns: Any
    index: Any
    iloc: Any


def _to_numpy(series: Any) -> np.ndarray:
    values = np.asarray(series)
    if values.dtype.kind in "biuf":
        return values
    cells: np.ndarray = series.to_numpy(dtype=object, copy=True)
    cells[np.asarray(series.isna())] = None
    return cells


def read_frame(frame: DataFrame) -> Table:
    """Reads a frame. Its index follows its columns, unless it just counts the rows."""
    titles = [str(title) for title in frame.columns]
    columns = [_to_numpy(frame.iloc[:, column]) for column in range(len(titles))]
    first_of_index = len(columns)
    for level, name in enumerate(frame.index.names):
        title = name if isinstance(name, str) and name not in titles else ""
        values = _to_numpy(frame.index.get_level_values(level))
        if title or not np.array_equal(values, np.arange(len(values))):
            titles.append(title)
            columns.append(values)
    index_columns = range(first_of_index, len(columns))
    return Table("a data frame in memory", titles, columns, index_columns=index_columns)
