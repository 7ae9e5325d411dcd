"""Keeps the finished episodes of a run on disk, so that the same command goes on from them.

A journal is a chain of files called `KEY-START.npz`. The key is a hash of the plan, so a plan finds
only its own. Each file holds the episodes from `START` up to its entry `done`.
"""

import contextlib
import json
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from hubjax.core.methods import Method
from hubjax.errors import InputError
from hubjax.evaluation.measurements import Measurements
from hubjax.evaluation.named_arrays import NamedArrays, flatten
from hubjax.evaluation.plan import Plan, digest
from hubjax.evaluation.revisions import Revisions, revised_since, revisions_of
from hubjax.evaluation.saved.reuse import SavedRow, SavedRows
from hubjax.files.numpy_files import NpzFile
from hubjax.files.writing import replacing

# The format's version, which is not the release's. Being part of the key, it hides other formats.
_FORMAT = "0.1.0"
# A kill loses at most this share of the time so far, within these bounds.
_SHARE_AT_RISK = 0.05
_MIN_SECONDS_AT_RISK, _MAX_SECONDS_AT_RISK = 1.0, 60.0


def _revisions_in(piece: Mapping[str, np.ndarray]) -> Revisions | None:
    return json.loads(str(piece["revisions"])) if "revisions" in piece else None


def revised_in_journals(folder: Path, methods: Sequence[Method]) -> set[str]:
    """Names the methods of which some journal in a folder holds another revision."""
    revised = set()
    for path in folder.glob("*.npz"):
        with contextlib.suppress(InputError):
            revised |= revised_since(_revisions_in(NpzFile(path)), methods)
    return revised


class Journal:
    """Collects the measurements of a plan's first episodes, and saves them now and then."""

    def __init__(self, plan: Plan, folder: Path | None, *purpose: object) -> None:
        """Finds the place for a plan's journal.

        Args:
            plan: What is measured.
            folder: Where the files go. With None, they stay in memory.
            *purpose: Plain values that tell this journal from others of the same plan.
        """
        self._plan = plan
        # Figures from code that may change without a trace could never be reused.
        is_versioned = all(part.is_versioned() for part in (*plan.methods, plan.protocol))
        self._folder = folder if is_versioned else None
        self._key = digest([plan.fingerprint, plan.keeps_predictions, _FORMAT, *purpose])[:16]
        self._saved: list[Measurements] = []
        self._unsaved: list[Measurements] = []
        self._began_at = self._saved_at = time.monotonic()

    def _path(self, folder: Path, start: int) -> Path:
        return folder / f"{self._key}-{start}.npz"

    def read(self) -> SavedRows:
        """Reads the rows that an earlier run of the same plan has saved."""
        pieces, revisions, start = [], [], 0
        while self._folder:
            try:
                arrays = dict(NpzFile(self._path(self._folder, start)))
            except InputError:  # Absent, or damaged by a power cut: it is computed again.
                break
            revisions.append(_revisions_in(arrays))
            arrays.pop("revisions", None)
            start = int(arrays.pop("done"))
            pieces.append(NamedArrays.from_flat(arrays))
        if not pieces:
            return SavedRows()
        variants = [v for v in self._plan.variants if all(p.has_row(v.id) for p in pieces)]
        found = Measurements.join(piece.measurements(variants) for piece in pieces)
        rows = {
            v.id: SavedRow(found.embeddings[v.embedding_id], found.rows[v.id]) for v in variants
        }
        return SavedRows(rows, revisions)

    def start_from(self, found: Measurements) -> None:
        """Replaces all that the journal holds by these measurements of the first episodes."""
        self._saved, self._unsaved = [], [found]
        self.flush()  # First, so that a kill in between loses nothing.
        if self._folder:
            kept = self._path(self._folder, 0) if found.episodes else None
            for path in self._folder.glob(f"{self._key}-*.npz"):
                if path != kept:
                    path.unlink()

    def add(self, found: Measurements) -> None:
        """Takes the next episodes."""
        self._unsaved.append(found)
        now = time.monotonic()
        at_risk = _SHARE_AT_RISK * (now - self._began_at)
        if now - self._saved_at > min(max(at_risk, _MIN_SECONDS_AT_RISK), _MAX_SECONDS_AT_RISK):
            self.flush()

    def flush(self) -> None:
        """Saves the episodes that were added since the last time, as one piece."""
        unsaved, self._unsaved = self._unsaved, []
        piece = Measurements.join(unsaved)
        if not piece.episodes:
            return
        if self._folder:
            start = sum(earlier.episodes for earlier in self._saved)
            revisions = json.dumps(revisions_of(self._plan.methods))
            with replacing(self._path(self._folder, start), "output_dir") as scratch:
                np.savez(
                    scratch, done=start + piece.episodes, revisions=revisions, **flatten(piece)
                )
        self._saved.append(piece)
        self._saved_at = time.monotonic()

    def measurements(self) -> Measurements:
        """Joins all that was added."""
        return Measurements.join([*self._saved, *self._unsaved])
