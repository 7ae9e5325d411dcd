"""Cuts CSV and TSV text into cells, and reads numbers as spreadsheets write them."""

import csv
import io
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from hubjax.errors import InputError
from hubjax.files.reading import read_errors
from hubjax.files.text import decode_text
from hubjax.files.vector_text import is_vector

DELIMITERS = {"tab": "\t", "semicolon": ";", "comma": ",", "bar": "|", "space": " "}
SAMPLE_LINES = 200

_EXCEL_HINT = re.compile(r'"?sep=(.)"?[,;\t]*(?=[\r\n])')
_NUMBER = re.compile(r"[-+−]?((\d[\d.,]*\d|\d\.?|[.,]\d+)([eE][-+]?\d+)?|nan|inf(inity)?)", re.I)
_GROUPED = {
    mark: re.compile(rf"[-+−]?[1-9]\d{{0,2}}(\{mark}\d{{3}})+(\{other}\d*)?")
    for mark, other in (".,", ",.")
}
_INVISIBLE = " \t\r\n\u00a0\u200b\ufeff"


class Line(NamedTuple):
    """A row's cells without the space around them, and its line number from 1."""

    number: int
    cells: list[str]


def is_number(cell: str) -> bool:
    """Whether a cell is a number under either decimal mark."""
    return _NUMBER.fullmatch(cell) is not None


def filled_lines(rows: Iterable[tuple[int, list[str]]], empty: list[int] | None) -> Iterator[Line]:
    """Trims numbered rows, and adds to `empty` the numbers of those with only empty cells."""
    for number, row in rows:
        cells = [cell.strip(_INVISIBLE) for cell in row]
        if any(cells) and cells != ["\x1a"]:  # DOS's end of file.
            yield Line(number, cells)
        elif empty is not None and (len(row) > 1 or row == [""]):
            empty.append(number)


def _split(text: str, delimiter: str, path: Path, empty: list[int] | None = None) -> Iterator[Line]:
    stream = io.StringIO(text, newline="")
    reader = csv.reader(stream, delimiter=delimiter, skipinitialspace=True, strict=False)
    try:
        rows = ((reader.line_num, row) for row in reader)
        yield from filled_lines(rows, None if delimiter == " " else empty)
    except csv.Error as error:
        raise InputError(
            f"Line {reader.line_num} of {path} cannot be read ({error}). Close its quotes."
        ) from None


def _guess_delimiter(text: str, path: Path) -> str:
    """Picks the delimiter that yields the most vectors, or numbers, or lines of several cells."""
    head = "".join(itertools.islice(io.StringIO(text, newline=""), 30))

    def score(delimiter: str) -> tuple[int, int, int]:
        try:
            lines = list(_split(head, delimiter, path))
        except InputError:
            return -1, -1, -1
        split = [line.cells for line in lines if len(line.cells) > 1]
        numbers = sum(is_number(cell) for cells in split for cell in cells)
        if delimiter == " " and any(mark in head.splitlines()[-1] for mark in "\t;,|"):
            return -1, -1, -1
        # A line that is not cut looks like a vector without brackets.
        bare = delimiter in "\t;" and len(split) == len(lines)
        vectors = sum(is_vector(cell, bracketed=not bare) for line in lines for cell in line.cells)
        return vectors, numbers, len(split)

    return max(DELIMITERS.values(), key=score)


def read_lines(
    path: Path, delimiter: str | None = None, empty: list[int] | None = None
) -> tuple[str, Iterator[Line]]:
    """Returns the delimiter and the non-blank lines. `delimiter` is a key of `DELIMITERS`.

    As lines are read, the numbers of those whose cells are all empty are added to `empty`.
    """
    with read_errors(path):
        text = decode_text(path.read_bytes())
    if text is None:
        raise InputError(
            f"{path} is neither text nor in a format that hubjax reads, or it is truncated. "
            "Save it as CSV in UTF-8, or as .npz."
        )
    if not text.strip(_INVISIBLE):
        raise InputError(f"{path} is empty. Download or write it again.")
    mark = DELIMITERS[delimiter] if delimiter else None
    if hint := _EXCEL_HINT.match(text):
        mark = mark or (hint[1] if hint[1] in DELIMITERS.values() else None)
        text = text[hint.end() :]
    mark = mark or _guess_delimiter(text, path)
    return mark, _split(text, mark, path, empty)


def guess_decimal(numbers: Iterable[str], delimiter: str, path: Path) -> str:
    """Infers the decimal mark of some numbers, and fails if it is ambiguous."""
    marked = [number for number in numbers if "." in number or "," in number]
    for mark in ".,":
        # A mark that cannot be separating thousands is decimal.
        ending = (n for n in marked if n.rfind(mark) == max(n.rfind("."), n.rfind(",")))
        if any(not _GROUPED[mark].fullmatch(number) for number in ending):
            return mark
    if not marked or (delimiter != ";" and not any("," in number for number in marked)):
        return "."
    raise InputError(
        f"In {path}, {marked[0]} could be a fraction or thousands. Pass --decimal=point or "
        "--decimal=comma."
    )


def parse_number(cell: str, decimal: str) -> float:
    """A cell's value. Raises ValueError for what is not a number with that decimal mark."""
    grouping = "," if decimal == "." else "."
    if not is_number(cell) or (grouping in cell and not _GROUPED[grouping].fullmatch(cell)):
        raise ValueError(cell)
    return float(cell.replace(grouping, "").replace(",", ".").replace("−", "-"))


def parse_numbers(cells: Sequence[str], decimal: str) -> list[float]:
    """`parse_number` for a whole row, and much faster for a plain one."""
    joined = "\0".join(cells)
    if not any(odd in joined for odd in ("," if decimal == "." else ".", "−", "_")):
        return list(map(float, cells if decimal == "." else joined.replace(",", ".").split("\0")))
    return [parse_number(cell, decimal) for cell in cells]
