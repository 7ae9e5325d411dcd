"""Writes tables for spreadsheets, in which text stays text."""

import codecs
import csv
import datetime
import io
import re
from collections.abc import Iterable, Sequence

from hubjax.errors import InputError
from hubjax.files.text import encodable

Cell = str | int | float | None

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER_OR_DATE = re.compile(r"\d[\d.,:/ eE+%-]*|true|false", re.IGNORECASE)
_SIGNED_NUMBER = re.compile(r"[-+][0-9]+(\.[0-9]+)?")
_PLAIN_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,10}")
_XLSX_ROWS, _XLSX_COLUMNS, _XLSX_CHARACTERS = 2**20, 2**14, 2**15 - 1


def _escape_formula(cell: Cell) -> Cell:
    if isinstance(cell, str) and _FORMULA.match(cell) and not _SIGNED_NUMBER.fullmatch(cell):
        return f"'{cell}"
    return cell


def unescape_formula(text: str) -> str:
    """Takes off the apostrophe that `csv_bytes` puts before a formula."""
    return text[1:] if text.startswith("'") and _FORMULA.match(text, 1) else text


def csv_bytes(rows: Iterable[Sequence[Cell]], delimiter: str = ",") -> bytes:
    """Writes CSV, with text quoted and an apostrophe before any that would run as a formula."""
    stream = io.BytesIO()
    text = io.TextIOWrapper(stream, "utf-8", "backslashreplace", newline="")
    writer = csv.writer(text, delimiter=delimiter, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows(map(_escape_formula, row) for row in rows)
    data = text.detach().getvalue()
    # Excel needs the byte-order mark to see UTF-8; plain ASCII is spared it.
    return data if data.isascii() else codecs.BOM_UTF8 + data


def changes_in_csv(cell: Cell) -> bool:
    """Tells whether a spreadsheet that opens a CSV file may show this text as something else."""
    if not isinstance(cell, str) or _PLAIN_NUMBER.fullmatch(cell):
        return False
    return bool(_FORMULA.match(cell) or _NUMBER_OR_DATE.fullmatch(cell))


def xlsx_bytes(rows: Iterable[Sequence[Cell]]) -> bytes:
    """Writes one Excel sheet, whose cells have the types of the values."""
    import xlsxwriter

    stream = io.BytesIO()
    # Otherwise it writes temporary files, on a disk that may be full.
    with xlsxwriter.Workbook(stream, {"in_memory": True}) as book:
        book.set_properties({"created": datetime.datetime(2000, 1, 1)})  # Equal rows, equal bytes.
        sheet = book.add_worksheet()
        for i, cells in enumerate(rows):
            row = [encodable(cell) if isinstance(cell, str) else cell for cell in cells]
            longest = max(len(str(cell)) for cell in row)
            if i >= _XLSX_ROWS or len(row) > _XLSX_COLUMNS or longest > _XLSX_CHARACTERS:
                raise InputError("The table is too large for an .xlsx file. Write a .csv file.")
            for j, cell in enumerate(row):
                if isinstance(cell, str):
                    sheet.write_string(i, j, cell)  # `write` would take `=x` for a formula.
                else:
                    sheet.write(i, j, cell)
    return stream.getvalue()
