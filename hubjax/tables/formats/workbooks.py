"""Excel workbooks."""

import re
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from hubjax.errors import InputError, import_extra
from hubjax.files.reading import check_fits_memory, parsing, zip_entries
from hubjax.tables.cells import is_blank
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


def _as_sheet(rows: list[list[Any]], path: Path) -> Sheet:
    return fill_sheet(lambda: enumerate(rows, 1), len(rows), np.dtype(object), "\t", path)


def read_sheets(path: Path) -> dict[str, Sheet]:
    """Reads the visible sheets that are not empty, by name. Cells keep their types."""
    calamine = import_extra("python_calamine", f"{path} is an Excel workbook")
    _check_size(path)
    with parsing(path, calamine.CalamineError), path.open("rb") as file:
        book = calamine.CalamineWorkbook.from_filelike(file)
        visible = {
            sheet.name: book.get_sheet_by_name(sheet.name).to_python(skip_empty_area=False)
            for sheet in book.sheets_metadata
            if sheet.typ == calamine.SheetTypeEnum.WorkSheet
            and sheet.visible == calamine.SheetVisibleEnum.Visible
        }
    sheets = {}
    for name, rows in visible.items():
        if not all(is_blank(cell) for row in rows for cell in row):
            sheets[name] = _as_sheet(rows, path)
    if not sheets:
        raise InputError(f"{path} has only empty sheets. Write it again.")
    return sheets
