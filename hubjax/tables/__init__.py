"""Reads any table as titled columns, and writes tables for spreadsheets.

    CSV, TSV, .xlsx ─formats→ Sheet ─header→ Table ←formats─ Parquet, JSON Lines, DataFrame

`read_table` does all of that, and leaves the cells as they were. `titles` then finds a column,
`values` and `labels` read its cells, and `names` matches them to known rows and classes.
"""

from hubjax.tables.formats.frames import DataFrame
from hubjax.tables.header import Layout
from hubjax.tables.reading import read_table
from hubjax.tables.table import Table

__all__ = ["DataFrame", "Layout", "Table", "read_table"]
