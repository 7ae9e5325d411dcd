"""Names for files and folders that every system allows, and that clash with no other."""

import itertools
import os
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path

import pathvalidate

from hubjax.files.text import encodable

_LONGEST_NAME = 120


def _numbered(stem: str, suffix: str = "") -> Iterator[str]:
    yield stem + suffix
    yield from (f"{stem} ({number}){suffix}" for number in itertools.count(2))


def _folded(name: str) -> str:
    """Spells a name as file systems do that ignore case and the encoding of accents."""
    return unicodedata.normalize("NFC", name).casefold()


def folder_names(labels: Iterable[str]) -> dict[str, str]:
    """Gives each label a distinct, visible folder name that every system allows."""
    safe = {}
    for label in labels:
        name = pathvalidate.sanitize_filename(encodable(label), "_", max_len=_LONGEST_NAME)
        safe[label] = name if name.strip() and name[0] != "." else f"_{name.strip('. ')}"
    folders: dict[str, str] = {}
    taken: set[str] = set()
    # Labels that need no change choose first.
    for label in sorted(safe, key=lambda label: (safe[label] != label, label)):
        folders[label] = next(name for name in _numbered(safe[label]) if _folded(name) not in taken)
        taken.add(_folded(folders[label]))
    return folders


class FreePaths:
    """Finds unused names: `a.jpg`, then `a (2).jpg`, and so on."""

    def __init__(self) -> None:
        self._candidates: dict[tuple[Path, str], Iterator[str]] = {}
        self._taken: set[str] = set()

    def take(self, folder: Path, name: str) -> Path:
        """Reserves a path in `folder` for a file of that name."""
        fresh = _numbered(Path(name).stem, Path(name).suffix)
        candidates = self._candidates.setdefault((folder, name), fresh)
        while True:
            path = folder / next(candidates)
            if _folded(str(path)) not in self._taken and not os.path.lexists(path):
                self._taken.add(_folded(str(path)))
                return path
