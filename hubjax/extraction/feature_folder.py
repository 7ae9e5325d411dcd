"""Writes a folder of splits that `evaluate` reads."""

import contextlib
import itertools
import json
import zipfile
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

import numpy as np

from hubjax.errors import InputError
from hubjax.extraction.extractor import Batch, Extractor
from hubjax.extraction.partial import PartialFeatures
from hubjax.features.class_features import NAMES_ENDING
from hubjax.features.contents import Contents, network_id
from hubjax.features.formats.objects import FEATURES_FORMAT_VERSION, read_provenance
from hubjax.features.splits import SPLIT_NAMES
from hubjax.files.numpy_files import NpzFile
from hubjax.files.writing import npz_entry, replacing, write_errors
from hubjax.images.image_set import ImageSet
from hubjax.version import __version__


def _precision(provenance: dict[str, Any]) -> str:
    return provenance.get("precision", "exact")  # Files that do not say are exact.


def _save(path: Path, provenance: dict[str, Any], **arrays: Any) -> None:
    versions: Any = {"format_version": FEATURES_FORMAT_VERSION, "hubjax_version": __version__}
    np.savez(path, provenance=json.dumps(provenance), **versions, **arrays)


class FeatureFolder:
    """A folder for the features of one network, which `provenance` describes.

    Messages call it by its `flag`, and suggest `--overwrite` if the command `can_overwrite`.
    """

    def __init__(
        self,
        location: Path,
        provenance: dict[str, Any],
        *,
        flag: str = "--output_dir",
        can_overwrite: bool = True,
    ) -> None:
        self.location, self._provenance, self._flag = location, provenance, flag
        self._network, self._precision = network_id(provenance), _precision(provenance)
        self._replace = "pass --overwrite to replace it" if can_overwrite else "move it away"

    def path(self, split: str) -> Path:
        """Where a split's features go."""
        return self.location / f"{split}.npz"

    def _saved_provenance(self, path: Path, *, overwrite: bool = False) -> dict[str, Any]:
        """Reads a split's provenance; empty if hubjax did not extract the file."""
        try:
            return (read_provenance(NpzFile(path), path) if path.exists() else None) or {}
        except InputError as error:
            if overwrite:
                return {}
            raise InputError(f"{error} Or move it away, or choose another {self._flag}.") from None

    def save_names(self, split: str, names: Contents, *, overwrite: bool) -> Path:
        """Writes a split's class features. Others that are there need `overwrite`."""
        path, made = self.location / f"{split}{NAMES_ENDING}", names.provenance or {}
        if path.exists() and not overwrite:
            saved = self._saved_provenance(path)
            same = network_id(saved) == self._network and saved.get("prompts") == made["prompts"]
            if not same or NpzFile(path)["labels"].tolist() != names.labels.tolist():
                raise InputError(
                    f"{path} is from other names, prompts or another network. Choose another "
                    "--output_dir, or pass --overwrite to replace it. No image is read again."
                )
        with replacing(path, self._flag) as scratch:
            _save(scratch, made, features=names.features, labels=names.labels)
        return path

    def check_companions(self, written: Collection[str], roots: Collection[Path]) -> None:
        """Fails if a split that is not `written` is of another network, or from other `roots`."""
        for path in (self.path(split) for split in SPLIT_NAMES if split not in written):
            saved = self._saved_provenance(path)
            same_images = saved.get("images") in [str(root.resolve()) for root in roots]
            if path.exists() and not (same_images and network_id(saved) == self._network):
                raise InputError(
                    f"{path} is from other images or another network, and would be used with "
                    f"these. Move it away, or choose another {self._flag}."
                )

    def is_done(self, split: str, images: ImageSet, *, skip_corrupt: bool, overwrite: bool) -> bool:
        """Whether the split is there. Fails if something else is, unless it may `overwrite`."""
        saved = self._saved_provenance(self.path(split), overwrite=overwrite)
        same = network_id(saved) == self._network
        if same and saved.get("images_fingerprint") == images.fingerprint():
            if _precision(saved) == self._precision:
                return not saved.get("skipped") or (skip_corrupt and not overwrite)
            if not overwrite:
                raise InputError(
                    f"{self.path(split)} was extracted with --precision={_precision(saved)}. Pass "
                    f"that to `hubjax extract` to keep it, or {self._replace}."
                )
        if self.path(split).exists() and not overwrite:
            raise InputError(
                f"{self.path(split)} is from {'other images' if same else 'another network'}. "
                f"Choose another {self._flag}, or {self._replace}."
            )
        return False

    def _partial_path(self, split: str) -> Path:
        kind = "" if self._precision == "exact" else f"-{self._precision}"
        return self.location / f".{split}-{self._network}{kind}.partial"

    def saved_rows(
        self, split: str, images: ImageSet, extractor: Extractor, skip_corrupt: bool
    ) -> int:
        """Counts the images of a split that an interrupted run has done."""
        partial = PartialFeatures(self._partial_path(split), images, extractor.dimensions)
        return partial.valid_rows(keep_corrupt=skip_corrupt)

    def _write(
        self, path: Path, images: ImageSet, partial: PartialFeatures, dimensions: int
    ) -> list[str]:
        kept = np.concatenate([~np.isnan(piece[:, 0]) for piece in partial.features()])
        if not kept.any():
            raise InputError(f"None of the images in {images.root} can be read.")
        skipped = list(itertools.compress(images.names, ~kept))
        provenance = {
            **self._provenance,
            "images": str(images.root.resolve()),
            "images_fingerprint": images.fingerprint(partial.stamps()),
            "skipped": skipped,
        }
        lists = {"names": images.names, "labels": images.labels}
        arrays: Any = {key: np.array(texts)[kept] for key, texts in lists.items() if texts}
        _save(path, provenance, **arrays)
        shape = (int(kept.sum()), dimensions)
        with zipfile.ZipFile(path, "a") as file, npz_entry(file, "features", "<f4", shape) as out:
            for piece in partial.features():
                out.write(piece[~np.isnan(piece[:, 0])].tobytes())
        return skipped

    def extract(
        self,
        split: str,
        images: ImageSet,
        extractor: Extractor,
        *,
        skip_corrupt: bool,
        progress: Callable[[Batch], object],
    ) -> list[str]:
        """Writes a split, going on from an interrupted run. Returns the skipped images."""
        path = self._partial_path(split)
        partial = PartialFeatures(path, images, extractor.dimensions)
        with write_errors(self.location, self._flag):
            start = partial.resume(keep_corrupt=skip_corrupt)
            batches = extractor.batches(images, start=start, skip_corrupt=skip_corrupt)
            with contextlib.closing(batches):
                for batch in partial.extend(batches):
                    progress(batch)
            with replacing(self.path(split), self._flag) as scratch:
                skipped = self._write(scratch, images, partial, extractor.dimensions)
            path.unlink()
        return skipped
