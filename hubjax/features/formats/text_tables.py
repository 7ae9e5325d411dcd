"""CSV and TSV tables as people save them, with a row for each example."""

import array
import itertools
import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from hubjax.errors import InputError
from hubjax.features.contents import Contents, ReadRequest
from hubjax.features.formats.columns import (
    LABEL_TITLE,
    NO_LABEL_COLUMN,
    Roles,
    assign_roles,
    check_not_counting,
    describe_column,
    plain_title,
)
from hubjax.files import delimited
from hubjax.files.delimited import Line, is_number
from hubjax.files.reading import check_fits_memory

_WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_MARKS = {"point": ".", "comma": ","}
_BYTES_PER_CHARACTER = 6  # The bytes, the text, and the reader's four-byte copy of it.


def _numbers_in(line: Line) -> list[str]:
    return [cell for cell in line.cells if is_number(cell)]


def _filled(line: Line) -> int:
    return sum(map(bool, line.cells))


def _counts_columns(line: Line, below: Sequence[Line], path: Path) -> bool:
    """Whether a row of numbers is a header such as pandas writes: 0, 1, 2, ..., label."""
    numbers = _numbers_in(line)
    if not any(numbers == [str(i + start) for i in range(len(numbers))] for start in (0, 1)):
        return False
    if not line.cells[0] or any(LABEL_TITLE.fullmatch(plain_title(c)) for c in line.cells):
        return True
    fractions = any(not _WHOLE_NUMBER.fullmatch(n) for row in below for n in _numbers_in(row))
    if fractions and len(numbers) > 2:
        return True
    raise InputError(
        f"Line {line.number} of {path} could be titles or an example. Pass --header or --noheader."
    )


def _find_header(sample: list[Line], header: bool | None, path: Path) -> tuple[Line | None, int]:
    """The row of titles, if there is one, and the position of the first example."""
    numbers = [len(_numbers_in(line)) for line in sample]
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


def _parse_labels(cells: list[str]) -> np.ndarray:
    """Returns integers if all cells are written as such, or else text: `007` and `NA` stay."""
    if all(map(_WHOLE_NUMBER.fullmatch, cells)):
        return np.array(list(map(int, cells)))
    return np.array([unicodedata.normalize("NFC", cell) for cell in cells])


def _case_notes(labels: Iterable[str], path: Path) -> list[str]:
    seen: dict[str, str] = {}
    for label in labels:
        if (other := seen.setdefault(label.casefold(), label)) != label:
            return [f"{path} has the labels {other!r} and {label!r}, which are two classes."]
    return []


def read_table(path: Path, request: ReadRequest) -> Contents:
    """Reads a table's features, with its labels and names if it has any."""
    options, labelled = request.options, request.labelled
    check_fits_memory(_BYTES_PER_CHARACTER * path.stat().st_size, path)
    delimiter, lines = delimited.read_lines(path, options.delimiter)
    if not (sample := list(itertools.islice(lines, delimited.SAMPLE_LINES))):
        raise InputError(f"{path} has only empty cells. Write it again.")
    header, start = _find_header(sample, options.header, path)
    notes = []
    if skipped := start - (header is not None) if start < len(sample) else 0:
        notes.append(f"{skipped} line{'s' * (skipped > 1)} above the table in {path}: skipped.")
    if not (sample := sample[start:]):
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
    numeric = [2 * sum(map(is_number, cells[c])) >= max(len(cells[c]), 1) for c in used]
    titles = titles and [titles[c] for c in used]
    roles = assign_roles(titles, numeric, options, path, labelled=labelled)
    numbers = (cell for c in roles.features for cell in cells[used[c]] if is_number(cell))
    mark = _MARKS.get(options.decimal or "") or delimited.guess_decimal(numbers, delimiter, path)

    values, labels, names = array.array("d"), [], []
    for whole in itertools.chain(sample, (_fit_to_width(line, width, path) for line in lines)):
        line = whole if len(used) == width else Line(whole.number, [whole.cells[c] for c in used])
        if line.cells == titles:  # Files joined with `cat` repeat their header.
            continue
        texts = [line.cells[c] for c in (roles.label, roles.name) if c is not None]
        if any(delimiter in text.partition("\n")[2] for text in texts):
            raise InputError(
                f"A cell that ends on line {line.number} of {path} swallows other rows. Close its "
                "quotes."
            )
        try:
            row = delimited.parse_numbers([line.cells[c] for c in roles.features], mark)
        except ValueError:
            row = [math.nan]
        if not all(map(math.isfinite, row)):
            raise _bad_cell(line, roles, titles, mark, path)
        values.extend(row)
        if roles.label is not None:
            if labelled and not line.cells[roles.label]:
                raise InputError(
                    f"Line {line.number} of {path} has no label. Add one, or remove it."
                )
            labels.append(line.cells[roles.label])
        if roles.name is not None:
            names.append(line.cells[roles.name])
    features = np.frombuffer(values).reshape(-1, len(roles.features))
    if len(features):
        check_not_counting(features, describe_column(titles, roles.features[0]), options, path)
    return Contents(
        features=features,
        labels=_parse_labels(labels) if labels and all(labels) else None,
        names=_parse_labels(names) if names else None,
        columns=tuple(titles[c] for c in roles.features) if titles else (),
        notes=(*notes, *_case_notes(labels if labelled else (), path)),
        no_labels=NO_LABEL_COLUMN,
    )
