"""Excel workbooks."""

import re
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from hubjax.errors import InputError, import_extra
from hubjax.files.reading import check_fits_memory, parsing, zip_entries
from hubjax.tables.sheet import Sheet, fill_sheet

_FILLED_CELL = re.compile(rb"""<(?:\w+:)?c\s[^<>]*?\br=["']([A-Z]{1,7})(\d{1,10})["'][^<>/]*>""")
_BYTES_PER_CELL = 64  # The parser's cell, and Python's.


def _column_number(letters: bytes) -> int:
    """Counts from 1 to the column of a name such as AB."""
    number = 0
    for letter in letters:
        number = 26 * number + letter - ord("A") + 1
    return number


def _check_size(path: Path) -> None:
    """Refuses a sheet with a far cell, since the parser fills the whole rectangle up to it."""
    cells = 0
    for entry in zip_entries(path):
        with parsing(path), zipfile.ZipFile(path) as archive:
            content = archive.read(entry)
        height, letters = 0, set()
        for cell in _FILLED_CELL.finditer(content):
            height = max(height, int(cell[2]))
            letters.add(cell[1])
        cells += height * max(map(_column_number, letters), default=0)
    check_fits_memory(_BYTES_PER_CELL * cells, path)


def _has_numbers(rows: list[list[Any]]) -> bool:
    return any(sum(isinstance(cell, int | float) for cell in row) > 1 for row in rows)


def read_sheet(path: Path) -> Sheet:
    """Reads the one visible sheet that holds a table."""
    calamine = import_extra("python_calamine", f"{path} is an Excel workbook")
    _check_size(path)
    with parsing(path, calamine.CalamineError), path.open("rb") as file:
        book = calamine.CalamineWorkbook.from_filelike(file)
        sheets = {
            sheet.name: book.get_sheet_by_name(sheet.name).to_python(skip_empty_area=False)
            for sheet in book.sheets_metadata
            if sheet.typ == calamine.SheetTypeEnum.WorkSheet
            and sheet.visible == calamine.SheetVisibleEnum.Visible
        }
    filled = [name for name, rows in sheets.items() if rows]
    tables = [name for name in filled if _has_numbers(sheets[name])] or filled
    if not tables:
        raise InputError(f"{path} has only empty sheets. Write it again.")
    if len(tables) > 1:
        raise InputError(
            f"{path} has tables in the sheets {', '.join(map(repr, tables))}. Hide all but one, "
            "or save each as a file of its own."
        )
    return fill_sheet(lambda: enumerate(sheets[tables[0]], 1), np.dtype(object), "\t", path)
