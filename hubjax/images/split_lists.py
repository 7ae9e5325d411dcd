"""The field's split files: a `filename,label` line for each image, with or without a header."""

import itertools
import os
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from hubjax.errors import InputError
from hubjax.features.formats.columns import LABEL_TITLE, plain_title
from hubjax.features.splits import SPLIT_NAMES
from hubjax.files.delimited import Line, read_lines
from hubjax.images.image_set import ImageSet, entries, is_image

_IMAGE_FOLDERS = ("images", "data", "")
_ELSEWHERE = re.compile(r"/|\w:/|\.\./|~/")


def _columns(above: list[Line], rows: list[Line], path: Path) -> tuple[int, int]:
    """The positions of the file names and of the labels."""
    cells = rows[0].cells
    file = next(i for i, cell in enumerate(cells) if is_image(cell))
    for line in reversed(above):
        titled = [i for i, t in enumerate(line.cells) if LABEL_TITLE.fullmatch(plain_title(t))]
        if len(titled) == 1 and titled[0] != file:
            return file, titled[0]
    others = [i for i, cell in enumerate(cells) if cell and i != file]
    if len(others) != 1:
        raise InputError(
            f"Line {rows[0].number} of {path} is not a file name and one label. Write "
            "filename,label on each line, or give one column the title `label`."
        )
    return file, others[0]


def _entries(path: Path) -> dict[str, str]:
    """Each file's label, in the order of the list."""
    lines = list(read_lines(path)[1])
    start = next((i for i, line in enumerate(lines) if any(map(is_image, line.cells))), None)
    if start is None:
        raise InputError(f"{path} names no images. Write a line such as 001.jpg,cat for each.")
    file, label = _columns(lines[:start], lines[start:], path)
    width = max(len(line.cells) for line in lines[max(start - 1, 0) : start + 1])
    found: dict[str, str] = {}
    for number, cells in lines[start:]:
        whole = len(cells) > max(file, label) and cells[label] and not any(cells[width:])
        if not whole or not is_image(cells[file]) or re.search(r"[\r\n]", cells[label]):
            raise InputError(
                f"Line {number} of {path} is not an image's file name and a label. Correct or "
                "remove it, and put quotes around a cell that has a comma."
            )
        if (name := cells[file].replace("\\", "/")) in found:
            raise InputError(f"Line {number} of {path} lists {name} again. Remove the repeat.")
        found[name] = unicodedata.normalize("NFC", cells[label])
    return found


def _places(
    found: dict[str, str], path: Path, folder: Path
) -> Iterator[list[tuple[Path, list[str]]]]:
    """Groups of a root and the names under it that a list may mean, the likeliest first."""
    names, in_classes = list(found), [f"{label}/{name}" for name, label in found.items()]
    usual = [folder / subfolder for subfolder in (*_IMAGE_FOLDERS, path.stem)]
    yield [(root, spelled) for root in usual for spelled in (names, in_classes)]
    # Another split's folder may hold other images of the same names.
    splits = {name for known in SPLIT_NAMES.values() for name in known}
    others = [folder / e.name for e in entries(folder) if e.is_dir() and e.name not in splits]
    # A list from another machine starts with folders that are not here.
    shared = os.path.commonprefix([name.split("/")[:-1] for name in names])  # noqa: RUF071
    for cut in range(len(shared) + 1 if _ELSEWHERE.match(names[0]) else 1):
        tails = [name.split("/", cut)[-1] for name in names]
        yield [(root, tails) for root in usual]
        holding = [root for root in others if (root / tails[0]).is_file()]
        if len(holding) > 1:
            raise InputError(
                f"{path} lists {names[0]}, which is in both {holding[0]} and {holding[1]}. Pass "
                "the right one as --images, and the list's folder as --split_dir."
            )
        yield [(root, tails) for root in holding]


def located(found: dict[str, str], path: Path, folder: Path) -> ImageSet:
    """The images that the list at `path` labels, which lie in `folder` or in a subfolder of it."""
    sample = range(0, len(found), -(-len(found) // 20))
    for places in _places(found, path, folder):
        present = [sum((root / names[row]).is_file() for row in sample) for root, names in places]
        if any(present):
            root, names = places[present.index(max(present))]
            return ImageSet(root, names, list(found.values()), labelled_by=path.name)
    raise InputError(
        f"{path} lists {next(iter(found))}, which is not in {folder}, nor in a folder there. "
        "Pass the images' folder as --images, and that of the lists as --split_dir."
    )


def listed_images(path: Path, folder: Path) -> ImageSet:
    """The images that a split file lists."""
    return located(_entries(path), path, folder)


def is_label_table(path: Path) -> bool:
    """Whether a table of any name has a column titled as labels, above a row with an image."""
    try:
        lines = list(itertools.islice(read_lines(path)[1], 2))
    except InputError:
        return False
    if len(lines) < 2 or not any(map(is_image, lines[1].cells)):
        return False
    titled = any(LABEL_TITLE.fullmatch(plain_title(title)) for title in lines[0].cells)
    return titled or path.stem.lower() == "labels"
