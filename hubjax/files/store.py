"""A cache of byte strings on disk, which forgets the least recently used beyond a size."""

import contextlib
import sqlite3
import time
import warnings
import zlib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

_SCHEMA = """
PRAGMA auto_vacuum = FULL;
PRAGMA synchronous = OFF;
CREATE TABLE IF NOT EXISTS items (key BLOB PRIMARY KEY, used REAL, checksum INTEGER, value BLOB);
"""
_EVICT = """
DELETE FROM items WHERE rowid IN (
    SELECT rowid FROM (
        SELECT rowid, SUM(LENGTH(value)) OVER (ORDER BY used DESC, rowid DESC) AS newer FROM items
    ) WHERE newer > ?
)
"""
_WAIT_SECONDS = 10


class Store:
    """An SQLite file that processes may share. If it fails, work goes on without it."""

    def __init__(self, path: Path | None, limit: float) -> None:
        """Opens the file, which may grow to `limit` bytes. With no `path`, nothing is kept."""
        self._path, self._limit = path, limit
        self._database: sqlite3.Connection | None = None
        with self._giving_up():
            if path:
                path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                self._database = sqlite3.connect(path, timeout=_WAIT_SECONDS)
                self._database.executescript(_SCHEMA)

    @contextlib.contextmanager
    def _giving_up(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.DatabaseError, OSError) as error:
            if self._database:
                self._database.close()
            self._database = None
            if self._path and type(error) is sqlite3.DatabaseError:  # Damage; the next starts anew.
                with contextlib.suppress(OSError):
                    self._path.unlink()
            warnings.warn(f"The cache {self._path} is not used this time: {error}.", stacklevel=1)

    def get(self, keys: Iterable[bytes]) -> dict[bytes, bytes]:
        """Returns those that are there and undamaged."""
        found: dict[bytes, bytes] = {}
        if database := self._database:
            with self._giving_up(), database:
                for key in keys:
                    rows = database.execute("SELECT checksum, value FROM items WHERE key=?", (key,))
                    for checksum, value in rows:
                        if isinstance(value, bytes) and zlib.crc32(value) == checksum:
                            found[key] = value
                now = time.time()
                database.executemany(
                    "UPDATE items SET used=? WHERE key=?", ((now, k) for k in found)
                )
        return found

    def put(self, items: Mapping[bytes, bytes]) -> None:
        """Keeps values under their keys."""
        if database := self._database:
            rows = ((key, time.time(), zlib.crc32(value), value) for key, value in items.items())
            with self._giving_up(), database:
                database.executemany("REPLACE INTO items VALUES (?, ?, ?, ?)", rows)

    def close(self) -> None:
        """Shrinks the file to its limit."""
        if not (database := self._database) or not self._path:
            return
        with self._giving_up(), contextlib.closing(database):
            # Keys and half-filled pages take room too, so it may need more than one cut.
            while (size := self._path.stat().st_size) > self._limit:
                [(held,)] = database.execute("SELECT TOTAL(LENGTH(value)) FROM items")
                with database:
                    database.execute(_EVICT, (0.9 * held * self._limit / size,))
                if not held:
                    break
        self._database = None
