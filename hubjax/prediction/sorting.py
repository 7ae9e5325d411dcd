"""Links or copies images into a folder for each class. The originals are never touched.

A record in the sorted folder lists the files that were placed there, so that a rerun moves those
and no others. A placed file is never deleted: it may be the last copy of its image.
"""

import collections
import contextlib
import filecmp
import hashlib
import itertools
import json
import os
import shutil
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from pathlib import Path
from typing import NamedTuple

import pathvalidate

from hubjax import legacy
from hubjax.files.reading import parsing
from hubjax.files.spreadsheets import encodable
from hubjax.files.versions import check_version
from hubjax.files.writing import locked, replacing, write_errors

FORMAT_VERSION = 2
REMOVED = ".removed"

_RECORD = ".sorted.json"
_PARTIAL = ".partial"
_FLAG = "--sort_into"
_LONGEST_NAME = 120


class _Original(NamedTuple):
    """The image that a placed file came from, as it was then.

    Attributes:
        path: Its absolute path.
        root: The folder that was being sorted.
        stamp: Its size and the time of its last change, if they were recorded.
    """

    path: str
    root: str
    stamp: str | None


class Sorted(NamedTuple):
    """How many images are new in their class's folder, and how many went to `REMOVED`."""

    added: int
    removed: int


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


def _stamp(path: Path) -> str:
    state = path.stat()
    return f"{state.st_size} {state.st_mtime_ns}"


def _digest(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def _read_record(folder: Path) -> dict[Path, _Original]:
    """Returns the placed files that are still there."""
    path = folder / _RECORD
    if not path.exists():
        return {}
    with parsing(path, AttributeError):
        record = json.loads(path.read_bytes())
        check_version(record["format_version"], FORMAT_VERSION, path)
        if record["format_version"] == 1:
            record = legacy.upgrade_sorted_record(record)
        listed = {name: _Original(**entry) for name, entry in record["placed"].items()}
    # Only what is found counts, so that no record can name a file outside the folder.
    present = {found.relative_to(folder).as_posix(): found for found in folder.glob("*/*")}
    return {
        present[name]: listed[name]
        for name in listed
        if name in present and present[name].is_file()
    }


def _write_record(folder: Path, placed: Mapping[Path, _Original]) -> None:
    entries = {path.relative_to(folder).as_posix(): placed[path]._asdict() for path in placed}
    with replacing(folder / _RECORD, _FLAG) as scratch:
        scratch.write_text(json.dumps({"format_version": FORMAT_VERSION, "placed": entries}))


def _find_copies(images: Sequence[Path], placed: Mapping[Path, _Original]) -> dict[Path, Path]:
    """Maps each image to the placed file that has its content, if there is one."""
    copies, wanted = {}, set(images)
    for file, original in placed.items():
        image = Path(original.path)
        if image in wanted and image not in copies and filecmp.cmp(image, file):
            copies[image] = file

    # An image that was renamed, or whose folder was, is known by its content alone.
    unmatched = [image for image in images if image not in copies]
    sizes, matched = {image.stat().st_size for image in unmatched}, set(copies.values())
    by_content = collections.defaultdict(list)
    for file in placed:
        if file not in matched and file.stat().st_size in sizes:
            by_content[_digest(file)].append(file)
    sizes = {files[0].stat().st_size for files in by_content.values()}
    for image in unmatched:
        if image.stat().st_size in sizes and (alike := by_content[_digest(image)]):
            copies[image] = alike.pop(0)
    # An original that lies in the sorted folder is no copy.
    return {image: file for image, file in copies.items() if file not in wanted}


def _is_outdated(original: _Original, known_roots: set[str]) -> bool:
    """Tells whether an image was deleted or replaced. A folder that is gone may be unplugged."""
    path = Path(original.path)
    if path.exists():
        return original.stamp not in (None, _stamp(path))
    return original.root in known_roots or Path(original.root).is_dir()


class _FreePaths:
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


def _place(image: Path, target: Path, link: bool) -> None:
    if link:
        with contextlib.suppress(OSError):  # Another drive, or a file system without links.
            os.link(image.resolve(), target)
            return
    partial = target.parents[1] / _PARTIAL  # So that a kill leaves no half image under a class.
    partial.unlink(missing_ok=True)
    shutil.copy2(image, partial)
    partial.replace(target)


def _move(file: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    file.rename(target)
    with contextlib.suppress(OSError):  # Its class may have other files.
        file.parent.rmdir()


def _has_copy(home: Path, image: Path, placed: Mapping[Path, _Original]) -> bool:
    """Tells whether the image is in its class already, though the record does not list it."""
    file = home / image.name
    return file not in placed and file.is_file() and filecmp.cmp(image, file, shallow=False)


def _put_aside(
    folder: Path, placed: dict[Path, _Original], copies: Mapping[Path, Path], images: Set[Path]
) -> int:
    """Deals with the placed files that equal no image, and returns how many it moved."""
    known_roots = {placed[file].root for file in copies.values()}
    free, moved = _FreePaths(), 0
    for file in sorted(placed.keys() - copies.values() - images):
        if _is_outdated(placed[file], known_roots):
            _move(file, free.take(folder / REMOVED / file.parent.name, file.name))
            del placed[file]
            moved += 1
        elif Path(placed[file].path) in images:  # Someone edited this copy, so it is theirs now.
            del placed[file]
    return moved


def _sort(folder: Path, root: Path, homes: Mapping[Path, Path], link: bool) -> Sorted:
    """Brings each image into its home, which is the folder of its class."""
    placed = _read_record(folder)
    copies = _find_copies(list(homes), placed)
    removed = _put_aside(folder, placed, copies, homes.keys())

    targets, free = {}, _FreePaths()
    for image, home in homes.items():
        if image in copies and copies[image].parent == home:
            targets[image] = copies[image]
        elif image in copies or not _has_copy(home, image, placed):
            targets[image] = free.take(home, image.name)
    current = {
        target: _Original(str(image), str(root), _stamp(image)) for image, target in targets.items()
    }

    # The record lists the old and the new places first, so that a rerun finds all after a kill.
    _write_record(folder, placed | current)
    new = {image: target for image, target in targets.items() if copies.get(image) != target}
    for image, target in new.items():
        if image in copies:
            _move(copies[image], target)
            del placed[copies[image]]
        else:
            target.parent.mkdir(exist_ok=True)
            _place(image, target, link)
    _write_record(folder, placed | current)
    return Sorted(len(new), removed)


def sort_images(folder: Path, root: Path, labels: Mapping[str, str], *, link: bool) -> Sorted:
    """Puts images in a subfolder of `folder` for each label.

    What an earlier run placed follows a changed label. If its original has been deleted or
    replaced, it goes to the subfolder `REMOVED`.

    Args:
        folder: The sorted folder.
        root: The folder that holds the images.
        labels: Each image's label, by its path within `root`.
        link: Whether to make hard links, where that is possible, in place of copies.
    """
    folder, root = folder.resolve(), root.resolve()
    subfolders = folder_names(set(labels.values()))
    homes = {}
    for name, label in labels.items():
        image = root / name
        homes[image.parent.resolve() / image.name] = folder / subfolders[label]
    with locked(folder, _FLAG), write_errors(folder, _FLAG):
        return _sort(folder, root, homes, link)
