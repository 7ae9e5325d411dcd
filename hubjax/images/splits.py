"""Finds the splits in a folder of images."""

import dataclasses
from collections.abc import Callable, Iterable
from pathlib import Path

from hubjax.core.parameters import Configurable, parameter
from hubjax.errors import InputError
from hubjax.features.splits import SPLIT_NAMES
from hubjax.files.paths import user_path
from hubjax.images.fixed_task import PARTS, supports_first
from hubjax.images.image_set import (
    ImageSet,
    class_folders,
    entries,
    files_under,
    is_image,
    left_out,
    unlabelled_images,
)
from hubjax.images.json_lists import closerlook_images, coop_splits, is_closerlook, is_coop
from hubjax.images.split_lists import is_label_table, listed_images
from hubjax.tables.reading import OTHER_ENDINGS, TEXT_ENDINGS

_SPLIT_OF = {name: split for split, names in SPLIT_NAMES.items() for name in names}


def _by_split(paths: Iterable[Path]) -> dict[str, Path]:
    found: dict[str, Path] = {}
    for path in paths:
        split = _SPLIT_OF.get(path.stem.lower())
        if split and found.setdefault(split, path) != path:
            raise InputError(f"{found[split]} and {path} are both the {split} split. Move one.")
    return {split: found[split] for split in SPLIT_NAMES if split in found}


def _files_in(folder: Path, *suffixes: str) -> list[Path]:
    files = (folder / entry.name for entry in entries(folder) if entry.is_file())
    return [path for path in files if path.suffix.lower() in suffixes]


def _folders_in(folder: Path) -> list[Path]:
    return [folder / entry.name for entry in entries(folder) if entry.is_dir()]


def _only(paths: list[Path]) -> Path | None:
    if len(paths) > 1:
        raise InputError(f"{paths[0]} and {paths[1]} both label the images. Move one away.")
    return paths[0] if paths else None


def _holds_classes(folder: Path) -> bool:
    """Tells the split `train` from the class of that name."""
    inside = entries(folder)
    return sum(e.is_dir() for e in inside) > sum(is_image(e.name) for e in inside)


def split_folders(folder: Path) -> dict[str, Path]:
    """Returns the subfolders that are splits; none if the subfolders are classes."""
    subfolders = _folders_in(folder)
    named = _by_split(path for path in subfolders if not path.suffix)
    if len(named) == len(subfolders) or any(map(_holds_classes, named.values())):
        return named
    return {}


def _noting_others(splits: dict[str, ImageSet], used: list[Path]) -> dict[str, ImageSet]:
    """Adds a note on the folders or lists that lie beside the `used` ones."""
    parent = used[0].parent
    alike = _folders_in(parent) if used[0].is_dir() else _files_in(parent, used[0].suffix.lower())
    others = [path.name for path in alike if path not in used]
    notes = left_out(parent, others, "splits other than train, val and test")
    return {
        split: dataclasses.replace(images, notes=(*notes, *images.notes))
        for split, images in splits.items()
    }


def _read_splits(
    named: dict[str, Path], beside: list[Path], read: Callable[[Path], ImageSet]
) -> dict[str, ImageSet]:
    """Reads the `named` lists or folders, and iNat's two if they are `beside` them."""
    splits = {split: read(path) for split, path in named.items()}
    used = list(named.values())
    parts = [path for part in PARTS for path in beside if path.stem.lower() == part]
    if tuple(path.stem.lower() for path in parts) == PARTS:
        test = supports_first(read(parts[0]), read(parts[1]), splits.get("test"))
        if test:
            splits["test"] = test
            used += parts
    return _noting_others(splits, used) if used else {}


def _listed_splits(tables: list[Path], folder: Path) -> dict[str, ImageSet]:
    return _read_splits(_by_split(tables), tables, lambda path: listed_images(path, folder))


def _json_splits(lists: Path, folder: Path) -> dict[str, ImageSet]:
    files = _files_in(lists, ".json")
    if named := _by_split(p for p in files if p.stem.lower() in _SPLIT_OF and is_closerlook(p)):
        return _read_splits(named, [], lambda path: closerlook_images(path, folder))
    path = _only([path for path in files if "split" in path.stem.lower() and is_coop(path)])
    return coop_splits(path, folder) if path else {}


def _label_table(tables: list[Path]) -> Path | None:
    """Picks the one table that labels images. Plain text comes first, and then the usual name."""
    for endings in (TEXT_ENDINGS, OTHER_ENDINGS):
        candidates = [path for path in tables if path.suffix.lower() in endings]
        usual = [path for path in candidates if path.stem.lower() == "labels"]
        if found := _only([path for path in usual or candidates if is_label_table(path)]):
            return found
    return None


def _labelled_by_table(tables: list[Path], folder: Path) -> ImageSet | None:
    """Lists the images that one table labels, as Meta-Album's `labels.csv` does."""
    path = _label_table(tables)
    if path is None:
        return None
    images = listed_images(path, folder)
    listed = set(images.names)
    others = [name for name in files_under(images.root) if is_image(name) and name not in listed]
    notes = left_out(images.root, others, f"images that {path.name} does not list")
    return dataclasses.replace(images, notes=notes)


def _without_splits(folder: Path, tables: list[Path]) -> ImageSet:
    """Labels the images by their class folders or, failing those, by a table."""
    found = unlabelled_images(folder)
    classes = {name.partition("/")[0] for name in found.names if "/" in name}
    if not classes:  # A table of any other name may be `predict`'s answers about them.
        tables = [path for path in tables if path.stem.lower() in ("labels", "metadata")]
    if len(classes) < 2 or "images" in classes:
        labelled = _labelled_by_table(tables, folder)
        if labelled:
            return labelled
    return class_folders(folder) if classes else found


def labelled_images(folder: Path) -> ImageSet:
    """Lists a folder without splits, whose subfolders or table label its images."""
    if splits := split_folders(folder):
        example = next(iter(splits.values()))
        raise InputError(f"{folder} holds splits, not classes. Pass --support={example}.")
    found = _without_splits(folder, _files_in(folder, *TEXT_ENDINGS, *OTHER_ENDINGS))
    return found if found.labels else class_folders(folder)


class ImageSource(Configurable):
    """Where the images are."""

    images: str | None = parameter(
        default=None,
        help="A folder with SPLIT/CLASS/ folders, with SPLIT.csv lists, or with CLASS/ folders.",
    )
    split_dir: str | None = parameter(
        default=None,
        help="The folder of train.csv, val.csv and test.csv, or of other lists, if it is another.",
    )
    skip_corrupt: bool = parameter(
        default=False, help="Leave out the images that cannot be read, and name them."
    )

    def splits(self) -> dict[str, ImageSet]:
        """Lists the images of each split. A folder without splits is all `test`."""
        if not self.images:
            raise InputError("Give --images=DIR, a folder of images.")
        folder = user_path(self.images)
        lists = user_path(self.split_dir or folder)
        if splits := _listed_splits(_files_in(lists, *TEXT_ENDINGS), folder):
            return splits
        if not self.split_dir:
            parts = [
                p for p in _folders_in(folder) if p.name.lower() in PARTS and _holds_classes(p)
            ]
            if splits := _read_splits(split_folders(folder), parts, class_folders):
                return splits
        if splits := _json_splits(lists, folder):
            return splits
        # In the other formats, a table named like a split may well hold something else.
        others = _files_in(lists, *OTHER_ENDINGS)
        named = [path for path in others if path.stem.lower() in (*_SPLIT_OF, *PARTS)]
        if splits := _listed_splits([path for path in named if is_label_table(path)], folder):
            return splits
        tables = _files_in(lists, *TEXT_ENDINGS, *OTHER_ENDINGS)
        if not self.split_dir:
            return {"test": _without_splits(folder, tables)}
        if labelled := _labelled_by_table(tables, folder):
            return {"test": labelled}
        raise InputError(
            f"{self.split_dir} has no train.csv, val.csv or test.csv, nor other lists."
        )
