"""Links or copies images into a folder for each class. The originals are never touched."""

import filecmp
import itertools
import json
import os
import shutil
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import pathvalidate

from hubjax.files.reading import parsing
from hubjax.files.versions import check_version
from hubjax.files.writing import replacing, write_errors
from hubjax.tables.writing import encodable

SORTED_FORMAT_VERSION = 1

_RECORD = ".sorted.json"
_FLAG = "--sort_into"
_LONGEST_NAME = 120


def _numbered(stem: str, suffix: str = "") -> Iterator[str]:
    yield stem + suffix
    yield from (f"{stem} ({number}){suffix}" for number in itertools.count(2))


def _folded(name: str) -> str:
    """What file systems that ignore case and accents' encoding see."""
    return unicodedata.normalize("NFC", name).casefold()


def folder_names(labels: Iterable[str]) -> dict[str, str]:
    """Gives each label a distinct, visible folder name that every system allows."""
    safe = {}
    for label in labels:
        name = pathvalidate.sanitize_filename(encodable(label), "_", max_len=_LONGEST_NAME)
        safe[label] = name if name.strip() and name[0] != "." else f"_{name.strip('. ')}"
    names: dict[str, str] = {}
    taken: set[str] = set()
    for label in sorted(safe, key=lambda label: (safe[label] != label, label)):
        names[label] = next(name for name in _numbered(safe[label]) if _folded(name) not in taken)
        taken.add(_folded(names[label]))
    return names


def _is_copy(placed: Path, source: Path) -> bool:
    """Whether a file holds nothing that would be lost with it."""
    if not (placed.is_file() and source.is_file()) or placed.resolve() == source.resolve():
        return False
    return placed.samefile(source) or filecmp.cmp(placed, source)


def _place(source: Path, target: Path, link: bool) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    if link:
        try:
            return os.link(source.resolve(), target)
        except OSError:
            pass  # Another drive, or a file system without links.
    with replacing(target, _FLAG) as scratch:
        shutil.copy2(source, scratch)
    return None


def _placed_before(folder: Path) -> dict[str, str]:
    """The files that earlier runs put in class folders, by their sources."""
    if not (path := folder / _RECORD).exists():
        return {}
    with parsing(path, AttributeError):
        record = json.loads(path.read_bytes())
        check_version(record["format_version"], SORTED_FORMAT_VERSION, path)
        files = dict(record["files"])
    present = {found.relative_to(folder).as_posix() for found in folder.glob("*/*")}
    return {source: name for source, name in files.items() if str(name) in present}


def sort_images(folder: Path, sources: Sequence[Path], labels: Sequence[str], link: bool) -> int:
    """Puts each image in its label's folder, and returns how many were not yet there.

    What an earlier run put under another label is taken away, if it still equals its original.
    """
    names, added = folder_names(set(labels)), 0
    numbering: dict[tuple[str, str], Iterator[str]] = {}
    with write_errors(folder, _FLAG):
        placed = _placed_before(folder)
        try:
            for source, label in zip(sources, labels, strict=True):
                home, key = folder / names[label], str(source.absolute())
                if key in placed and _is_copy(before := folder / placed[key], source):
                    if before.parent == home:
                        continue
                    before.unlink()
                free = numbering.setdefault(
                    (label, source.name), _numbered(source.stem, source.suffix)
                )
                target = next(home / name for name in free if not os.path.lexists(home / name))
                _place(source, target, link)
                placed[key], added = target.relative_to(folder).as_posix(), added + 1
        finally:
            with replacing(folder / _RECORD, _FLAG) as scratch:
                record = {"format_version": SORTED_FORMAT_VERSION, "files": placed}
                scratch.write_text(json.dumps(record))
    return added
