"""Class names as people type them or keep them in a file, and the prompts that hold them."""

import json
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

from hubjax.errors import InputError
from hubjax.files.paths import user_path
from hubjax.files.reading import parsing, read_errors
from hubjax.files.recognition import format_of
from hubjax.tables import DataFrame, Layout, Table, read_table
from hubjax.tables.names import ClassMatcher
from hubjax.tables.reading import OTHER_ENDINGS, SIGNATURES, TEXT_ENDINGS
from hubjax.tables.titles import CLASS_NAME_TITLE, titled_columns

DEFAULT_PROMPT = "a photo of a {}."

_LAYOUT = Layout(titles=[CLASS_NAME_TITLE], splits_at_spaces=False, has_comments=True)
_LARGEST_FILE = 2**24
_ENDINGS = (*TEXT_ENDINGS, *OTHER_ENDINGS, ".txt", ".json", ".names", ".lst")
_JSON_LIST = rb'(\xef\xbb\xbf)?\s*\[\s*"'
_LIST_MARK = re.compile(r"(\d+[.):]?|[-*•])\s+(?=\S)")


def _names_without_title(table: Table) -> list[str]:
    rows = [[cell for cell in table.row(row) if cell] for row in range(len(table))]
    rows = [row for row in rows if row]  # A typed table may have blank rows.
    if len(rows) == 1 and table.is_sheet:
        return rows[0]
    if table.delimiter == "," and not all(row[0].isdecimal() for row in rows):
        rows = [[", ".join(row)] for row in rows]  # ImageNet's names have commas in them.
    class_names = []
    for row in rows:
        words = [cell for cell in row if not cell.isdecimal()] or row[:1]
        if len(words) > 1:
            raise InputError(
                f"A line of {table.source} has both {words[0]!r} and {words[1]!r}. Give one name "
                "a line, or title the column of names `name`."
            )
        class_names.append(words[0])
    if all(map(_LIST_MARK.match, class_names)):
        return [_LIST_MARK.sub("", name, count=1) for name in class_names]
    return class_names


def _names_in_table(table: Table) -> list[str]:
    if table.is_sheet and not len(table) and table.width > 2:
        return list(table.titles)  # One line of names, of which one is also a usual title.
    columns = [table.texts(column) for column in titled_columns(table.titles, CLASS_NAME_TITLE)]
    if not columns:
        return _names_without_title(table)
    # Beside `name`, a column titled `label` holds the classes' numbers.
    return max(columns, key=lambda cells: sum(not cell.isdecimal() for cell in cells if cell))


def _names_in_json(path: Path) -> list[str]:
    with parsing(path):
        listed = json.loads(path.read_bytes())
    if isinstance(listed, list) and all(isinstance(name, str) for name in listed):
        return listed
    if isinstance(listed, list) and all(isinstance(record, dict) for record in listed):
        return _names_in_table(read_table(path, _LAYOUT))
    raise InputError(f'{path} must hold a list of names, such as ["cat", "dog"].')


def _names_in_file(path: Path) -> list[str]:
    with read_errors(path):
        if path.stat().st_size > _LARGEST_FILE:
            raise InputError(f"{path} is over 16 MiB, too large for a list of names.")
        file_format = format_of(path, {"json_list": _JSON_LIST, **SIGNATURES})
    if file_format == "json_list" or path.suffix.lower() == ".json":
        return _names_in_json(path)
    if file_format not in ("text", "xlsx", *SIGNATURES):
        raise InputError(
            f"{path} is no list of names. If it holds features, pass --class_features."
        )
    return _names_in_table(read_table(path, _LAYOUT))


def _distinct(class_names: Sequence[str], source: str) -> list[str]:
    """Tidies the names' spaces, drops repeats, and refuses names that are nearly the same."""
    known, distinct = ClassMatcher(), []
    for given in class_names:
        name = " ".join(unicodedata.normalize("NFC", str(given)).split())
        earlier = known.find_similar(name)
        if earlier is not None and earlier != name:
            raise InputError(f"{source} has both {earlier!r} and {name!r}. Keep one.")
        if name and earlier is None:
            known.add(name)
            distinct.append(name)
    if not distinct:
        raise InputError(f"{source} has no names. Give them as in cat,dog,wolf, or one a line.")
    return distinct


def read_class_names(given: str | Sequence[str] | DataFrame) -> list[str]:
    """Takes a list, names separated by commas, or a file or table with a name in each row."""
    if isinstance(given, DataFrame):
        return _distinct(_names_in_table(read_table(given, _LAYOUT)), "The table of classes")
    if not isinstance(given, str):
        return _distinct(given, "The list of classes")
    typed = re.split(r"[,;\n]", given)
    if len(typed) == 1 and (user_path(given).exists() or given.lower().endswith(_ENDINGS)):
        return _distinct(_names_in_file(user_path(given)), given)
    return _distinct(typed, "The list of classes")


def prompted(class_names: Sequence[str], prompts: Sequence[str]) -> list[str]:
    """Puts each name, with spaces for its underscores, in each prompt; name after name."""
    for prompt in prompts:
        if "{}" not in prompt:
            raise InputError(
                f"The prompt {prompt!r} has no {{}} for the name, as in {DEFAULT_PROMPT!r}"
            )
    spaced = [name.replace("_", " ") for name in class_names]
    return [prompt.replace("{}", name) for name in spaced for prompt in prompts]
