"""Expands `--flagfile`. absl's own reader takes byte-order marks, quotes and comments for data."""

import re
import shlex
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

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


class _Flag(NamedTuple):
    """A flag with any words of its value, and the file that it stands in."""

    words: list[str]
    file: Path | None

    def is_one_of(self, names: Collection[str]) -> bool:
        """Tells whether it sets one of these, as --name or as --noname."""
        word = self.words[0]
        name = word.lstrip("-").partition("=")[0] if word.startswith("-") else ""
        return name in names or name.removeprefix("no") in names


def _as_flags(words: Iterable[str], file: Path | None) -> list[_Flag]:
    """Groups words, so that `--name value` stays together."""
    flags: list[_Flag] = []
    for word in words:
        awaits_value = flags and len(flags[-1].words) == 1 and "=" not in flags[-1].words[0]
        if awaits_value and flags[-1].words[0].startswith("-") and not word.startswith("-"):
            flags[-1].words.append(word)
        else:
            flags.append(_Flag([word], file))
    return flags


def without_flags(arguments: Sequence[str], names: Collection[str]) -> list[str]:
    """Leaves some flags, with their values, out of a command line."""
    kept = (flag for flag in _as_flags(arguments, None) if not flag.is_one_of(names))
    return [word for flag in kept for word in flag.words]


def _expanded(flags: list[_Flag], opened: list[Path], parents: tuple[Path, ...]) -> Iterator[_Flag]:
    for flag in flags:
        name, equals, value = flag.words[0].partition("=")
        if name not in ("--flagfile", "-flagfile"):
            yield flag
            continue
        if not (value := value if equals else "".join(flag.words[1:])):
            raise InputError("--flagfile needs a path, as in --flagfile=my.flags.")
        path = user_path(value)
        if parents and not path.exists() and (parents[-1].parent / path).exists():
            path = parents[-1].parent / path
        if path.resolve() in parents:
            raise InputError(f"The flag file {path} includes itself. Remove that --flagfile line.")
        opened.append(path)
        inner = _as_flags(_read(path), path.resolve())
        yield from _expanded(inner, opened, (*parents, path.resolve()))


def _without_overridden(flags: list[_Flag], leader: str, followers: Collection[str]) -> list[_Flag]:
    """Drops a file's `followers` if the `leader` that it sets gets another value later."""
    setters = [flag for flag in flags if flag.is_one_of([leader])]
    values = {flag.file: Path("=".join(flag.words).partition("=")[2]) for flag in setters}
    overridden = {file for file in values if file and values[file] != values[setters[-1].file]}
    return [flag for flag in flags if not (flag.file in overridden and flag.is_one_of(followers))]


def expand_flagfiles(
    arguments: Sequence[str],
    opened: list[Path] | None = None,
    tied: Mapping[str, Collection[str]] | None = None,
) -> list[str]:
    """Replaces each `--flagfile` by its flags.

    A file that another one names is looked for in the working directory, as absl does, and then
    beside the file that names it.

    Args:
        arguments: A command line.
        opened: A list to which the files that were read are appended.
        tied: Maps a flag to the flags that only make sense with its value. If a file sets such a
            flag and it is set again later, that file's dependent flags are left out.
    """
    flags = list(_expanded(_as_flags(arguments, None), [] if opened is None else opened, ()))
    for leader, followers in (tied or {}).items():
        flags = _without_overridden(flags, leader, followers)
    return [word for flag in flags for word in flag.words]
