"""Finds the splits in a folder of images."""

import dataclasses
from collections.abc import Iterable
from pathlib import Path

from hubjax.core.parameters import Configurable, parameter
from hubjax.errors import InputError
from hubjax.features.splits import SPLIT_NAMES
from hubjax.files.paths import user_path
from hubjax.images.image_set import (
    ImageSet,
    class_folders,
    entries,
    is_image,
    left_out,
    unlabelled_images,
)
from hubjax.images.split_lists import listed_images

_SPLIT_OF = {name: split for split, names in SPLIT_NAMES.items() for name in names}


def _by_split(paths: Iterable[Path]) -> dict[str, Path]:
    found: dict[str, Path] = {}
    for path in paths:
        split = _SPLIT_OF.get(path.stem.lower())
        if split and found.setdefault(split, path) != path:
            raise InputError(f"{found[split]} and {path} are both the {split} split. Move one.")
    return {split: found[split] for split in SPLIT_NAMES if split in found}


def _lists_in(folder: Path) -> dict[str, Path]:
    files = (folder / entry.name for entry in entries(folder) if entry.is_file())
    return _by_split(path for path in files if path.suffix.lower() in (".csv", ".tsv"))


def _holds_classes(folder: Path) -> bool:
    """Tells the split `train` from the class of that name."""
    inside = entries(folder)
    return sum(e.is_dir() for e in inside) > sum(is_image(e.name) for e in inside)


def split_folders(folder: Path) -> dict[str, Path]:
    """The subfolders that are splits; none if the subfolders are classes."""
    subfolders = [folder / entry.name for entry in entries(folder) if entry.is_dir()]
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


class ImageSource(Configurable):
    """Where the images are."""

    images: str | None = parameter(
        default=None,
        help="A folder with SPLIT/CLASS/ folders, with SPLIT.csv lists, or with CLASS/ folders.",
    )
    split_dir: str | None = parameter(
        default=None, help="The folder of train.csv, val.csv and test.csv, if it is another."
    )
    skip_corrupt: bool = parameter(
        default=False, help="Leave out the images that cannot be read, and name them."
    )

    def splits(self) -> dict[str, ImageSet]:
        """The images of each split. A folder without splits is all `test`."""
        if not self.images:
            raise InputError("Give --images=DIR, a folder of images.")
        folder = user_path(self.images)
        if lists := _lists_in(user_path(self.split_dir or folder)):
            listed = {split: listed_images(path, folder) for split, path in lists.items()}
            return _noting_others(listed, list(lists.values()))
        if self.split_dir:
            raise InputError(f"{self.split_dir} has no train.csv, val.csv or test.csv.")
        if named := split_folders(folder):
            filed = {split: class_folders(path) for split, path in named.items()}
            return _noting_others(filed, list(named.values()))
        found = unlabelled_images(folder)
        if not any("/" in name for name in found.names):
            return {"test": found}
        return {"test": class_folders(folder)}
