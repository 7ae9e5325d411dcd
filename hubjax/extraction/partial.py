"""Features that are appended to a file as they come, so that an interrupted run goes on."""

import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from hubjax.extraction.extractor import Batch
from hubjax.images.image_set import ImageSet

_ROWS_PER_READ = 1024


def _checksums(rows: np.ndarray) -> list[int]:
    return [zlib.crc32(row.tobytes()[: -row["checksum"].nbytes]) for row in rows]


class PartialFeatures:
    """Rows of an image's stamp, its features (NaN if it was corrupt), and a checksum of both.

    A file of an earlier release has no checksums, so it fails the first and is written anew.
    """

    def __init__(self, path: Path, images: ImageSet, dimensions: int) -> None:
        self._path, self._images = path, images
        self._row = np.dtype(
            [("stamp", "V8"), ("features", "<f4", (dimensions,)), ("checksum", "<u4")]
        )

    def _pieces(self) -> Iterator[np.ndarray]:
        with self._path.open("rb") as file:
            while len(data := file.read(_ROWS_PER_READ * self._row.itemsize)) >= self._row.itemsize:
                yield np.frombuffer(data, self._row, len(data) // self._row.itemsize)

    def valid_rows(self, keep_corrupt: bool) -> int:
        """Counts the rows before the first that is damaged or out of date."""
        count = 0
        for piece in self._pieces() if self._path.exists() else ():
            rows = piece[: len(self._images) - count]
            for (stamp, features, saved), checksum in zip(rows, _checksums(rows), strict=True):
                unwanted = np.isnan(features[0]) and not keep_corrupt
                if saved != checksum or unwanted or stamp.tobytes() != self._images.stamp(count):
                    return count
                count += 1
        return count

    def resume(self, *, keep_corrupt: bool) -> int:
        """Keeps the rows up to the first that is damaged or out of date, and returns how many."""
        with self._path.open("ab") as file:
            count = self.valid_rows(keep_corrupt)
            file.truncate(count * self._row.itemsize)
        return count

    def extend(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        """Adds the next rows, and yields each batch once it is written."""
        with self._path.open("ab") as file:
            for batch in batches:
                rows = np.empty(len(batch.rows), self._row)
                rows["stamp"], rows["features"] = batch.stamps, batch.features
                rows["checksum"] = _checksums(rows)
                file.write(rows.tobytes())
                file.flush()
                yield batch

    def stamps(self) -> Iterator[bytes]:
        """The stamps that the images had when they were read, a few joined at a time."""
        return (piece["stamp"].tobytes() for piece in self._pieces())

    def features(self) -> Iterator[np.ndarray]:
        """All rows, a few at a time."""
        return (piece["features"] for piece in self._pieces())
