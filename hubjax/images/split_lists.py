"""The field's split files: a `filename,label` line for each image, with or without a header."""

import itertools
import math
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from hubjax.errors import InputError
from hubjax.features.splits import SPLIT_NAMES
from hubjax.images.image_set import ImageSet, entries, is_image
from hubjax.tables import Layout, Table, read_table
from hubjax.tables.table import filled_width
from hubjax.tables.titles import LABEL_TITLE, titled_columns

_LAYOUT = Layout(
    titles=[LABEL_TITLE], count_values=lambda row: any(map(is_image, row)), has_comments=True
)
_IMAGE_FOLDERS = ("images", "data", "")
_OUTSIDE_THE_FOLDER = re.compile(r"/|\w:/|\.\./|~/")
_SAMPLED_IMAGES = 20
_MEND = "Correct or remove it, and put quotes around a cell that has a comma."


def _file_and_label_columns(table: Table) -> tuple[int, int]:
    first = next((row for row in range(len(table)) if any(map(is_image, table.row(row)))), None)
    if first is None:
        raise InputError(
            f"{table.source} names no images. Write a line such as 001.jpg,cat for each."
        )
    cells = table.row(first)
    table.check_width(max(table.header_width, filled_width(cells)), _MEND)
    file_column = next(column for column, cell in enumerate(cells) if is_image(cell))
    titled = titled_columns(table.titles, LABEL_TITLE)
    if len(titled) == 1 and titled[0] != file_column:
        return file_column, titled[0]
    others = [column for column, cell in enumerate(cells) if cell and column != file_column]
    if len(others) != 1:
        raise InputError(
            f"{table.describe_row(first)} is not a file name and one label. Write "
            "filename,label on each line, or give one column the title `label`."
        )
    return file_column, others[0]


def _labels_by_file(table: Table) -> dict[str, str]:
    """Returns each file's label, in the order of the list."""
    files, labels = map(table.texts, _file_and_label_columns(table))
    found: dict[str, str] = {}
    for row, (file, label) in enumerate(zip(files, labels, strict=True)):
        if not is_image(file) or not label or re.search(r"[\r\n]", label):
            raise InputError(
                f"{table.describe_row(row)} is not an image's file name and a label. {_MEND}"
            )
        name = file.replace("\\", "/")
        if name in found:
            raise InputError(f"{table.describe_row(row)} lists {name} again. Remove the repeat.")
        found[name] = unicodedata.normalize("NFC", label)
    return found


def _places(
    found: dict[str, str], path: Path, folder: Path
) -> Iterator[list[tuple[Path, list[str]]]]:
    """Yields groups of (folder, paths in it) that a list may mean, the likeliest group first."""
    names, in_classes = list(found), [f"{label}/{name}" for name, label in found.items()]
    usual = [folder / subfolder for subfolder in (*_IMAGE_FOLDERS, path.stem)]
    yield [(root, spelled) for root in usual for spelled in (names, in_classes)]
    # Another split's folder may hold other images of the same names.
    splits = {name for known in SPLIT_NAMES.values() for name in known}
    others = [folder / e.name for e in entries(folder) if e.is_dir() and e.name not in splits]
    # A list from another machine starts with folders that are not here.
    levels = zip(*(name.split("/")[:-1] for name in names), strict=False)
    shared = list(itertools.takewhile(lambda folders: len(set(folders)) == 1, levels))
    removable = len(shared) if _OUTSIDE_THE_FOLDER.match(names[0]) else 0
    for cut in range(removable + 1):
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
    """Finds the images that the list at `path` labels, in `folder` or in a subfolder of it."""
    sample = range(0, len(found), math.ceil(len(found) / _SAMPLED_IMAGES))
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
    """Finds the images that a split file lists."""
    return located(_labels_by_file(read_table(path, _LAYOUT)), path, folder)


def is_label_table(path: Path) -> bool:
    """Tells whether a table lists images, and has a column or a name that says they are labels."""
    try:
        table = read_table(path, _LAYOUT)
    except InputError:
        return False
    if not len(table) or not any(map(is_image, table.row(0))):
        return False
    return bool(titled_columns(table.titles, LABEL_TITLE)) or path.stem.lower() == "labels"
