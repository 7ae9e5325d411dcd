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
    """The subfolders that are splits; none if the subfolders are classes."""
    subfolders = _folders_in(folder)
    named = _by_split(path for path in subfolders if not path.suffix)
    return (
        named if len(named) == len(subfolders) or any(map(_holds_classes, named.values())) else {}
    )


def _noting_others(splits: dict[str, ImageSet], used: list[Path]) -> dict[str, ImageSet]:
    """Names the folders or lists beside the `used` ones."""
    beside = (used[0].parent / entry.name for entry in entries(used[0].parent))
    alike = (p for p in beside if (p.is_dir() if used[0].is_dir() else p.suffix == used[0].suffix))
    notes = left_out(
        used[0].parent,
        [p.name for p in alike if p not in used],
        "splits other than train, val and test",
    )
    return {k: dataclasses.replace(s, notes=(*notes, *s.notes)) for k, s in splits.items()}


def _read_splits(
    named: dict[str, Path], beside: list[Path], read: Callable[[Path], ImageSet]
) -> dict[str, ImageSet]:
    """Reads the `named` lists or folders, and iNat's two if they are `beside` them."""
    splits, used = {split: read(path) for split, path in named.items()}, list(named.values())
    parts = [path for part in PARTS for path in beside if path.stem.lower() == part]
    if tuple(path.stem.lower() for path in parts) == PARTS and (
        test := supports_first(read(parts[0]), read(parts[1]), splits.get("test"))
    ):
        splits["test"], used = test, used + parts
    return _noting_others(splits, used) if used else {}


def _json_splits(lists: Path, folder: Path) -> dict[str, ImageSet]:
    files = _files_in(lists, ".json")
    if named := _by_split(p for p in files if p.stem.lower() in _SPLIT_OF and is_closerlook(p)):
        return _read_splits(named, [], lambda path: closerlook_images(path, folder))
    path = _only([path for path in files if "split" in path.stem.lower() and is_coop(path)])
    return coop_splits(path, folder) if path else {}


def _tabled(tables: list[Path], folder: Path) -> ImageSet | None:
    """The images that one table labels, as Meta-Album's `labels.csv` does."""
    usual = [path for path in tables if path.stem.lower() == "labels"]
    if not (path := _only(list(filter(is_label_table, usual or tables)))):
        return None
    images = listed_images(path, folder)
    listed = set(images.names)
    others = [name for name in files_under(images.root) if is_image(name) and name not in listed]
    notes = left_out(images.root, others, f"images that {path.name} does not list")
    return dataclasses.replace(images, notes=notes)


def _without_splits(folder: Path, tables: list[Path]) -> ImageSet:
    """Class folders label the images; failing those, a table does."""
    found = unlabelled_images(folder)
    classes = {name.partition("/")[0] for name in found.names if "/" in name}
    if not classes:  # A table of any other name may be `predict`'s answers about them.
        tables = [path for path in tables if path.stem.lower() in ("labels", "metadata")]
    if (len(classes) < 2 or "images" in classes) and (tabled := _tabled(tables, folder)):
        return tabled
    return class_folders(folder) if classes else found


def labelled_images(folder: Path) -> ImageSet:
    """The images of a folder without splits, labelled by its subfolders or by a table in it."""
    if splits := split_folders(folder):
        example = next(iter(splits.values()))
        raise InputError(f"{folder} holds splits, not classes. Pass --support={example}.")
    found = _without_splits(folder, _files_in(folder, ".csv", ".tsv"))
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
        """The images of each split. A folder without splits is all `test`."""
        if not self.images:
            raise InputError("Give --images=DIR, a folder of images.")
        folder = user_path(self.images)
        lists = user_path(self.split_dir or folder)
        tables = _files_in(lists, ".csv", ".tsv")
        if splits := _read_splits(_by_split(tables), tables, lambda p: listed_images(p, folder)):
            return splits
        if not self.split_dir:
            parts = [
                p for p in _folders_in(folder) if p.name.lower() in PARTS and _holds_classes(p)
            ]
            if splits := _read_splits(split_folders(folder), parts, class_folders):
                return splits
        if splits := _json_splits(lists, folder):
            return splits
        if not self.split_dir:
            return {"test": _without_splits(folder, tables)}
        if tabled := _tabled(tables, folder):
            return {"test": tabled}
        raise InputError(
            f"{self.split_dir} has no train.csv, val.csv or test.csv, nor other lists."
        )
