"""Extracts a run's features from its images, if they are not there yet."""

import contextlib
import dataclasses
import os
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from hubjax.errors import InputError, MissingDataError
from hubjax.evaluation.published.downloads import download_at
from hubjax.evaluation.settings import Settings
from hubjax.extraction.choice import BackboneChoice, NetworkChoice
from hubjax.extraction.resumable import Watcher
from hubjax.features import FeatureSet
from hubjax.features.loading import DIGITS
from hubjax.features.splits import SPLIT_NAMES, is_feature_file_name, split_files
from hubjax.files.paths import user_path
from hubjax.files.writing import locked
from hubjax.images.image_set import ImageSet
from hubjax.runtime.processes import is_shared

if TYPE_CHECKING:
    from hubjax.extraction.extractor import Batch
    from hubjax.extraction.feature_folder import FeatureFolder


def _duration(seconds: float) -> str:
    if seconds < 60:
        return "under a minute"
    if seconds < 90 * 60:
        return f"about {max(round(seconds / 60), 2)} minutes"
    return f"about {seconds / 3600:.1f} hours"


@dataclasses.dataclass(frozen=True, kw_only=True)
class MissingFeatures:
    """The splits that a run's folder of features lacks, and what makes them.

    They are in the order train, val, test. So a folder that has the split which is evaluated also
    has those that give its base statistics and its tuning, however the extraction was interrupted.
    """

    folder: "FeatureFolder"
    splits: dict[str, ImageSet]
    network: NetworkChoice
    skip_corrupt: bool

    def forecast(self) -> str:
        """Times the network on a few images, and says how long all will take."""
        extractor, skip_corrupt = self.network.extractor, self.skip_corrupt
        left = sum(
            self.folder.count_missing(split, images, extractor, skip_corrupt=skip_corrupt)
            for split, images in self.splits.items()
        )
        largest = max(self.splits.values(), key=len)
        rate = extractor.images_per_second(largest, skip_corrupt=skip_corrupt)
        return (
            f"Extracting {left:,} images with {self.network.loaded.name} into "
            f"{self.folder.location} will take {_duration(left / rate)}, at {rate:,.0f} a second. "
            "After an interruption, the same command goes on from where it was."
        )

    def extract(self, split: str, watch: Watcher) -> list[str]:
        """Writes one split, and returns the names of any images that were skipped."""
        images, extractor = self.splits[split], self.network.extractor
        return self.folder.extract(
            split, images, extractor, skip_corrupt=self.skip_corrupt, watch=watch
        )


def extract_with_warnings(missing: MissingFeatures) -> None:
    """Extracts every split. What the command would print becomes Python's warnings."""

    def warn(notes: Iterable[str]) -> None:
        for note in notes:
            warnings.warn(note, stacklevel=2)

    def warn_of_batch(batch: "Batch") -> None:
        warn([*batch.notes, *batch.warnings])

    warn([missing.forecast()])
    for split, images in missing.splits.items():
        warn(images.notes)
        missing.extract(split, lambda _: contextlib.nullcontext(warn_of_batch))


def _place_to_fill(settings: Settings) -> Path | None:
    """Returns the folder to extract into; None if there are features, or no images."""
    if not settings.images:
        return None
    if settings.features == DIGITS or not isinstance(settings.features, str | os.PathLike):
        raise InputError(
            "With --images, give --features=DIR: the folder to keep their features in."
        )
    place = user_path(settings.features)
    if place.is_file() or (place.is_dir() and split_files(place, settings.split)):
        return None
    if not place.exists() and is_feature_file_name(place):
        raise InputError(
            f"{place} does not exist, and images are extracted into a folder, not a file. Pass one "
            f"such as --features={place.with_suffix('')}."
        )
    if place.is_dir():
        _check_no_foreign_splits(place, settings.split)
    return place


def _check_no_foreign_splits(place: Path, wanted: str) -> None:
    """Fails if the folder has a split in a file that extraction would not have written."""
    for split in SPLIT_NAMES:
        foreign = [path for path in split_files(place, split) if path.name != f"{split}.npz"]
        if foreign:
            raise InputError(
                f"{place} has no {wanted} split, and {foreign[0]} was not extracted from these "
                "images. Choose another --features."
            )


def _check_downloads(settings: Settings, place: Path) -> None:
    """Raises an error that lists every path which the extraction needs and does not find."""
    weights = None if settings.weights == "random" else settings.weights
    paths = {"images": settings.images, "split_dir": settings.split_dir, "weights": weights}
    lines = []
    for flag, path in paths.items():
        if path and not user_path(path).exists():
            known = download_at(path)
            origin = f"{known.what}, from {known.url}" if known else "correct that flag"
            lines.append(f"  {path} (--{flag}):\n      {origin}")
    if lines:
        listed = "\n".join(lines)
        raise MissingDataError(
            f"{place} has no features yet, and these are missing to extract them from:\n{listed}\n"
            "Put them there, or pass their flags with other paths, and repeat the command. An "
            "empty --split_dir= takes the splits from the folder of images."
        )
    if isinstance(settings.base_features, str | os.PathLike) and settings.base_features != DIGITS:
        base = user_path(settings.base_features)
        if base != place and not base.exists():
            raise MissingDataError(f"The base features {base} do not exist. Extract them first.")


def _labelled_splits(settings: Settings) -> dict[str, ImageSet]:
    """Lists the images of each split, and checks that the evaluated one is there with labels."""
    splits = settings.splits()
    if settings.split not in splits:
        raise InputError(
            f"{settings.images} has no {settings.split} split, but only {' and '.join(splits)}. "
            "Pass one of those as --split, or the folder of the lists as --split_dir."
        )
    if not splits[settings.split].labels:
        raise InputError(
            f"The images in {settings.images} have no labels. Sort them into a folder for each "
            "class, or pass the folder of their lists as --split_dir."
        )
    return {split: splits[split] for split in SPLIT_NAMES if split in splits}


@contextlib.contextmanager
def missing_features(settings: Settings) -> Iterator[MissingFeatures | None]:
    """Holds the folder of features while it is filled; yields None if there is nothing to do."""
    if (place := _place_to_fill(settings)) is None:
        yield None
        return
    _check_downloads(settings, place)
    if is_shared():
        raise InputError(
            f"{place} has no features yet, and several processes cannot share their extraction. "
            "Run the command in one process first, with --episodes=1 if you like."
        )
    from hubjax.extraction.feature_folder import FeatureFolder  # Flax is slow to import.

    splits = _labelled_splits(settings)
    # The run's own batch_size and precision are for its episodes.
    network = NetworkChoice(**{name: getattr(settings, name) for name in BackboneChoice.flags()})
    folder = FeatureFolder(place, network.provenance, flag="--features", can_overwrite=False)
    with locked(place, "--features"):
        folder.check_other_splits(splits, [images.root for images in splits.values()])
        skip_corrupt = settings.skip_corrupt
        lacking = {
            split: images
            for split, images in splits.items()
            if not folder.is_done(split, images, skip_corrupt=skip_corrupt, overwrite=False)
        }
        missing = MissingFeatures(
            folder=folder, splits=lacking, network=network, skip_corrupt=skip_corrupt
        )
        yield missing if lacking else None


def _is_same_path(given: str, saved: object) -> bool:
    return user_path(given).resolve() == Path(str(saved)).resolve()


def origin_notes(settings: Settings, data: FeatureSet) -> list[str]:
    """Warns if the features that were there came from other images or weights than are named."""
    if not settings.images:
        unused = [name for name in ("split_dir", "backbone", "weights") if getattr(settings, name)]
        return [f"{', '.join(unused)}: no effect without images."] if unused else []
    provenance = data.contents.provenance or {}
    if "images" not in provenance:
        return []
    images = provenance["images"]
    weights = provenance.get("weights_path") or provenance.get("weights")
    same_images = Path(images).is_relative_to(user_path(settings.images).resolve())
    same_network = True
    if settings.weights:
        same_network = settings.weights == weights or _is_same_path(settings.weights, weights)
    elif settings.backbone and settings.backbone != provenance.get("backbone"):
        same_network = _is_same_path(settings.backbone, weights)  # It may be a model's folder.
    if same_images and same_network:
        return []
    return [
        f"{data.source} is used as it is, though it came from {images} with the weights "
        f"{weights}. To extract those that this run names, choose another --features."
    ]
