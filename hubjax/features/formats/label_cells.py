"""Turns a table's cells into labels and names."""

import re
import unicodedata
from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path

import numpy as np

WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,17}")

_FLOAT = re.compile(r"-?(0|[1-9][0-9]*)\.[0-9]+([eE][-+]?[0-9]{1,2})?")
_MISSING_NUMBERS = ("", "nan", "na", "<na>", "n/a", "#n/a", "none", "null")
_FILE_NAME = re.compile(
    r".+\.(jpe?g|png|gif|bmp|tiff?|webp|hei[cf]|avif|dcm|nii|gz|wav|mp[34]|flac|ogg|avi|mov"
    r"|txt|pdf|json|np[yz]|pt)",
    re.I | re.S,
)
_MIN_NUMBERED_NAMES = 6


def _as_whole(cell: str, decimal: str) -> str:
    """Spells `1.0` and `1.00e+00` as `1`, and leaves anything else."""
    if _FLOAT.fullmatch(number := cell.replace(decimal, ".")):
        value = Decimal(number)
        return str(int(value)) if value == int(value) else cell
    return cell


def parse_cells(cells: Sequence[str], decimal: str = ".") -> np.ndarray:
    """Returns integers if all cells are whole numbers, or else text: `007` and `NA` stay."""
    whole = {cell: _as_whole(cell, decimal) for cell in set(cells)}
    if all(map(WHOLE_NUMBER.fullmatch, whole.values())):
        return np.array([int(whole[cell]) for cell in cells])
    spelt = (whole[cell] if whole[cell] in whole else cell for cell in cells)
    return np.array([unicodedata.normalize("NFC", cell) for cell in spelt])


def parse_labels(cells: Sequence[str], decimal: str = ".") -> np.ma.MaskedArray:
    """`parse_cells`, masked where a label is blank, or is the like of `nan` among numbers."""
    present = {cell for cell in set(cells) if cell.casefold() not in _MISSING_NUMBERS}
    numbers = present and all(WHOLE_NUMBER.fullmatch(_as_whole(c, decimal)) for c in present)
    blank = [cell not in present if numbers else not cell for cell in cells]
    filler = min(present, default="")
    filled = [filler if missing else cell for cell, missing in zip(cells, blank, strict=True)]
    return np.ma.array(parse_cells(filled, decimal), mask=blank)


def are_file_names(cells: Sequence[str]) -> bool:
    """Whether every cell names a file."""
    return all(map(_FILE_NAME.fullmatch, cells))


def look_like_names(cells: Sequence[str]) -> bool:
    """Whether text is more like names of rows than classes: files, or codes that never repeat."""
    distinct = len(set(cells)) == len(cells) >= _MIN_NUMBERED_NAMES
    coded = distinct and all(re.search(r"[\d/\\]", cell) for cell in cells)
    return coded or (bool(cells) and are_file_names(cells))


def bare_letters(label: str) -> str:
    """A label without what people vary unawares: case, spaces and underscores."""
    return "".join(label.casefold().replace("_", " ").split())


def case_notes(labels: Sequence[str], path: Path) -> list[str]:
    """Points out labels that differ only in letter case."""
    seen: dict[str, str] = {}
    for label in labels:
        if (other := seen.setdefault(label.casefold(), label)) != label:
            return [f"{path} has the labels {other!r} and {label!r}, which are two classes."]
    return []
