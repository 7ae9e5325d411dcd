"""Decides which of a table's columns are the labels, the row names and the features."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from hubjax.errors import InputError, unknown_name
from hubjax.features.contents import Contents, Origin, ReadOptions, ReadRequest
from hubjax.features.formats.label_cells import case_notes, look_like_names

_NO_LABEL_COLUMN = (
    "Give a column the title `label`, say which it is with --label_column, or name a second file "
    "with --labels."
)

LABEL_TITLE = re.compile(r"(labels?|class(es)?|category|target)(_?(name|id|label))?")
_THING = (
    "(file|image|img|photo|sample|item|row|record|example|instance|case|subject|patient|user"
    "|customer|participant|specimen|object|obs|observation|entry|doc|document|product|serial"
    "|unique|id)"
)
NAME_TITLE = re.compile(
    r"((file|image|img|sample|item|row)_?)?(name|id|path)|file|image|id_[a-z]+"
    rf"|(\w+_)?(id|uid|uuid|guid|identifier)|{_THING}_?(id|no|nr|num|number|idx|index|key)"
)
_INDEX_TITLE = re.compile(r"|index|idx|level_0|unnamed(_\d+)+|index_level_\d+")
_CAMEL_ID = re.compile(r"(?<=[a-z])(?=I[Dd]$)")
_MIN_COUNTED_ROWS = 4


Kind = Literal["number", "vector", "truth", "text"]


class Column(NamedTuple):
    """What a column holds and, if that is text, its first cells that are not blank."""

    kind: Kind
    first_cells: Sequence[str] = ()


class Roles(NamedTuple):
    """Column numbers, from 0. With `vectors`, the one column of features holds whole rows."""

    label: int | None
    name: int | None
    features: list[int]
    vectors: bool


def plain_title(title: str) -> str:
    """Returns a title in lower case, with underscores between its words."""
    return "_".join(re.findall(r"[^\W_]+", title.casefold()))


def describe_column(titles: Sequence[str] | None, column: int) -> str:
    """How a message refers to a column."""
    return f"column {column + 1}" + (f" ({titles[column]!r})" if titles and titles[column] else "")


def find_column(wanted: str, titles: Sequence[str] | None, width: int) -> int | None:
    """The column with a title, or with a number from 1."""
    folded, wanted = [title.casefold() for title in titles or ()], wanted.strip().casefold()
    if wanted in folded:
        return folded.index(wanted)
    return int(wanted) - 1 if wanted.isdecimal() and 0 < int(wanted) <= width else None


def _listed(columns: str | None) -> list[str]:
    return list(filter(str.strip, (columns or "").split(",")))


def _untitled_labels(columns: Sequence[Column], free: Sequence[int]) -> int | None:
    """The only column of text, unless it looks like names; with no text, that of true and false."""
    text, truths = ([c for c in free if columns[c].kind == kind] for kind in ("text", "truth"))
    if len(text) == 1 and not look_like_names(columns[text[0]].first_cells):
        return text[0]
    return truths[0] if len(truths) == 1 and not text else None


def _check_features(
    features: Sequence[int], columns: Sequence[Column], titles: Sequence[str] | None, path: Path
) -> None:
    say = "with --label_column, --name_column or --ignore_columns"
    if text := [describe_column(titles, c) for c in features if columns[c].kind == "text"]:
        raise InputError(
            f"In {path}, {' and '.join(text[:4])} should hold numbers, but it has text. Say what "
            f"it is {say}, or give the --decimal mark."
        )
    if not features:
        raise InputError(
            f"{path} has no columns of numbers. If it lists images, run `hubjax extract` first; "
            "if its cells were not told apart, give the --delimiter."
        )
    vectors = next((c for c in features if columns[c].kind == "vector"), None)
    if vectors is not None and len(features) > 1:
        others = ", ".join([describe_column(titles, c) for c in features if c != vectors][:4])
        raise InputError(
            f"{path} has numbers in {others} beside the vectors in "
            f"{describe_column(titles, vectors)}. Say what they are {say}."
        )


def assign_roles(
    titles: Sequence[str] | None, columns: Sequence[Column], request: ReadRequest, path: Path
) -> Roles:
    """Gives each column a role. `titles` is None for a table without a header.

    If labels are not needed, the table may lack the columns that the options name, and a lone
    column of text holds names.
    """
    options, labelled = request.options, request.labelled
    numeric = [column.kind != "text" for column in columns]
    free = list(range(len(numeric)))
    plain = [plain_title(_CAMEL_ID.sub("_", title)) for title in titles or ()]

    def take(flag: str, wanted: str) -> int | None:
        column = find_column(wanted, titles, len(numeric))
        # A number that suits the supports may point at a feature of the queries.
        by_number = not titles or wanted.casefold() not in map(str.casefold, titles)
        if not labelled and flag == "label_column" and by_number:
            fits = column is not None and columns[column].kind in ("text", "truth")
            column = column if fits else None
        if column is None and labelled:
            known = [t for t in titles or () if t] or [f"1 to {len(numeric)}"]
            shown = known if len(known) < 12 else [*known[:5], "...", *known[-5:]]
            raise InputError(f"{path}: {unknown_name(flag, wanted, shown)}")
        if column in free:
            free.remove(column)
        return column

    def titled(pattern: re.Pattern[str]) -> list[int]:
        found = [c for c in free if titles and pattern.fullmatch(plain[c])]
        free[:] = [c for c in free if c not in found]
        return found

    for wanted in _listed(options.ignore_columns):
        take("ignore_columns", wanted)
    kept = {take("keep_columns", wanted) for wanted in _listed(options.keep_columns)}
    label = take("label_column", options.label_column) if options.label_column else None
    name = take("name_column", options.name_column) if options.name_column else None

    # Whatever is titled like a label is never a feature: it would give the answer away.
    candidates = titled(LABEL_TITLE)
    if label is None and len(candidates) > 1 and labelled:
        both = " and ".join(describe_column(titles, c) for c in candidates)
        raise InputError(f"In {path}, {both} could be the labels. Pick one with --label_column.")
    if label is None and len(candidates) == 1:
        label = candidates[0]
    if options.name_column != "":
        names = sorted(titled(NAME_TITLE), key=lambda c: numeric[c])
        untitled = [c for c in free if titles and not titles[c] and (c > 0 or not numeric[c])]
        indices = [c for c in titled(_INDEX_TITLE) if c not in untitled]
        free[:] = sorted({*free, *untitled})
        name = next(iter(names), None) if name is None else name
    else:
        indices = []

    if label is None and labelled and (label := _untitled_labels(columns, free)) is not None:
        free.remove(label)
    elif len(text := [c for c in free if not numeric[c]]) == 1:
        is_name = name is None and options.name_column is None
        # Text that might have been the labels is left out, so that their lack is the error.
        if is_name or (label is None and labelled):
            name = text[0] if name is None else name
            free.remove(text[0])
    features = sorted({*free, *(c for c in kept if c is not None)})
    _check_features(features, columns, titles, path)
    name = next(iter(indices), None) if name is None else name
    return Roles(label, name, features, columns[features[0]].kind == "vector")


def _describe_roles(roles: Roles, titles: Sequence[str] | None, width: int) -> tuple[str, ...]:
    unused = sorted(set(range(width)) - {roles.label, roles.name, *roles.features})
    parts: dict[str, Sequence[int | None]] = {
        "labels from": [roles.label],
        "names from": [roles.name],
        "left out": unused,
    }
    return tuple(
        f"{role} {', '.join(describe_column(titles, c) for c in columns if c is not None)}"
        for role, columns in parts.items()
        if columns not in ([], [None])
    )


def _identifiers(features: np.ndarray) -> list[int]:
    """The features that count the rows, or whose distinct whole numbers dwarf the others."""
    if (rows := len(features)) < _MIN_COUNTED_ROWS:
        return []
    first = features[:, 0].astype(float)
    found = [0] if first[0] in (0, 1) and (np.diff(first) == 1).all() else []
    maybe = np.flatnonzero((features[:100] % 1 == 0).all(0))
    whole = [int(c) for c in maybe if (features[:, c] % 1 == 0).all()]
    distinct = [c for c in whole if len(np.unique(features[:, c])) >= 0.9 * rows]
    spread = features.max(0).astype(float) - features.min(0)
    if not distinct or not len(others := np.delete(spread, distinct)):
        return found
    # Among counts, a column of whole numbers is no surprise, and has to stand out further.
    counts = 2 * len(whole) > features.shape[1]
    limit = (20 if counts else 2) * others.max()
    return found + [
        c for c in distinct if spread[c] > limit or (not counts and spread[c] == rows - 1)
    ]


class Table(NamedTuple):
    """A table of any format, whose `width` columns have their roles."""

    path: Path
    titles: Sequence[str] | None
    width: int
    roles: Roles

    def _check_no_identifiers(self, features: np.ndarray, options: ReadOptions) -> None:
        """Refuses a feature, of any title, whose values look like identifiers of the rows."""
        kept = {find_column(c, self.titles, self.width) for c in _listed(options.keep_columns)}
        for position in _identifiers(features) if options.name_column != "" else ():
            if (column := self.roles.features[position]) not in kept:
                raise InputError(
                    f"In {self.path}, {describe_column(self.titles, column)} looks like row "
                    "numbers or IDs, which would outweigh the features. Name it with --name_column "
                    "or --ignore_columns, or with --keep_columns if it is a feature."
                )

    def contents(
        self,
        features: np.ndarray,
        labels: np.ma.MaskedArray | None,
        names: Any,
        request: ReadRequest,
        describe_row: Callable[[int], str],
    ) -> Contents:
        """Checks and describes what was read. `labels` are masked where they are blank."""
        path, titles, width, roles = self
        if not roles.vectors:
            self._check_no_identifiers(features, request.options)
        partly, no_labels, notes = np.ma.is_masked(labels), _NO_LABEL_COLUMN, []
        if labels is not None and partly:
            no_labels = (
                f"{describe_row(int(labels.mask.argmax()))} has no label. Add one, or remove it; "
                "or give `hubjax predict` this table as --support alone, to label such rows."
            )
        elif labels is None and roles.name is not None:
            no_labels = f"Its {describe_column(titles, roles.name)} names the rows. {no_labels}"
        if labels is not None and labels.dtype.kind == "U" and request.labelled:
            notes = case_notes(labels.compressed().tolist(), path)
        return Contents(
            features=features,
            labels=labels if labels is None or partly else labels.data,
            row_names=names,
            columns=tuple(titles[c] for c in roles.features)
            if titles and not roles.vectors
            else (),
            origin=Origin(
                notes=tuple(notes),
                why_no_labels=no_labels,
                column_roles=_describe_roles(roles, titles, width),
            ),
        )
