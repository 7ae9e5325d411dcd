"""CSV and TSV tables as people save them, with a row for each example."""

import array
import dataclasses
import itertools
import math
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from hubjax.errors import InputError
from hubjax.features.contents import Contents, ReadRequest
from hubjax.features.formats.columns import (
    LABEL_TITLE,
    Column,
    Roles,
    Table,
    assign_roles,
    describe_column,
    plain_title,
)
from hubjax.features.formats.label_cells import WHOLE_NUMBER, parse_cells, parse_labels
from hubjax.files import delimited
from hubjax.files.delimited import Line, is_number
from hubjax.files.reading import check_fits_memory
from hubjax.files.vector_text import is_vector, parse_vector

_MARKS = {"point": ".", "comma": ","}
_TRUTHS = {"true": "1", "false": "0"}
_BYTES_PER_CHARACTER = 6  # The bytes, the text, and the reader's four-byte copy of it.


def _numbers_in(line: Line) -> list[str]:
    return [cell for cell in line.cells if is_number(cell) or is_vector(cell)]


def _weight(line: Line) -> int:
    """How many numbers a line has. A vector outweighs the cells beside it."""
    numbers = _numbers_in(line)
    return len(numbers) + len(line.cells) * any(map(is_vector, numbers[:3]))


def _filled(line: Line) -> int:
    return sum(map(bool, line.cells))


def _counts_columns(line: Line, below: Sequence[Line], path: Path) -> bool:
    """Whether a row of numbers is a header such as pandas writes: 0, 1, 2, ..., label."""
    numbers = _numbers_in(line)
    if not any(numbers == [str(i + start) for i in range(len(numbers))] for start in (0, 1)):
        return False
    if not line.cells[0] or any(LABEL_TITLE.fullmatch(plain_title(c)) for c in line.cells):
        return True
    fractions = any(not WHOLE_NUMBER.fullmatch(n) for row in below for n in _numbers_in(row))
    if fractions and len(numbers) > 2:
        return True
    raise InputError(
        f"Line {line.number} of {path} could be titles or an example. Pass --header or --noheader."
    )


def _find_header(sample: list[Line], header: bool | None, path: Path) -> tuple[Line | None, int]:
    """The row of titles, if there is one, and the position of the first example."""
    numbers = list(map(_weight, sample))
    start = next(
        i for i, count in enumerate(numbers) if 2 * count > max(numbers) or not max(numbers)
    )
    if not max(numbers):
        return (None, 0) if header is False else (max(sample[:10], key=_filled), len(sample))
    # Of the lines above the numbers, a title has few cells, and a header nearly as many as they.
    widest = max(range(start), key=lambda i: (_filled(sample[i]), i), default=None)
    if widest is not None and 2 * _filled(sample[widest]) > _filled(sample[start]):
        return (None, widest) if header is False else (sample[widest], widest + 1)
    if header or (header is None and _counts_columns(sample[start], sample[start + 1 :], path)):
        return sample[start], start + 1
    return None, start


def _is_comment(line: Line) -> bool:
    return line.cells[0].startswith("#") and not _numbers_in(line)


def _uncomment(sample: list[Line], delimiter: str) -> tuple[Line | None, list[Line]]:
    """Takes off the comments that `numpy.savetxt` puts first, one of which may be the titles."""
    if sample[-1].cells[0].startswith("#") and not _is_comment(sample[-1]):
        return None, sample  # The rows themselves begin with the sign.
    marked = (_is_comment(line) or line.cells[0].split(" ")[0] == "#" for line in sample)
    start = next((i for i, comment in enumerate(marked) if not comment), 0)
    width = _width(sample[start])
    for line in reversed(sample[:start]):
        cells = [line.cells[0].lstrip("# "), *line.cells[1 : _width(line)]]
        words = re.split(r"[\s,;]+", delimiter.join(cells).strip())
        for titles in (words, cells) if delimiter == " " else (cells, words):
            if len(titles) == width:
                return Line(line.number, titles), sample[start:]
    return None, sample[start:]


def _width(line: Line) -> int:
    return max(i for i, cell in enumerate(line.cells) if cell) + 1


def _fit_to_width(line: Line, width: int, path: Path) -> Line:
    if len(line.cells) > width and _width(line) > width:
        raise InputError(
            f"Line {line.number} of {path} has {_width(line)} cells, where others have {width}. "
            "Mend that line, or give the --delimiter."
        )
    return Line(line.number, line.cells[:width] + [""] * (width - len(line.cells)))


def _bad_cell(
    line: Line, roles: Roles, titles: list[str] | None, mark: str, path: Path
) -> InputError:
    for column in roles.features:
        try:
            if not math.isfinite(delimited.parse_number(line.cells[column], mark)):
                break
        except ValueError:
            break
    cell, fix = line.cells[column], "Mend or remove that line."
    if is_number(cell) and ("," in cell or "." in cell):
        fix = "Use one decimal mark throughout, and give it as --decimal=point or --decimal=comma."
    found = f"has {cell!r}, not a finite number," if cell else "is truncated or has no value"
    return InputError(
        f"Line {line.number} of {path} {found} in {describe_column(titles, column)}. {fix}"
    )


def _check_quotes(line: Line, others: Sequence[int], delimiter: str, path: Path) -> None:
    """Refuses a cell of several lines that holds a row's worth of cells and numbers."""
    for text in (line.cells[c] for c in others if "\n" in line.cells[c] or "\r" in line.cells[c]):
        pieces = [piece.strip() for piece in re.split(rf"[\r\n{delimiter}]", text)]
        numbers = sum(is_number(piece) or is_vector(piece) for piece in pieces)
        if len(pieces) > len(line.cells) and numbers >= len(line.cells) - len(others):
            raise InputError(
                f"A cell that ends on line {line.number} of {path} swallows other rows. Close its "
                "quotes."
            )


def _vector(line: Line, column: int, length: int | None, path: Path) -> list[float]:
    try:
        row = parse_vector(line.cells[column])
    except ValueError:
        row = [math.nan]
    if "..." in line.cells[column]:
        problem = "was cut short with `...` when it was printed. Save it with .tolist() instead"
    elif not all(map(math.isfinite, row)):
        problem = "is not a list of finite numbers. Mend or remove that line"
    elif length not in (None, len(row)):
        problem = f"has {len(row)} numbers, where the first has {length}. Mend or remove that line"
    else:
        return row
    raise InputError(f"The vector on line {line.number} of {path} {problem}.")


def _numbers(
    line: Line, roles: Roles, titles: list[str] | None, mark: str, path: Path
) -> list[float]:
    try:
        row = delimited.parse_numbers([line.cells[c] for c in roles.features], mark)
    except ValueError:
        row = [math.nan]
    if not all(map(math.isfinite, row)):
        raise _bad_cell(line, roles, titles, mark, path)
    return row


def _mostly(test: Callable[[str], bool], cells: Sequence[str]) -> bool:
    return 2 * sum(map(test, cells)) >= max(len(cells), 1)


def _column(cells: list[str]) -> Column:
    if _mostly(is_vector, cells[:5]):
        return Column("vector")
    if cells and all(cell.casefold() in _TRUTHS for cell in cells):
        return Column("truth")
    return Column("number") if _mostly(is_number, cells) else Column("text", cells)


def read_table(path: Path, request: ReadRequest) -> Contents:
    """Reads a table's features, with its labels and names if it has any."""
    check_fits_memory(_BYTES_PER_CHARACTER * path.stat().st_size, path)
    empty: list[int] = []
    delimiter, lines = delimited.read_lines(path, request.options.delimiter, empty)
    return read_cells(lines, empty, delimiter, path, request)


def read_cells(
    lines: Iterator[Line], empty: list[int], delimiter: str, path: Path, request: ReadRequest
) -> Contents:
    """Reads a table's filled lines. Once they are read, `empty` has the others' numbers."""
    options = request.options
    if not (sample := list(itertools.islice(lines, delimited.SAMPLE_LINES))):
        raise InputError(f"{path} has only empty cells. Write it again.")
    commented, sample = _uncomment(sample, delimiter)
    header: Line | None
    if commented and options.header is not False and _numbers_in(sample[0]):
        header, start, sample = commented, 1, [commented, *sample]
    else:
        header, start = _find_header(sample, options.header, path)
    notes = []
    if skipped := start - (header is not None) if start < len(sample) else 0:
        notes.append(f"{skipped} line{'s' * (skipped > 1)} above the table in {path}: skipped.")
    lines = itertools.filterfalse(_is_comment, lines)
    if not (sample := list(itertools.filterfalse(_is_comment, sample[start:]))):
        raise InputError(
            f"{path} has no rows of numbers. If it lists images, run `hubjax extract` first; if "
            "its cells were not told apart, give the --delimiter."
        )

    width = sorted(map(_width, sample))[len(sample) // 2]
    titles = None
    if header is not None:
        # R leaves out the title of its row names.
        unnamed = len(header.cells) == width - 1 and all(len(s.cells) == width for s in sample)
        width = max(width, _width(header))
        titles = _fit_to_width(Line(0, [""] * unnamed + header.cells), width, path).cells
    sample = [_fit_to_width(line, width, path) for line in sample]
    cells = [[cell for line in sample if (cell := line.cells[c])] for c in range(width)]
    # A margin of empty columns is no part of the table.
    used = [c for c in range(width) if cells[c] or (titles and titles[c])]
    titles = titles and [titles[c] for c in used]
    columns = [_column(cells[c]) for c in used]
    roles = assign_roles(titles, columns, request, path)
    truths = [c for c in roles.features if columns[c].kind == "truth"]
    others = sorted(set(range(len(used))) - set(roles.features))
    numbers = (cell for c in roles.features for cell in cells[used[c]] if is_number(cell))
    mark = "." if roles.vectors else _MARKS.get(options.decimal or "")
    mark = mark or delimited.guess_decimal(numbers, delimiter, path)

    values, labels, names, read = array.array("d"), [], [], list[int]()
    for whole in itertools.chain(sample, (_fit_to_width(line, width, path) for line in lines)):
        line = whole if len(used) == width else Line(whole.number, [whole.cells[c] for c in used])
        if line.cells == titles:  # Files joined with `cat` repeat their header.
            continue
        _check_quotes(line, others, delimiter, path)
        for c in truths:
            line.cells[c] = _TRUTHS.get(line.cells[c].casefold(), line.cells[c])
        if roles.vectors:
            length = len(values) // len(read) if read else None
            values.extend(_vector(line, roles.features[0], length, path))
        else:
            values.extend(_numbers(line, roles, titles, mark, path))
        read.append(line.number)
        if roles.label is not None:
            labels.append(line.cells[roles.label])
        if roles.name is not None:
            names.append(line.cells[roles.name])
    features = np.frombuffer(values).reshape(len(read), -1 if read else len(roles.features))
    found = Table(path, titles, len(used), roles).contents(
        features,
        parse_labels(labels, mark) if labels else None,
        parse_cells(names) if names else None,
        request,
        lambda row: f"Line {read[row]} of {path}",
    )
    empty = [number for number in empty if number > (header.number if header else 0)]
    if empty and (not request.labelled or np.ma.is_masked(found.labels)):
        notes.append(
            f"Line {empty[0]} of {path} has only empty cells. Such rows are left out "
            f"({len(empty)} in all), and the others keep their numbers."
        )
        if found.row_names is None:
            numbered = np.arange(len(read)) + np.searchsorted(empty, read)
            found = dataclasses.replace(found, row_names=numbered)
    return found.with_origin(notes=(*notes, *found.origin.notes))
