"""Labels that are kept in a second file, by name or in row order."""

import collections
import dataclasses
import re
import unicodedata
from collections.abc import Callable, Sequence
from pathlib import Path, PureWindowsPath

import numpy as np

from hubjax.errors import InputError
from hubjax.features.contents import Contents, ReadOptions, ReadRequest
from hubjax.features.feature_set import row_names_of
from hubjax.features.formats.columns import LABEL_TITLE, find_column, plain_title
from hubjax.features.formats.label_cells import are_file_names, case_notes, parse_labels
from hubjax.files import delimited
from hubjax.files.numpy_files import read_npy
from hubjax.files.paths import user_path
from hubjax.files.reading import check_fits_memory, read_errors
from hubjax.files.recognition import format_of

_ENDINGS = (".csv", ".tsv", ".txt", ".npy")
_FEATURES_WORD = r"(?<![a-z])(features?|feats?|embeddings?|embs?|vectors?|data|x)(?![a-z])"
_BYTES_PER_CHARACTER = 60  # A short cell is a Python string in a list.

Rows = list[list[str]]


def _companion(file: Path) -> Path | None:
    """Finds a_labels.csv beside a.npy or a_features.npy, and y_a.npy beside X_a.npy."""
    stem, words = file.stem.casefold(), ("labels", "label", "targets", "y")
    stems = {re.sub(_FEATURES_WORD, word, stem) for word in words} - {stem}
    stems |= {f"{stem}{joint}labels" for joint in "_-."}
    beside = (p for p in file.parent.iterdir() if p.suffix.lower() in _ENDINGS)
    if len(found := sorted(p for p in beside if p.stem.casefold() in stems)) > 1:
        raise InputError(
            f"Both {found[0]} and {found[1]} could label {file}. Pick one with --labels."
        )
    return found[0] if found else None


def _exact(name: str) -> str:
    return unicodedata.normalize("NFC", name)


def _stem(name: str) -> str:
    path = PureWindowsPath(_exact(name))  # It knows both kinds of slash.
    return path.stem if are_file_names([name]) else path.name


def _key_column(
    rows: Rows, names: Sequence[str], columns: Sequence[int]
) -> tuple[int, Callable[[str], str]] | None:
    """The column that has most of the names, and the spelling under which it has them."""
    best, most = None, 0
    for spell in (_exact, _stem):
        wanted = set(map(spell, names))
        for column in columns if len(wanted) == len(set(names)) else ():
            if (shared := len(wanted & {spell(row[column]) for row in rows})) > most:
                best, most = (column, spell), shared
    return best


def _read_rows(path: Path, names: Sequence[str], options: ReadOptions) -> Rows:
    check_fits_memory(_BYTES_PER_CHARACTER * path.stat().st_size, path)
    delimiter, lines = delimited.read_lines(path, options.delimiter)
    rows = [line.cells for line in lines]
    if delimiter == " " and not options.delimiter:  # Labels may have spaces in them.
        rows = [" ".join(row).strip().split(" ", 1) for row in rows]
        if not (_key_column(rows, names, [0]) or are_file_names([row[0] for row in rows[1:]])):
            rows = [[" ".join(row)] for row in rows]
    if not rows:
        raise InputError(f"{path} has only empty cells. Write it again.")
    width = max(map(len, rows))
    return [row + [""] * (width - len(row)) for row in rows]


def _starts_with_titles(rows: Rows, expected: int, options: ReadOptions) -> bool:
    if len(rows[0]) == 1 and len(rows) == expected:
        return False
    if options.header is not None:
        return options.header
    titles = [plain_title(cell) for cell in rows[0]]
    chosen = options.label_column and plain_title(options.label_column)
    if any(LABEL_TITLE.fullmatch(t) or (t == chosen and not t.isdecimal()) for t in titles):
        return True
    # One line too many is a title only if it alone is not repeated.
    counts = collections.Counter(row[-1] for row in rows)
    return len(rows) == expected + 1 and [c for c, n in counts.items() if n == 1] == [rows[0][-1]]


def _label_column(titles: list[str] | None, width: int, options: ReadOptions) -> int | None:
    if options.label_column:
        return find_column(options.label_column, titles, width)
    titled = [
        c for c, title in enumerate(titles or ()) if LABEL_TITLE.fullmatch(plain_title(title))
    ]
    return titled[0] if len(titled) == 1 else None


def _text_labels(path: Path, found: Contents, options: ReadOptions) -> tuple[list[str], bool]:
    """A cell for each row of the features, and whether they were joined by name."""
    names, named = list(map(str, row_names_of(found))), found.row_names is not None
    rows = _read_rows(path, names if named else (), options)
    width = len(rows[0])
    titles = rows.pop(0) if _starts_with_titles(rows, len(names), options) else None
    label = _label_column(titles, width, options)
    others = [column for column in range(width) if column != label] if width > 1 else []
    key = _key_column(rows, names, others)
    if key and not named and sorted(row[key[0]] for row in rows) != sorted(names):
        key = None
    if named and others and key is None:
        raise InputError(
            f"{path} has none of the names in {found.source}, such as {names[0]!r}. Use the same "
            "names, or keep only the column of labels, in the order of the rows."
        )
    if label is None:
        free = [c for c in range(width) if not key or c != key[0]]
        free = [c for c in free if not are_file_names([row[c] for row in rows])]
        if len(free) != 1:
            raise InputError(f"Say which column of {path} has the labels, with --label_column.")
        label = free[0]
    if key is None:
        return [row[label] for row in rows], False
    (column, spell), by_name = key, dict[str, str]()
    for row in rows:
        if by_name.setdefault(spell(row[column]), row[label]) != row[label]:
            raise InputError(f"{path} gives {row[column]!r} two different labels. Keep one.")
    return [by_name.get(spell(name), "") for name in names], True


def _attach(found: Contents, path: Path, options: ReadOptions) -> Contents:
    if not path.is_file():
        raise InputError(f"{path} is not a file. Correct --labels.")
    notes, by_name = [], False
    if (kind := format_of(path)) == "text":
        cells, by_name = _text_labels(path, found, options)
        labels, notes = parse_labels(cells), case_notes(cells, path)
    elif kind == "npy":
        labels = np.ma.atleast_1d(read_npy(path))
    else:
        raise InputError(f"Labels are not read from {path}. Save them as CSV, text or .npy.")
    if len(labels) != len(found.features):
        raise InputError(
            f"{path} has {len(labels)} labels, but {found.source} has {len(found.features)} rows. "
            "Give one for each row; if the first line is a title, make it `label`."
        )
    if options.labels and found.origin.splits and not by_name:
        raise InputError(
            f"--labels cannot label every split of {found.source} in row order. Drop it, and put "
            "a file such as test_labels.txt beside each split."
        )
    how = f"labels from {path}, {'by name' if by_name else 'in row order'}"
    taken = (how, *(re.sub("^labels from", "left out", part) for part in found.origin.column_roles))
    found = found.with_notes(*notes).with_origin(
        files=(*found.origin.files, path), column_roles=taken
    )
    if not np.ma.is_masked(labels):
        return dataclasses.replace(found, labels=labels.data)
    why = f"{path} has none for row {row_names_of(found)[int(labels.mask.argmax())]!r}. Add it."
    return dataclasses.replace(found, labels=labels).with_origin(why_no_labels=why)


def with_labels(read: Callable[[ReadRequest], Contents], request: ReadRequest) -> Contents:
    """Reads features, and gives them the labels of `--labels` or of a file beside them."""
    chosen = request.options.labels if request.labelled else None
    found = read(request._replace(labelled=False) if chosen else request)
    if not request.labelled or found.features is None or not np.ndim(found.features):
        return found
    if chosen:
        path: Path | None = user_path(chosen)
    else:
        has_own = found.labels is not None
        path = None if has_own or not found.origin.files else _companion(found.origin.files[0])
    if path is None:
        return found
    with read_errors(path):
        return _attach(found, path, request.options)
