"""Expands `--flagfile`. absl's own reader takes byte-order marks, quotes and comments for data."""

import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from hubjax.errors import InputError
from hubjax.files.paths import user_path
from hubjax.files.reading import read_errors
from hubjax.files.text import decode_text

_LONE_VALUE = re.compile(r"(--?[\w.]+)\s*=\s*(?!.*\s--\w)([^\"'\s].*)")
_COMMENT = re.compile(r"""("[^"]*"|'[^']*')|(?:^|\s)(?:#|//).*""")
_TYPOGRAPHIC = str.maketrans("\u201c\u201d\u2018\u2019\u00a0", "\"\"'' ")


def _words(line: str) -> list[str]:
    line = _COMMENT.sub(lambda match: match[1] or "", line.translate(_TYPOGRAPHIC))
    line = line.strip().removesuffix(" \\").strip()
    if match := _LONE_VALUE.fullmatch(line):  # As in absl, such a value may contain spaces.
        return [f"{match[1]}={match[2]}"]
    lexer = shlex.shlex(re.sub(r"^(--?[\w.]+)\s*=\s*(?=[\"'])", r"\1=", line), posix=True)
    lexer.whitespace_split, lexer.commenters, lexer.escape = True, "", ""
    return list(lexer)


def _read(path: Path) -> Iterator[str]:
    with read_errors(path, "the flag file"):
        text = decode_text(path.read_bytes())
    if text is None:
        raise InputError(f"The flag file {path} is not text. Write a --flag=value on each line.")
    if not text.strip():
        raise InputError(f"The flag file {path} is empty. Write a --flag=value on each line.")
    for number, line in enumerate(text.splitlines(), 1):
        try:
            words = _words(line)
        except ValueError:
            raise InputError(f"Line {number} of {path} has an unclosed quote: {line}") from None
        if words and not words[0].startswith("-"):
            raise InputError(
                f"Line {number} of {path} is not a flag: {line.strip()!r}. Write --flag=value, "
                "or start a comment with #."
            )
        yield from words


def expand_flagfiles(
    arguments: Sequence[str], opened: list[Path] | None = None, parents: tuple[Path, ...] = ()
) -> list[str]:
    """Replaces each `--flagfile` by its flags, and adds the files to `opened`.

    A file that another one names is looked for in the working directory, as absl does, and then
    beside the file that names it.
    """
    expanded: list[str] = []
    remaining = iter(arguments)
    for argument in remaining:
        name, equals, value = argument.partition("=")
        if name not in ("--flagfile", "-flagfile"):
            expanded.append(argument)
            continue
        if not (value := value if equals else next(remaining, "")):
            raise InputError("--flagfile needs a path, as in --flagfile=my.flags.")
        path = user_path(value)
        if parents and not path.exists() and (parents[-1].parent / path).exists():
            path = parents[-1].parent / path
        if path.resolve() in parents:
            raise InputError(f"The flag file {path} includes itself. Remove that --flagfile line.")
        if opened is not None:
            opened.append(path)
        expanded += expand_flagfiles(list(_read(path)), opened, (*parents, path.resolve()))
    return expanded
