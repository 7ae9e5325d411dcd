"""Class names as people type them or keep them in a file, and the prompts that hold them."""

import json
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

from hubjax.errors import InputError
from hubjax.features.formats.columns import LABEL_TITLE, plain_title
from hubjax.features.formats.label_cells import bare_letters
from hubjax.features.formats.workbooks import workbook_lines
from hubjax.files import delimited
from hubjax.files.paths import user_path
from hubjax.files.reading import parsing, read_errors
from hubjax.files.recognition import format_of

DEFAULT_PROMPT = "a photo of a {}."

_LARGEST_FILE = 2**24
_LINES_ABOVE_TITLES = 5
_ENDING = re.compile(r".*\.(txt|csv|tsv|json|xlsx|names|lst)", re.I)
_MARK = re.compile(r"(\d+[.):]?|[-*•])\s+(?=\S)")


def _is_title(cell: str) -> bool:
    title = plain_title(cell).removesuffix("s")
    return title in ("name", "classe", "categorie", "class_name") or bool(
        LABEL_TITLE.fullmatch(plain_title(cell)) and not title.endswith("id")
    )


def _rows(path: Path) -> list[list[str]]:
    with read_errors(path):
        if path.stat().st_size > _LARGEST_FILE:
            raise InputError(f"{path} is over 16 MiB, too large for a list of names.")
        kind = format_of(path, {"json": rb'(\xef\xbb\xbf)?\s*\[\s*"'})
    if kind == "json" or path.suffix.lower() == ".json":
        with parsing(path):
            names = json.loads(path.read_bytes())
        if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
            raise InputError(f'{path} must hold a list of names, such as ["cat", "dog"].')
        return [[name] for name in names]
    if kind not in ("text", "xlsx"):
        raise InputError(
            f"{path} is no list of names. If it holds features, pass --class_features."
        )
    delimiter, lines = (
        ("\t", workbook_lines(path)) if kind == "xlsx" else delimited.read_lines(path)
    )
    rows = [line.cells for line in lines if not line.cells[0].startswith("#")]
    is_table = any(map(_is_title, (cell for row in rows[:_LINES_ABOVE_TITLES] for cell in row)))
    is_table = is_table or all(row[0].isdecimal() for row in rows)
    if delimiter == " " or (delimiter == "," and len(rows) > 1 and not is_table):
        # Names have spaces in them, and ImageNet's have commas.
        return [
            [", ".join(filter(None, row)) if delimiter == "," else " ".join(row)] for row in rows
        ]
    return rows


def _names_in(path: Path) -> list[str]:
    rows = _rows(path)
    for number, row in enumerate(rows[:_LINES_ABOVE_TITLES]):
        titled = [c for c, cell in enumerate(row) if _is_title(cell)]
        if titled and (rows[1:] or len(row) <= 2):
            columns = ([r[c] for r in rows[number + 1 :] if r[c : c + 1]] for c in titled)
            return max(columns, key=lambda cells: sum(not cell.isdecimal() for cell in cells))
    if len(rows) == 1:
        return rows[0]
    texts = [[cell for cell in row if cell and not cell.isdecimal()] or row[:1] for row in rows]
    for row in (row for row in texts if len(row) > 1):
        raise InputError(
            f"A line of {path} has both {row[0]!r} and {row[1]!r}. Give one name a line, or title "
            "the column of names `name`."
        )
    names = [row[0] for row in texts]
    return [_MARK.sub("", n, count=1) for n in names] if all(map(_MARK.match, names)) else names


def read_class_names(given: str | Sequence[str]) -> list[str]:
    """Takes a list, names separated by commas, or a file with a name on each line."""
    names, source = list(given), "The list of classes"
    if isinstance(given, str):
        names = re.split(r"[,;\n]", given)
        if len(names) == 1 and (user_path(given).exists() or _ENDING.fullmatch(given)):
            names, source = _names_in(user_path(given)), given
    distinct: dict[str, str] = {}
    spaced = (" ".join(unicodedata.normalize("NFC", str(name)).split()) for name in names)
    for name in filter(None, spaced):
        if (earlier := distinct.setdefault(bare_letters(name), name)) != name:
            raise InputError(f"{source} has both {earlier!r} and {name!r}. Keep one.")
    if not distinct:
        raise InputError(f"{source} has no names. Give them as in cat,dog,wolf, or one a line.")
    return list(distinct.values())


def prompted(names: Sequence[str], prompts: Sequence[str]) -> list[str]:
    """Puts each name, with spaces for its underscores, in each prompt; name after name."""
    for prompt in (prompt for prompt in prompts if "{}" not in prompt):
        raise InputError(
            f"The prompt {prompt!r} has no {{}} for the name, as in {DEFAULT_PROMPT!r}"
        )
    return [p.replace("{}", name.replace("_", " ")) for name in names for p in prompts]
