"""Finds the file of each split in a folder, under the names that the field uses."""

from pathlib import Path

from hubjax.errors import InputError
from hubjax.features.formats import FORMATS

SPLIT_NAMES = {
    "train": ("train", "base"),
    "val": ("val", "validation", "valid"),
    "test": ("test", "novel"),
}


def _data_files(folder: Path) -> list[Path]:
    files = [p for p in sorted(folder.iterdir()) if p.is_file() and not p.name.startswith(".")]
    endings = tuple(ending for known in FORMATS.values() for ending in known.endings)
    return [p for p in files if p.name.lower().endswith(endings)]


def split_files(folder: Path, split: str) -> list[Path]:
    """The files that could hold a split: SPLIT.*, SPLIT_features.*, or those in SPLIT/."""
    names = SPLIT_NAMES.get(split, (split,))
    stems = {*names, *(f"{name}_features" for name in names)}
    found = [path for path in _data_files(folder) if path.name.lower().partition(".")[0] in stems]
    for name in names:
        if (folder / name).is_dir():
            found += [p for p in _data_files(folder / name) if "labels" not in p.name]
    if not found and split == "test":
        found = [p for p in _data_files(folder) if p.stem in ("output", "features")]
    # Lists of images go by the same names as tables of features.
    arrays = [path for path in found if path.suffix.lower() not in FORMATS["text"].endings]
    return arrays or found


def find_split(folder: Path, split: str) -> Path | None:
    """The one file that holds a split, if there is any."""
    if len(found := split_files(folder, split)) > 1:
        first, second = (path.relative_to(folder) for path in found[:2])
        raise InputError(
            f"{folder} has the {split} split twice: {first} and {second}. Move one away, or name "
            "the file itself."
        )
    return found[0] if found else None
