"""Episode files: writing a protocol's episodes, and replaying them."""

import functools
import hashlib
import shutil
import tempfile
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from hubjax.episodes.protocol import Episodes, Protocol
from hubjax.errors import InputError
from hubjax.features import FeatureSet
from hubjax.files.numpy_files import NpzFile
from hubjax.files.versions import check_version
from hubjax.files.writing import npz_entry
from hubjax.runtime.machine import usable_cores
from hubjax.runtime.threads import chunks, map_ahead

FORMAT_VERSION = 1

_INDICES_PER_CHUNK = 2**18


def write_episodes(path: Path, protocol: Protocol) -> None:
    """Saves a protocol's episodes piece by piece, so that they are never all in memory."""
    _, supports, queries = protocol.shape
    pieces = chunks(range(protocol.count), max(_INDICES_PER_CHUNK // (supports + queries), 1))
    marks: dict[str, Any] = {"open_set": True} if protocol.open_set else {}
    np.savez(path, format_version=FORMAT_VERSION, **marks)
    # An archive takes one array at a time, so the supports wait in a file.
    with zipfile.ZipFile(path, "a") as archive, tempfile.TemporaryFile(dir=path.parent) as waiting:
        with npz_entry(archive, "query", "<i4", (protocol.count, queries)) as stream:
            for support, query in map_ahead(protocol.draw, pieces, usable_cores()):
                waiting.write(support.astype("<i4").tobytes())
                stream.write(query.astype("<i4").tobytes())
        waiting.seek(0)
        with npz_entry(archive, "support", "<i4", (protocol.count, supports)) as stream:
            shutil.copyfileobj(waiting, stream)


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
    arrays = {name: stored[name] for name in Episodes._fields}
    check_version(np.asarray(stored.get("format_version", 1)).tolist(), FORMAT_VERSION, path)
    for name, rows in arrays.items():
        if rows.ndim != 2 or rows.size == 0 or rows.dtype.kind not in "iu":
            raise InputError(
                f"{name} in {path} must be whole row indices with a line per episode, not "
                f"{rows.dtype} of shape {rows.shape}."
            )
        if rows.min() < 0 or rows.max() >= len(data.labels):
            raise InputError(
                f"{name} in {path} has rows from {rows.min()} to {rows.max()}, but {data.source} "
                f"has {len(data.labels)} rows. Use the features that the episodes were made for."
            )
    support, query = (arrays[name].astype(np.int32, copy=False) for name in Episodes._fields)
    if len(support) != len(query):
        raise InputError(
            f"{path} has supports for {len(support)} episodes and queries for {len(query)}. "
            "Give both a line per episode."
        )
    if (open_set := np.asarray(stored.get("open_set", False)).tolist()) not in (True, False):
        raise InputError(f"open_set in {path} must be one value. Save it as True or False.")
    return Episodes(support, query), bool(open_set)


class Replay(Protocol):
    """Replays the first `episodes` of an `.npz` with `support` and `query` row indices."""

    path: Path

    def __post_init__(self) -> None:
        super().__post_init__()
        for number, episode in enumerate(zip(*self._stored, strict=True)):
            if fault := self._fault_of(*episode):
                raise InputError(
                    f"Episode {number} of {self.path} {fault}. Correct the file, or check that it "
                    f"was made for {self.data.source}."
                )

    @functools.cached_property
    def _file(self) -> tuple[Episodes, bool]:
        return _read_episodes(self.path, self.data)

    @property
    def _stored(self) -> Episodes:
        return Episodes(*(rows[: self.episodes] for rows in self._file[0]))

    def _fault_of(self, support: np.ndarray, query: np.ndarray) -> str | None:
        known, asked = (set(self.data.class_index[rows].tolist()) for rows in (support, query))
        if shared := set(support.tolist()).intersection(query.tolist()):
            return f"has row {min(shared)} among both its supports and its queries"
        if len(known) != self.shape[0]:
            return f"has {len(known)} classes among its supports; episode 0 has {self.shape[0]}"
        if len(known) < 2:
            return "has only one class among its supports"
        if (orphans := asked - known) and not self.open_set:
            name = self.data.name_class(min(orphans))
            return f"has a query of class {name}, which has no support, and open_set is not True"
        if self.open_set and not (orphans and asked & known):
            return f"has no {'inlier' if orphans else 'outlier'}, although open_set is True"
        return None

    @functools.cached_property
    def _per_class(self) -> list[int | None]:
        """The supports and the queries of each class, where all classes always have as many."""
        found: tuple[set[int], set[int]] = set(), set()
        for episode in zip(*self._stored, strict=True):
            classes = [self.data.class_index[rows] for rows in episode]
            for counts, own in zip(found, classes, strict=True):
                counts.update(np.bincount(own, minlength=classes[0].max() + 1)[classes[0]].tolist())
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
        return (
            f"{ways}-way {f'{shots}-shot' if shots else 'uneven shots'}, {queries} "
            f"{'un' * (not self.balanced)}balanced queries{' with outliers' * self.open_set}, "
            f"{self.count:,} episodes replayed from {self.path}"
        )
