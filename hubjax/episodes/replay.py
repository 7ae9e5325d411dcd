"""Episodes read from a file."""

import hashlib
from pathlib import Path
from typing import Any

import numpy as np

from hubjax.episodes.protocol import Episodes, Sampler
from hubjax.errors import InputError
from hubjax.features import FeatureSet
from hubjax.files.numpy_files import NpzFile

EPISODES_FORMAT_VERSION = 1


def _read_episodes(path: Path, data: FeatureSet) -> Episodes:
    if not path.is_file():
        raise InputError(f"The episode file {path} does not exist. Pass a run's episodes.npz.")
    stored = NpzFile(path)
    if missing := [name for name in Episodes._fields if name not in stored]:
        raise InputError(
            f"{path} has no array named {' or '.join(missing)}; it has "
            f"{', '.join(stored) or 'none'}. Save with numpy.savez(path, support=..., query=...)."
        )
    arrays = {name: stored[name] for name in Episodes._fields}
    version = stored.get("format_version", np.array(EPISODES_FORMAT_VERSION)).tolist()
    if version != EPISODES_FORMAT_VERSION:
        raise InputError(f"{path} has format version {version}. Upgrade hubjax to read it.")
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
    return Episodes(support, query)


class Replay(Sampler):
    """The first `limit` episodes of an `.npz` with `support` and `query` row indices."""

    def __init__(self, data: FeatureSet, path: Path, limit: int | None = None) -> None:
        self._path = path
        self._episodes = Episodes(*(rows[:limit] for rows in _read_episodes(path, data)))
        self.count, self.supports = self._episodes.support.shape
        self.queries = self._episodes.query.shape[1]
        self.ways = len(np.unique(data.class_index[self._episodes.support[0]]))
        self._even_supports = self.balanced = True
        for number, (support, query) in enumerate(zip(*self._episodes, strict=True)):
            self._inspect(number, support, query, data)

    def _inspect(
        self, number: int, support: np.ndarray, query: np.ndarray, data: FeatureSet
    ) -> None:
        shots, queries = (
            np.bincount(data.class_index[rows], minlength=len(data.classes))
            for rows in (support, query)
        )
        present, problem = shots > 0, None
        if shared := set(support.tolist()).intersection(query.tolist()):
            problem = f"has row {min(shared)} among both its supports and its queries"
        elif present.sum() != self.ways:
            problem = f"has {present.sum()} classes among its supports; episode 0 has {self.ways}"
        elif self.ways < 2:
            problem = "has only one class among its supports"
        elif queries[~present].any():
            orphan = data.name_class(int(np.argmax(queries * ~present)))
            problem = f"has a query of class {orphan}, which has no support"
        if problem:
            raise InputError(
                f"Episode {number} of {self._path} {problem}. Correct the file, or check that it "
                f"was made for {data.source}."
            )
        self._even_supports &= bool(shots.max() * self.ways == self.supports)
        self.balanced &= bool(queries.max() * self.ways == self.queries)

    def draw(self, episodes: range) -> Episodes:
        return Episodes(*(rows[episodes.start : episodes.stop] for rows in self._episodes))

    def protocol(self) -> dict[str, Any]:
        digest = hashlib.sha256(b"".join(rows.tobytes() for rows in self._episodes))
        return {
            "protocol": "replay",
            "ways": self.ways,
            "shots": self.supports // self.ways if self._even_supports else None,
            "queries": self.queries // self.ways if self.balanced else None,
            "episodes": self.count,
            "episodes_fingerprint": f"sha256:{digest.hexdigest()}",
        }

    def describe(self) -> str:
        shots = f"{self.supports // self.ways}-shot" if self._even_supports else "uneven shots"
        return (
            f"{self.ways}-way {shots}, {self.queries} {'un' * (not self.balanced)}balanced "
            f"queries, {self.count:,} episodes replayed from {self._path}"
        )
