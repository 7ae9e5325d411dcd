"""Excel workbooks. A sheet is read as the CSV file that it would be saved as."""

import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hubjax.errors import InputError, import_extra
from hubjax.features.contents import Contents, ReadRequest
from hubjax.features.formats.text_tables import read_cells
from hubjax.files.delimited import Line, filled_lines
from hubjax.files.reading import check_fits_memory, parsing, zip_entries

_FILLED_CELL = re.compile(rb"""<(?:\w+:)?c\s[^<>]*?\br=["']([A-Z]{1,7})(\d{1,10})["'][^<>/]*>""")
_BYTES_PER_CELL = 64  # The parser's cell, and Python's.


def _check_size(path: Path) -> None:
    """The parser fills the rectangle up to a sheet's farthest cell, however few cells it has."""
    cells = 0
    for entry in zip_entries(path):
        with parsing(path), zipfile.ZipFile(path) as archive:
            content = archive.read(entry)
        height, letters = 0, set()
        for cell in _FILLED_CELL.finditer(content):
            height = max(height, int(cell[2]))
            letters.add(cell[1])
        last = max(letters, key=lambda name: (len(name), name), default=b"")
        cells += height * sum((code - 64) * 26**i for i, code in enumerate(reversed(last)))
    check_fits_memory(_BYTES_PER_CELL * cells, path)


def _has_numbers(rows: list[list[Any]]) -> bool:
    return any(sum(isinstance(cell, int | float) for cell in row) > 1 for row in rows)


def _read_sheet(path: Path) -> list[list[Any]]:
    """The rows of the one visible sheet that holds a table."""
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
    if not (tables := [name for name in filled if _has_numbers(sheets[name])] or filled):
        raise InputError(f"{path} has only empty sheets. Write it again.")
    if len(tables) > 1:
        raise InputError(
            f"{path} has tables in the sheets {', '.join(map(repr, tables))}. Hide all but one, "
            "or save each as a file of its own."
        )
    return sheets[tables[0]]


def _as_text(cell: Any, mark: str) -> str:
    if isinstance(cell, int | float) and not isinstance(cell, bool):
        return repr(float(cell)).removesuffix(".0").replace(".", mark)
    return str(cell)


def workbook_lines(path: Path, mark: str = ".", empty: list[int] | None = None) -> Iterator[Line]:
    """Reads a workbook's table as text, with that decimal mark. A line is a row of the sheet."""
    rows = ([_as_text(cell, mark) for cell in row] for row in _read_sheet(path))
    return filled_lines(enumerate(rows, 1), empty)


def read_workbook(path: Path, request: ReadRequest) -> Contents:
    """Reads a workbook's features, with its labels and names if it has any."""
    empty: list[int] = []
    lines = workbook_lines(path, "," if request.options.decimal == "comma" else ".", empty)
    return read_cells(lines, empty, "\t", path, request)
