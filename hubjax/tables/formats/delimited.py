"""CSV, TSV and other text whose cells are separated by a delimiter."""

import csv
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from hubjax.errors import InputError
from hubjax.files.reading import check_fits_memory
from hubjax.files.text import decode_text
from hubjax.tables.cells import INVISIBLE, as_text, is_number
from hubjax.tables.sheet import Sheet, fill_sheet
from hubjax.tables.vectors import is_vector

DELIMITERS = {"tab": "\t", "semicolon": ";", "comma": ",", "bar": "|", "space": " "}

_EXCEL_HINT = re.compile(rb'"?sep=(.)"?[,;\t]*(?=[\r\n])')
_BYTES_PER_CHARACTER = 6  # The lines, the cells, and the numbers that they become.
_SAMPLE_LINES = 30
_WORST_SCORE = (-1, -1, -1)


def _read_lines(path: Path) -> list[bytes]:
    """Returns the lines in UTF-8. Unlike text, bytes split only where a CSV file's lines end."""
    check_fits_memory(_BYTES_PER_CHARACTER * path.stat().st_size, path)
    text = decode_text(path.read_bytes())
    if text is None:
        raise InputError(
            f"{path} is neither text nor in a format that hubjax reads, or it is truncated. "
            "Save it as CSV in UTF-8, or as .npz."
        )
    if not text.lstrip(INVISIBLE):
        raise InputError(f"{path} is empty. Download or write it again.")
    data = text.encode()
    del text  # It may be large.
    return data.splitlines(keepends=True)


def _split(lines: Sequence[bytes], delimiter: str, path: Path) -> Iterator[tuple[int, list[str]]]:
    """Yields each row's cells, with the number of the line on which it ends."""
    reader = csv.reader(map(bytes.decode, lines), delimiter=delimiter, skipinitialspace=True)
    try:
        for row in reader:
            yield reader.line_num, row
    except csv.Error as error:
        raise InputError(
            f"Line {reader.line_num} of {path} cannot be read ({error}). Close its quotes."
        ) from None


def _score(lines: Sequence[bytes], delimiter: str, path: Path) -> tuple[int, int, int]:
    """Counts the vectors, the numbers and the rows of several cells that a delimiter yields."""
    if delimiter == " " and re.search(rb"[\t;,|]", lines[-1]):
        return _WORST_SCORE
    try:
        rows = [[as_text(cell) for cell in row] for _, row in _split(lines, delimiter, path)]
    except InputError:
        return _WORST_SCORE
    rows = [row for row in rows if any(row)]
    split_rows = [row for row in rows if len(row) > 1]
    numbers = sum(is_number(cell) for row in split_rows for cell in row)
    # A line that is not split at all would pass for a vector without brackets.
    needs_brackets = delimiter not in "\t;" or len(split_rows) < len(rows)
    vectors = sum(is_vector(cell, bracketed=needs_brackets) for row in rows for cell in row)
    return vectors, numbers, len(split_rows)


def read_sheet(path: Path, delimiter_name: str | None, splits_at_spaces: bool) -> Sheet:
    """Reads a file's cells as text. The delimiter is inferred, unless it is named."""
    lines = _read_lines(path)
    candidates = [mark for mark in DELIMITERS.values() if mark != " " or splits_at_spaces]
    if hint := _EXCEL_HINT.match(lines[0]):
        lines[0] = lines[0][hint.end() :]
        if hint[1].decode() in DELIMITERS.values():
            candidates = [hint[1].decode()]
    if delimiter_name:
        candidates = [DELIMITERS[delimiter_name]]
    delimiter = max(candidates, key=lambda mark: _score(lines[:_SAMPLE_LINES], mark, path))
    text = np.dtypes.StringDType()  # A short cell takes 16 bytes, a quarter of a Python string.
    most_rows = sum(line not in (b"\n", b"\r\n", b"\r") for line in lines)
    return fill_sheet(lambda: _split(lines, delimiter, path), most_rows, text, delimiter, path)
