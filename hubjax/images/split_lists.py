"""The field's split files: a `filename,label` line for each image, with or without a header."""

import re
import unicodedata
from pathlib import Path

from hubjax.errors import InputError
from hubjax.features.formats.columns import LABEL_TITLE, plain_title
from hubjax.files.delimited import Line, read_lines
from hubjax.images.image_set import ImageSet, is_image

_IMAGE_FOLDERS = ("images", "data", "")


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


def listed_images(path: Path, folder: Path) -> ImageSet:
    """The images that a split file lists, which lie in `folder` or in a usual subfolder of it."""
    found = _entries(path)
    names, labels = list(found), list(found.values())
    in_classes = [f"{label}/{name}" for name, label in found.items()]
    sample = range(0, len(names), -(-len(names) // 20))
    candidates = [
        ImageSet(folder / subfolder, spelled, labels)
        for subfolder in (*_IMAGE_FOLDERS, path.stem)
        for spelled in (names, in_classes)
    ]
    present = [sum(images.path(row).is_file() for row in sample) for images in candidates]
    if not any(present):
        raise InputError(
            f"{path} lists {names[0]}, which is not in {folder}, nor in images/ or data/ there. "
            "Pass the images' folder as --images, and that of the lists as --split_dir."
        )
    return candidates[present.index(max(present))]
