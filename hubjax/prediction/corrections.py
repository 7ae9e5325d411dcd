"""Reads the labels that a user has given to some of the queries, as people save them."""

import collections
import contextlib
import decimal
import difflib
import itertools
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from hubjax.errors import InputError
from hubjax.features.formats.columns import LABEL_TITLE, NAME_TITLE, plain_title
from hubjax.features.formats.label_cells import bare_letters
from hubjax.features.formats.workbooks import workbook_lines
from hubjax.files import delimited
from hubjax.files.delimited import Line
from hubjax.files.reading import check_fits_memory, read_errors
from hubjax.files.recognition import format_of
from hubjax.files.spreadsheets import encodable, unescape_formula

SUPPORT_PREFIX = "support:"

_BYTES_PER_CHARACTER = 6
_LINES_ABOVE_TITLES = 30
_UNTICKED = ("", "false", "no", "n", "0")
_LAYOUT = "Give rows of name,label under those two titles, or an output of `hubjax predict`."


class Corrections(NamedTuple):
    """New labels, as text, by the names of queries and by those of supports."""

    queries: dict[str, str]
    supports: dict[str, str]


class _Entry(NamedTuple):
    place: str
    name: str
    label: str


def _as_typed(text: str) -> str:
    """Undoes what writing a table does to text."""
    return unicodedata.normalize("NFC", unescape_formula(encodable(text)).strip())


def _as_value(text: str) -> object:
    """What stays of text that a spreadsheet takes for a number or a truth: `007` is `7.0`."""
    if delimited.is_number(text) and text[-1].isdigit():
        with contextlib.suppress(decimal.InvalidOperation):
            return decimal.Decimal(text.replace(",", "."))
    return text.casefold() if text.casefold() in ("true", "false") else text


def _as_path(text: str) -> tuple[str, ...]:
    return PureWindowsPath(text.casefold()).parts  # It knows both kinds of slash.


def _lines(path: Path) -> Iterator[Line]:
    with read_errors(path):
        check_fits_memory(_BYTES_PER_CHARACTER * path.stat().st_size, path)
        kind = format_of(path)
    if kind == "xlsx":
        return workbook_lines(path)
    if kind != "text":
        raise InputError(f"Corrections are not read from {path}. Save them as CSV or .xlsx.")
    return delimited.read_lines(path)[1]


def _titled_columns(line: Line) -> dict[str, int]:
    """The columns of a row of titles; none if the line is no such row."""
    titles = list(map(plain_title, line.cells))
    found = {title: titles.index(title) for title in titles}
    for role, pattern in (("name", NAME_TITLE), ("label", LABEL_TITLE)):
        if role not in found and (alike := list(filter(pattern.fullmatch, titles))):
            found[role] = found[alike[0]]
    return found if {"name", "label"} <= found.keys() else {}


def _entries(path: Path) -> Iterator[_Entry]:
    """The rows that count: all that have a label or, of an output, those changed or confirmed."""
    lines = _lines(path)
    first = list(itertools.islice(lines, _LINES_ABOVE_TITLES))
    header = next(filter(_titled_columns, first), None)
    columns = _titled_columns(header) if header else {"name": 0, "label": 1}
    if header and "predicted" not in columns and any(c.startswith("p(") for c in header.cells):
        raise InputError(
            f"{path} has no `predicted` column, so its changed labels cannot be told from the "
            "others. Keep only the changed rows, and the columns name and label."
        )
    for line in itertools.chain(first[first.index(header) + 1 :] if header else first, lines):
        place, cells = f"Line {line.number} of {path}", dict(enumerate(line.cells))
        if header and line.cells == header.cells:  # Files joined with `cat` repeat their titles.
            continue
        if not header and (len(cells) < 2 or any(line.cells[2:])):
            raise InputError(f"{place} is not a name and a label. {_LAYOUT}")
        if header and any(line.cells[len(header.cells) :]):
            raise InputError(f"{place} has more cells than there are titles. Quote its text.")
        name, label, predicted, confirmed = (
            _as_typed(cells.get(columns.get(role, -1), ""))
            for role in ("name", "label", "predicted", "confirmed")
        )
        changed = _as_value(label) != _as_value(predicted)
        if label and (changed or confirmed.casefold() not in _UNTICKED):
            yield _Entry(place, name, label)


class _Names:
    """Finds a row's name from ever looser spellings of it."""

    def __init__(self, names: Sequence[str], folder: Path | None = None) -> None:
        self.names = names
        self._folder = folder

    def _spellings(self) -> Iterator[tuple[Callable[[str], object], Callable[[str], object]]]:
        """Pairs of how a row's name is spelt, and how a typed one."""
        yield from ((spell, spell) for spell in (str, _as_value, _as_path))
        if folder := self._folder:
            yield (
                lambda name: _as_path(str((folder / name).absolute())),
                lambda typed: _as_path(str(Path(typed.replace("\\", "/")).absolute())),
            )
        yield lambda name: _as_path(name)[-1:], _as_path

    def matches(self, typed: Iterable[str]) -> dict[str, list[str]]:
        """The names that each typed one means, under the first spelling that has any."""
        found: dict[str, list[str]] = {}
        wanted = set(typed)
        for own, other in self._spellings():
            if not (wanted := wanted - found.keys()):
                break
            index = collections.defaultdict(list)
            for name in self.names:
                index[own(_as_typed(name))].append(name)
            found |= {text: index[key] for text in wanted if (key := other(text)) in index}
        return found


def _only_name(entry: _Entry, found: Sequence[str], known: Sequence[str]) -> str:
    if len(found) > 1:
        raise InputError(
            f"{entry.place} names {entry.name!r}, which could be {found[0]!r} or {found[1]!r}. "
            "Give the whole name, and give each query a name of its own."
        )
    if not found:
        nearest = difflib.get_close_matches(entry.name, known[:20_000], n=1)
        hint = f"Did you mean {nearest[0]!r}?" if nearest else f"The first is {known[0]!r}."
        raise InputError(f"{entry.place} has the unknown name {entry.name!r}. {hint} {_LAYOUT}")
    return found[0]


class _Classes:
    """Finds the class that a typed label means, and adds those that are clearly new."""

    def __init__(self, classes: Iterable[str]) -> None:
        self._exact: dict[str, str] = {}
        self._by_value: dict[object, str] = {}
        self._by_letters: dict[str, str] = {}
        for label in classes:
            self._add(label)

    def _add(self, label: str) -> str:
        typed = _as_typed(label)
        self._exact[typed] = self._by_value[_as_value(typed)] = label
        self._by_letters[bare_letters(typed)] = label
        return label

    def meant_by(self, entry: _Entry) -> str:
        """The class, as the supports spell it."""
        if known := self._exact.get(entry.label) or self._by_value.get(_as_value(entry.label)):
            return known
        if alike := self._by_letters.get(bare_letters(entry.label)):
            raise InputError(
                f"{entry.place} has the label {entry.label!r}, which differs from the class "
                f"{alike!r} only by case or spaces. Did you mean {alike!r}? Spell it so, or give "
                "the new class a clearly different name."
            )
        return self._add(entry.label)


def read_corrections(
    paths: Sequence[Path],
    queries: Sequence[str],
    supports: Sequence[str],
    classes: Iterable[str],
    folder: Path | None = None,
) -> Corrections:
    """Reads files of corrections, of which later ones overrule earlier ones.

    Args:
        paths: CSV, TSV or .xlsx files.
        queries: The queries' names.
        supports: The supports' names, which a file gives after `support:` if a query has them too.
        classes: The labels that there are.
        folder: What the queries' names are relative to, if they are images.
    """
    corrections, known = Corrections({}, {}), _Classes(classes)
    for path in paths:
        entries, own = list(_entries(path)), Corrections({}, {})
        asked = _Names(queries, folder).matches(entry.name for entry in entries)
        others = {e.name.removeprefix(SUPPORT_PREFIX) for e in entries if e.name not in asked}
        labelled = _Names(supports).matches(others)
        for entry in entries:
            found = asked.get(entry.name) or labelled.get(entry.name.removeprefix(SUPPORT_PREFIX))
            name, label = _only_name(entry, found or (), queries or supports), known.meant_by(entry)
            labels = own.queries if entry.name in asked else own.supports
            if labels.setdefault(name, label) != label:
                raise InputError(
                    f"{entry.place} labels {name!r} as {label!r}, and an earlier line as "
                    f"{labels[name]!r}. Keep one."
                )
        corrections.queries.update(own.queries)
        corrections.supports.update(own.supports)
    return corrections
