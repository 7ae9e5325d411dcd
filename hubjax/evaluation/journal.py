"""Keeps the finished episodes of a run on disk, so that the same command goes on from them."""

import contextlib
import json
import time
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from hubjax.core.methods import Method
from hubjax.errors import InputError
from hubjax.evaluation.measurements import Measurements
from hubjax.evaluation.plan import Plan, digest
from hubjax.files.numpy_files import NpzFile
from hubjax.files.writing import replacing

# The format's version. It is part of the pieces' names, so those of another are never read.
_FORMAT = "0.1.0"
# An interruption loses at most this share of the time so far, within these bounds in seconds.
_SHARE_AT_RISK, _SHORTEST, _LONGEST = 0.05, 1.0, 60.0


def revision_of(method: Method) -> int | str:
    """Returns a method's revision, as it is saved. A plugin's includes its fingerprint."""
    source = method.source_fingerprint
    return f"{method.revision} {source}" if source else method.revision


def revisions_of(methods: Iterable[Method]) -> dict[str, int | str]:
    """Lists the revisions by name. Where one depends on a method's fields, the highest counts."""
    return {m.name: revision_of(m) for m in sorted(methods, key=lambda m: m.revision)}


def revised_since(saved: Mapping[str, Any], methods: Iterable[Method]) -> set[str]:
    """Names the methods that have changed. Where no revision was saved, it was the first."""
    return {name for name, now in revisions_of(methods).items() if saved.get(name, 1) != now}


def saved_revisions(folder: Path) -> Iterator[dict[str, Any]]:
    """Yields the revisions in each readable piece of a folder."""
    for path in folder.glob("*.npz"):
        with contextlib.suppress(InputError):
            yield json.loads(str(NpzFile(path).get("revisions", {})))


class Journal:
    """The measurements of a plan's first `done` episodes, in pieces.

    With no folder, or a method or protocol whose code may change unnoticed, it is in memory only.

    Attributes:
        revised: The methods whose saved measurements are from another revision.
    """

    def __init__(self, plan: Plan, folder: Path | None, *purpose: object) -> None:
        self._methods = plan.methods
        parts = (*plan.methods, plan.protocol)
        self._folder = folder if all(part.is_versioned() for part in parts) else None
        self._key = digest([plan.fingerprint, plan.settings.save_predictions, _FORMAT, *purpose])[
            :16
        ]
        self._pieces: list[Measurements] = []
        self._pending: list[tuple[Measurements, int]] = []
        self._began = self._flushed = time.monotonic()
        self.done, self.revised = 0, set[str]()
        while self._folder:
            try:
                arrays = dict(NpzFile(self._folder / f"{self._key}-{self.done}.npz"))
            except InputError:  # Absent, or damaged by a power cut: it is computed again.
                break
            self.done = int(arrays.pop("done"))
            self.revised |= revised_since(
                json.loads(str(arrays.pop("revisions", {}))), plan.methods
            )
            self._pieces.append(Measurements.from_arrays(arrays).completed())

    def add(self, found: Measurements, episodes: int) -> None:
        """Takes the next episodes, and saves now and then."""
        self._pending.append((found, episodes))
        now = time.monotonic()
        if now - self._flushed > min(
            max(_SHARE_AT_RISK * (now - self._began), _SHORTEST), _LONGEST
        ):
            self.flush()

    def flush(self) -> None:
        """Saves what is pending."""
        if not self._pending:
            return
        pending, self._pending = self._pending, []
        piece = Measurements.join([found for found, _ in pending])
        done = self.done + sum(episodes for _, episodes in pending)
        if self._folder:
            revisions = json.dumps(revisions_of(self._methods))
            with replacing(self._folder / f"{self._key}-{self.done}.npz", "output_dir") as scratch:
                np.savez(scratch, done=done, revisions=revisions, **piece.as_arrays())
        self._pieces.append(piece)
        self.done, self._flushed = done, time.monotonic()

    def restart(self, found: Measurements, episodes: int) -> None:
        """Replaces all pieces by one of the first `episodes`."""
        self._pieces, self._pending, self.done = [], [(found, episodes)] * bool(episodes), 0
        self.flush()

    def discard(self) -> None:
        """Forgets all pieces, and deletes their files."""
        for path in self._folder.glob(f"{self._key}-*.npz") if self._folder else ():
            path.unlink()
        self._pieces, self._pending, self.done, self.revised = [], [], 0, set()

    def measurements(self) -> Measurements:
        """Joins the pieces."""
        return Measurements.join(self._pieces)
