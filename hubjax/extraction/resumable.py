"""Runs a network over the images whose features a store lacks, and saves them as they come.

This is how every command resumes: run it again on the same store.
"""

import contextlib
import math
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from hubjax.errors import InputError
from hubjax.files.store import PrivateStore, Store
from hubjax.images.decoding import CorruptImageError, open_rgb
from hubjax.images.image_set import ImageSet
from hubjax.runtime.threads import chunks

if TYPE_CHECKING:  # Flax is slow to import.
    from hubjax.extraction.extractor import Batch, Extractor

# Shows progress. Given the images that must be computed, it is a context manager that yields the
# function to call with each finished batch.
Watcher: TypeAlias = Callable[
    [ImageSet], contextlib.AbstractContextManager[Callable[["Batch"], None]]
]

_CORRUPT = b"corrupt"  # It is stored in place of the features of an image that cannot be read.
# The store is read and written so many rows at a time, which bounds the memory.
_ROWS_AT_A_TIME = 1024
# A kill loses at most so much work.
_SECONDS_BETWEEN_SAVES = 2.0


def stored_form(features: np.ndarray) -> bytes:
    """Converts an image's (D,) features, which are NaN if it is corrupt, to a store's value."""
    return _CORRUPT if math.isnan(features[0]) else features.astype("<f4", copy=False).tobytes()


def corruption_note(path: Path, *, skip_corrupt: bool) -> str | None:
    """Says why an image is skipped, or raises unless `skip_corrupt`. None if it can be read."""
    try:
        open_rgb(path)
    except CorruptImageError as error:
        return error.skip_or_raise(skip_corrupt)
    return None


class Extraction:
    """The features of some images: those that a store has, and those still to compute.

    Attributes:
        stamps: Each image's stamp, at the time when its features were read.
        missing: The rows to compute. Of several rows with one key, only one is listed.
    """

    def __init__(
        self,
        images: ImageSet,
        store: Store | PrivateStore,
        keys: Sequence[bytes],
        stamps: Sequence[bytes],
        *,
        skip_corrupt: bool,
    ) -> None:
        """Looks up the images in the store.

        Args:
            images: What to extract.
            store: Where features are saved and found again.
            keys: Each image's key in the store.
            stamps: Each image's stamp, taken no later than its key.
            skip_corrupt: Leave out the images that cannot be read, in place of failing.
        """
        self.stamps = list(stamps)
        self._images, self._store, self._keys = images, store, list(keys)
        self._skip_corrupt = skip_corrupt
        self._corrupt_keys: set[bytes] = set()
        # A shared cache may fail or be cleared at any time, so its values are also kept here.
        self._in_memory: dict[bytes, bytes] | None = {} if isinstance(store, Store) else None
        self.missing = self._one_row_per_key(self._rows_not_in_store())

    def _one_row_per_key(self, rows: Sequence[int]) -> list[int]:
        return sorted({self._keys[row]: row for row in rows}.values())

    def _remember(self, key: bytes, value: bytes) -> None:
        if value == _CORRUPT:
            self._corrupt_keys.add(key)
        if self._in_memory is not None:
            self._in_memory[key] = value

    def _rows_not_in_store(self) -> list[int]:
        missing = []
        for rows in chunks(range(len(self._images)), _ROWS_AT_A_TIME):
            saved = self._store.get([self._keys[row] for row in rows])
            for row in rows:
                value = saved.get(self._keys[row])
                if value is None or (value == _CORRUPT and self._is_readable_now(row)):
                    missing.append(row)
                else:
                    self._remember(self._keys[row], value)
        return missing

    def _is_readable_now(self, row: int) -> bool:
        """Tries an image again that failed before, since the fault may have been the disk's."""
        return not corruption_note(self._images.path(row), skip_corrupt=self._skip_corrupt)

    def compute(self, extractor: "Extractor", watch: Watcher) -> None:
        """Computes and saves the missing rows."""
        while self.missing:
            outdated_keys = self._compute_rows(self.missing, extractor, watch)
            # A copy of an image that changed meanwhile cannot share its features after all.
            copies = [row for row, key in enumerate(self._keys) if key in outdated_keys]
            self.missing = self._one_row_per_key(copies)

    def _compute_rows(self, rows: list[int], extractor: "Extractor", watch: Watcher) -> set[bytes]:
        """Computes and saves some rows. Returns the former keys of those that changed meanwhile."""
        images = self._images.part(rows)
        outdated_keys = set()
        unsaved: dict[bytes, bytes] = {}
        saved_at = time.monotonic()
        batches = extractor.batches(images, skip_corrupt=self._skip_corrupt)
        with contextlib.closing(batches), watch(images) as show:
            try:
                for batch in batches:
                    for i, position in enumerate(batch.rows):
                        row = rows[position]
                        if batch.stamps[i] != self.stamps[row]:
                            # The file has changed, so its key describes what is no longer there.
                            outdated_keys.add(self._keys[row])
                            self._keys[row] = self.stamps[row] = batch.stamps[i]
                        key = self._keys[row]
                        unsaved[key] = stored_form(batch.features[i])
                        self._remember(key, unsaved[key])
                    is_due = time.monotonic() - saved_at >= _SECONDS_BETWEEN_SAVES
                    if is_due or len(unsaved) >= _ROWS_AT_A_TIME:
                        self._store.put(unsaved)
                        unsaved, saved_at = {}, time.monotonic()
                    show(batch)
            finally:
                self._store.put(unsaved)
        return outdated_keys

    def readable(self) -> np.ndarray:
        """Returns an (N,) mask of the images that have features. Raises if none has."""
        mask = np.array([key not in self._corrupt_keys for key in self._keys])
        if not mask.any():
            raise InputError(f"None of the images in {self._images.root} can be read.")
        return mask

    def feature_bytes(self) -> Iterator[bytes]:
        """Yields the little-endian float32 features of the readable images, in order."""
        for keys in chunks(self._keys, _ROWS_AT_A_TIME):
            values = self._store.get(keys) if self._in_memory is None else self._in_memory
            if any(key not in values for key in keys):
                raise InputError(
                    f"Some saved features of {self._images.root} were damaged on the disk. Run the "
                    "same command again, which computes only those."
                )
            yield b"".join(values[key] for key in keys if key not in self._corrupt_keys)
