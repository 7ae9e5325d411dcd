"""Keeps the finished episodes of a run on disk, so that the same command goes on from them."""

import time
from pathlib import Path

import numpy as np

from hubjax.errors import InputError
from hubjax.evaluation.measurements import Measurements
from hubjax.evaluation.plan import Plan, digest
from hubjax.files.numpy_files import NpzFile
from hubjax.files.writing import replacing
from hubjax.version import __version__

# An interruption loses at most this share of the time so far, within these bounds in seconds.
_SHARE_AT_RISK, _SHORTEST, _LONGEST = 0.05, 1.0, 60.0


class Journal:
    """The figures of a plan's first `done` episodes, in pieces. With no folder, in memory only."""

    def __init__(self, plan: Plan, folder: Path | None) -> None:
        # The code of a user's own method may have changed since.
        ours = all(type(method).__module__.startswith("hubjax.") for method in plan.methods)
        self._folder = folder if ours else None
        self._key = digest([plan.fingerprint, plan.settings.save_predictions, __version__])[:16]
        self._pieces: list[Measurements] = []
        self._pending: list[tuple[Measurements, int]] = []
        self._began = self._flushed = time.monotonic()
        self.done = 0
        while self._folder and self._read_next(self._folder):
            pass

    def _path(self, folder: Path) -> Path:
        return folder / f"{self._key}-{self.done}.npz"

    def _read_next(self, folder: Path) -> bool:
        try:
            arrays = dict(NpzFile(self._path(folder)))
        except InputError:  # Absent, or damaged by a power cut: it is computed again.
            return False
        self.done = int(arrays.pop("done"))
        self._pieces.append(Measurements.from_arrays(arrays))
        return True

    def add(self, figures: Measurements, episodes: int) -> None:
        """Takes the next episodes, and saves now and then."""
        self._pending.append((figures, episodes))
        now = time.monotonic()
        if now - self._flushed > np.clip(_SHARE_AT_RISK * (now - self._began), _SHORTEST, _LONGEST):
            self.flush()

    def flush(self) -> None:
        """Saves what is pending."""
        if not self._pending:
            return
        pending, self._pending = self._pending, []
        piece = Measurements.join([figures for figures, _ in pending])
        done = self.done + sum(episodes for _, episodes in pending)
        if self._folder:
            with replacing(self._path(self._folder), "output_dir") as scratch:
                np.savez(scratch, done=done, **piece.as_arrays())
        self._pieces.append(piece)
        self.done, self._flushed = done, time.monotonic()

    def figures(self) -> Measurements:
        """Of the first `done` episodes."""
        return Measurements.join(self._pieces)
