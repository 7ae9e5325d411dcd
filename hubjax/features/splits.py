"""Finds the file of each split in a folder, under the names that the field uses."""

import re
from collections.abc import Collection
from pathlib import Path

from hubjax.errors import InputError
from hubjax.features.formats import FORMATS

SPLIT_NAMES = {
    "train": ("train", "base"),
    "val": ("val", "validation", "valid"),
    "test": ("test", "novel"),
}
_RANKS = {ending: known.rank for known in FORMATS.values() for ending in known.endings}
# As Hugging Face, Spark, Dask and Arrow number them: train-00000-of-00002, part-0, 0000.
_SHARD = re.compile(
    r"(?P<stem>[a-z_]*?)[-_.]?(?P<number>\d+)(-of-(?P<count>\d+))?([-_.].*)?\.parquet", re.I
)
_SHARD_STEMS = ("", "part", "shard", "chunk", "data")


def is_feature_file_name(path: Path) -> bool:
    """Tells whether a name ends as that of a feature file does."""
    return path.name.lower().endswith(tuple(_RANKS))


def _data_files(folder: Path) -> list[Path]:
    files = [p for p in sorted(folder.iterdir()) if p.is_file() and not p.name.startswith(".")]
    return [p for p in files if is_feature_file_name(p)]


def _shards(files: list[Path], stems: Collection[str] | None = None) -> list[re.Match[str]]:
    """Parses the names of numbered Parquet files, in the order of their numbers."""
    names = filter(None, (_SHARD.fullmatch(path.name) for path in files))
    kept = [name for name in names if stems is None or name["stem"].lower() in stems]
    return sorted(kept, key=lambda name: int(name["number"]))


def split_files(folder: Path, split: str) -> list[Path]:
    """Lists what could hold a split: SPLIT.*, SPLIT_features.*, the files in SPLIT/, or shards."""
    names = SPLIT_NAMES.get(split, (split,))
    stems = {*names, *(f"{name}_features" for name in names)}
    found = [path for path in _data_files(folder) if path.name.lower().partition(".")[0] in stems]
    for name in names:
        if (folder / name).is_dir():
            found += [p for p in _data_files(folder / name) if "labels" not in p.name]
    if not found and split == "test":
        found = [p for p in _data_files(folder) if p.stem in ("output", "features")]
    for place in (folder, folder / "data"):
        if not found and place.is_dir():
            found = [place / shard.string for shard in _shards(_data_files(place), stems)]
    if not found and split == "test":
        found = [folder / shard.string for shard in _shards(_data_files(folder), _SHARD_STEMS)]
    ranks = [_RANKS.get(path.suffix.lower(), 0) for path in found]
    best = min(ranks, default=0)
    return [path for path, rank in zip(found, ranks, strict=True) if rank == best]


def _check_complete(shards: list[re.Match[str]], folder: Path) -> None:
    counts = {int(shard["count"]) for shard in shards if shard["count"]}
    numbers = {int(shard["number"]) for shard in shards}
    if counts and (counts != {len(shards)} or len(numbers) != len(shards)):
        raise InputError(
            f"{folder} has {len(shards)} of the shards that go with {shards[0].string}, but their "
            f"names count {' and '.join(map(str, sorted(counts)))}. Download the missing ones, or "
            "move away those of another version."
        )


def find_split(folder: Path, split: str) -> list[Path]:
    """Finds the one file that holds a split, or its Parquet shards in order, or nothing."""
    found = split_files(folder, split)
    shards = _shards(found)
    series = {(path.parent, shard["stem"]) for path, shard in zip(found, shards, strict=False)}
    if len(shards) == len(found) and len(series) == 1:
        _check_complete(shards, found[0].parent)
        return [found[0].with_name(shard.string) for shard in shards]
    if len(found) > 1:
        first, second = (path.relative_to(folder) for path in found[:2])
        raise InputError(
            f"{folder} has the {split} split twice: {first} and {second}. Move one away, or name "
            "the file itself."
        )
    return found
