"""EASY's files (Bendou et al., 2022): one (classes, rows, D) tensor of all splits, unlabelled."""

from pathlib import Path

import numpy as np

from hubjax.errors import InputError
from hubjax.features.contents import Contents, Origin

SPLITS = ("train", "val", "test")

# By (classes, rows): mini-ImageNet and CIFAR-FS, CUB, tiered-ImageNet.
_PUBLISHED = {(100, 600): (64, 16, 20), (200, 60): (100, 50, 50), (608, 1300): (351, 97, 160)}
_FC100 = (60, 20, 20)


def _parse_counts(text: str, classes: int, path: Path) -> tuple[int, ...]:
    parts = [part.strip() for part in text.split(",")]
    if len(parts) != 3 or not all(map(str.isdecimal, parts)) or sum(map(int, parts)) != classes:
        raise InputError(
            f"easy_splits must be three counts that add up to the {classes} classes of {path}, "
            f"as in 64,16,20; it is {text!r}."
        )
    return tuple(map(int, parts))


def _true_size(rows: np.ndarray) -> int:
    """Counts a class's rows without the repeats of the last one."""
    different = np.flatnonzero((rows != rows[-1]).any(1))
    return int(different[-1]) + 2 if len(different) else 1


def from_easy(tensor: np.ndarray, path: Path, split: str, easy_splits: str | None) -> Contents:
    """Takes one split, or all classes if the splits are unknown. Labels are indices on axis 0."""
    if 0 in tensor.shape:
        return Contents(features=tensor)
    classes, notes = range(len(tensor)), []
    counts: tuple[int, ...] | None = _PUBLISHED.get((len(tensor), tensor.shape[1]))
    if easy_splits:
        counts = _parse_counts(easy_splits, len(tensor), path)
    elif counts:
        counts = _FC100 if len(tensor) == 100 and "fc100" in path.name.lower() else counts
        notes.append(f"{path} has a published shape, so easy_splits={','.join(map(str, counts))}.")
    else:
        notes.append(
            f"All {len(tensor)} classes of {path} are read. If some are base classes, as in "
            "EASY's files, give easy_splits=TRAIN,VAL,TEST."
        )
    splits = tuple(name for name, count in zip(SPLITS, counts or (), strict=False) if count)
    if counts:
        if split not in splits:
            raise InputError(f"{path} has no {split} classes with easy_splits={easy_splits}.")
        start = sum(counts[: SPLITS.index(split)])
        classes = classes[start : start + counts[SPLITS.index(split)]]
    sizes = [_true_size(tensor[c]) for c in classes]
    notes.append(
        f"EASY pads small classes by repeating their last image. {path} has "
        f"{len(classes) * tensor.shape[1] - sum(sizes):,} exact repeats here, which are left out; "
        "padding of augmented features cannot be seen, and raises accuracy."
    )
    return Contents(
        features=np.concatenate([tensor[c, :size] for c, size in zip(classes, sizes, strict=True)]),
        labels=np.repeat(classes, sizes),
        origin=Origin(splits=splits, notes=tuple(notes)),
    )
