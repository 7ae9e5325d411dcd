"""Episode files: writing a protocol's episodes, and replaying them."""

import functools
import hashlib
import re
import shutil
import tempfile
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from hubjax.episodes.checks import checked_rows
from hubjax.episodes.protocol import Episodes, Protocol
from hubjax.errors import InputError
from hubjax.features import FeatureSet
from hubjax.files.numpy_files import NpzFile
from hubjax.files.versions import check_version
from hubjax.files.writing import npz_entry
from hubjax.runtime.machine import usable_cores
from hubjax.runtime.threads import chunks, map_ahead

FORMAT_VERSION = 1

_INDICES_PER_CHUNK, _EPISODES_PER_CHUNK = 2**18, 2**12


def episode_file_name(swept: Mapping[str, Any]) -> str:
    """Names a run's file for the episodes that these swept values give."""
    values = (re.sub(r"[^\w.+-]", "_", f"-{name}{value}") for name, value in swept.items())
    return f"episodes{''.join(values)}.npz"


def write_episodes(path: Path, protocol: Protocol) -> None:
    """Saves a protocol's episodes piece by piece, so that they are never all in memory."""
    _, supports, queries = protocol.shape
    pieces = chunks(range(protocol.count), max(_INDICES_PER_CHUNK // (supports + queries), 1))
    extras: dict[str, Any] = {"open_set": True} if protocol.open_set else {}
    if protocol.classes(range(1)) is not None:
        listed = map(protocol.classes, chunks(range(protocol.count), _EPISODES_PER_CHUNK))
        extras["classes"] = np.vstack([np.asarray(part, np.int32) for part in listed])
    np.savez(path, format_version=FORMAT_VERSION, **extras)
    # An archive takes one array at a time, so the supports wait in a file.
    with zipfile.ZipFile(path, "a") as archive, tempfile.TemporaryFile(dir=path.parent) as spool:
        with npz_entry(archive, "query", "<i4", (protocol.count, queries)) as stream:
            for support, query in map_ahead(protocol.checked_draw, pieces, usable_cores()):
                spool.write(support.astype("<i4").tobytes())
                stream.write(query.astype("<i4").tobytes())
        spool.seek(0)
        with npz_entry(archive, "support", "<i4", (protocol.count, supports)) as stream:
            shutil.copyfileobj(spool, stream)


def _read_episodes(path: Path, data: FeatureSet) -> tuple[Episodes, bool]:
    """Returns a file's episodes, and whether it declares that they have outliers."""
    if not path.is_file():
        raise InputError(f"The episode file {path} does not exist. Pass a run's episodes.npz.")
    stored = NpzFile(path)
    if missing := [name for name in Episodes._fields if name not in stored]:
        raise InputError(
            f"{path} has no array named {' or '.join(missing)}; it has "
            f"{', '.join(stored) or 'none'}. Save with numpy.savez(path, support=..., query=...)."
        )
    check_version(np.asarray(stored.get("format_version", 1)).tolist(), FORMAT_VERSION, path)
    support = checked_rows(stored["support"], f"support in {path}", data, may_be_empty=True)
    query = checked_rows(stored["query"], f"query in {path}", data, may_be_empty=False)
    if len(support) != len(query):
        raise InputError(
            f"{path} has supports for {len(support)} episodes and queries for {len(query)}. "
            "Give both a line per episode."
        )
    open_set = np.asarray(stored.get("open_set", False)).tolist()
    if open_set not in (True, False):
        raise InputError(f"open_set in {path} must be one value. Save it as True or False.")
    return Episodes(support, query), bool(open_set)


def first_redrawn(path: Path, protocol: Protocol) -> int | None:
    """Finds the first saved episode that the protocol now draws differently, if there is one."""
    saved, _ = _read_episodes(path, protocol.data)
    for numbers in chunks(range(len(saved.query)), _EPISODES_PER_CHUNK):
        drawn = protocol.checked_draw(numbers)
        for i, number in enumerate(numbers):
            pairs = zip(saved, drawn, strict=True)
            if not all(np.array_equal(then[number], now[i]) for then, now in pairs):
                return number
    return None


class Replay(Protocol):
    """Replays the first `episodes` of an `.npz` with `support` and `query` row indices.

    If there are no supports, the file's `classes` lists each episode's classes, as positions among
    the sorted labels. Without that array, every episode has all classes.
    """

    path: Path

    def __post_init__(self) -> None:
        super().__post_init__()
        if found := self._first_problem(range(self.count), self._stored):
            number, problem = found
            raise InputError(
                f"Episode {number} of {self.path} {problem}. Correct the file, or check that it "
                f"was made for {self.data.source}."
            )

    @functools.cached_property
    def _file(self) -> tuple[Episodes, bool]:
        return _read_episodes(self.path, self.data)

    @property
    def _stored(self) -> Episodes:
        return Episodes(*(rows[: self.episodes] for rows in self._file[0]))

    @functools.cached_property
    def _listed(self) -> np.ndarray | None:
        (count, supports), total = self._file[0].support.shape, len(self.data.classes)
        if supports:
            return None
        listed = NpzFile(self.path).get(
            "classes", np.broadcast_to(np.arange(total), (count, total))
        )
        fits = listed.ndim == 2 and len(listed) == count and listed.dtype.kind in "iu"
        if not fits or not np.isin(listed, range(total)).all():
            raise InputError(
                f"classes in {self.path} must have a line per episode, of numbers below {total}."
            )
        return listed

    def classes(self, episodes: range) -> np.ndarray | None:
        return None if self._listed is None else self._listed[episodes.start : episodes.stop]

    def _classes_in(self, number: int) -> np.ndarray:
        if self._listed is None:
            return self.data.class_index[self._file[0].support[number]]
        return self._listed[number]

    @functools.cached_property
    def _per_class(self) -> list[int | None]:
        """The number of supports and of queries in a class; each is None if it ever varies."""
        found: tuple[set[int], set[int]] = set(), set()
        for number, episode in enumerate(zip(*self._stored, strict=True)):
            known = self._classes_in(number)
            for counts, rows in zip(found, episode, strict=True):
                own = np.bincount(self.data.class_index[rows], minlength=known.max() + 1)
                counts.update(own[known].tolist())
        return [counts.pop() if len(counts) == 1 else None for counts in found]

    @property
    def count(self) -> int:
        return len(self._stored.support)

    @property
    def balanced(self) -> bool:
        return self._per_class[1] is not None

    @property
    def open_set(self) -> bool:
        return self._file[1]

    def draw(self, episodes: range) -> Episodes:
        return Episodes(*(rows[episodes.start : episodes.stop] for rows in self._stored))

    def record(self) -> dict[str, Any]:
        digest = hashlib.sha256(b"".join(rows.tobytes() for rows in self._stored))
        if self._listed is not None:
            digest.update(self._listed[: self.count].astype(np.int32).tobytes())
        return {
            "protocol": "replay",
            "ways": self.shape[0],
            "shots": self._per_class[0],
            "queries": self._per_class[1],
            "episodes": self.count,
            "episodes_fingerprint": f"sha256:{digest.hexdigest()}",
            **({"open_set": True} if self.open_set else {}),
        }

    def describe(self) -> str:
        (ways, _, queries), shots = self.shape, self._per_class[0]
        supports = "uneven shots" if shots is None else f"{shots}-shot"
        balance = "balanced" if self.balanced else "unbalanced"
        outliers = " with outliers" if self.open_set else ""
        return (
            f"{ways}-way {supports}, {queries} {balance} queries{outliers}, "
            f"{self.count:,} episodes replayed from {self.path}"
        )
