"""Features of images and names, and thumbnails, each computed only once."""

import contextlib
import functools
import hashlib
import json
import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from hubjax.core.parameters import Configurable, parameter
from hubjax.errors import InputError
from hubjax.extraction.choice import DEFAULT_FOR_NAMES, NetworkChoice
from hubjax.features import Contents, Origin
from hubjax.features.class_features import one_per_class
from hubjax.features.class_names import prompted
from hubjax.features.contents import network_id
from hubjax.files.paths import cache_folder, user_path
from hubjax.files.store import Store
from hubjax.files.writing import write_errors
from hubjax.images.decoding import CorruptImageError, open_rgb, thumbnail
from hubjax.images.image_set import ImageSet
from hubjax.runtime.machine import usable_cores
from hubjax.runtime.threads import chunks, map_ahead
from hubjax.version import __version__

if TYPE_CHECKING:
    from hubjax.extraction.extractor import Batch

# Is given the images that must be computed, and yields what is told of each finished batch.
Watcher: TypeAlias = Callable[[ImageSet], contextlib.AbstractContextManager[Callable[..., None]]]

_FILE = "images-1.sqlite"
_CORRUPT = b"corrupt"
_THUMBNAILS_PER_SAVE = 64


class ImageCache(Configurable):
    """Where images' features and thumbnails are kept."""

    cache_dir: str | None = None
    cache_gib: float = parameter(
        default=2.0, at_least=0, help="The most that cached features and thumbnails may take."
    )
    clear_cache: bool = parameter(default=False, help="Delete the cached features and thumbnails.")

    @property
    def path(self) -> Path | None:
        """The cache's file; None if there is to be none."""
        return None if self.cache_dir == "" else cache_folder(self.cache_dir) / _FILE

    def clear(self) -> None:
        """Deletes the cache."""
        if self.path:
            with write_errors(self.path, "--cache_dir"):
                self.path.unlink(missing_ok=True)

    def open(self) -> "contextlib.closing[Store]":
        """Opens the cache for the length of a `with` block."""
        return contextlib.closing(Store(self.path, self.cache_gib * 2**30))


class Identity(NamedTuple):
    """What a network's features will be, and the state of the files that it comes from."""

    provenance: dict[str, Any]
    dimensions: int
    files: list[list[Any]]


def _key(*parts: object) -> bytes:
    return hashlib.blake2b(ascii((__version__, *parts)).encode(), digest_size=16).digest()


def _state(path: Path | str) -> list[object]:
    """What changes when a file does, and can be known without reading it."""
    try:
        status = (path := Path(path).absolute()).stat()
    except OSError:
        return [str(path)]
    return [str(path), status.st_size, status.st_mtime_ns]


def _digest(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").digest()
    except OSError:  # Decoding will say why.
        return os.urandom(32)


def _digests(images: ImageSet, store: Store) -> list[bytes]:
    """Hashes each image's content, unless its size and time are those of an earlier run."""
    keys = [_key(*_state(images.path(row))) for row in range(len(images))]
    known = store.get(keys)
    rows = [row for row, key in enumerate(keys) if key not in known]
    hashed = map_ahead(_digest, map(images.path, rows), usable_cores())
    store.put(new := {keys[row]: digest for row, digest in zip(rows, hashed, strict=True)})
    known |= new
    return [known[key] for key in keys]


def _lacking(keys: Sequence[bytes], known: dict[bytes, bytes]) -> list[int]:
    """One row for each distinct key that is not known."""
    return sorted({key: row for row, key in enumerate(keys) if key not in known}.values())


def thumbnails(images: ImageSet, store: Store) -> dict[str, bytes]:
    """Returns a small WebP picture of each image, by name."""
    keys = [_key("thumbnail", digest) for digest in _digests(images, store)]
    known = store.get(keys)
    for rows in chunks(_lacking(keys, known), _THUMBNAILS_PER_SAVE):
        made = map_ahead(thumbnail, map(images.path, rows), usable_cores())
        store.put(new := {keys[row]: picture for row, picture in zip(rows, made, strict=True)})
        known |= new
    return {name: known[key] for name, key in zip(images.names, keys, strict=True)}


@contextlib.contextmanager
def _warning(_: ImageSet) -> Iterator[Callable[["Batch"], None]]:
    def warn(batch: "Batch") -> None:
        for note in batch.warnings[:1]:
            warnings.warn(note, stacklevel=1)

    yield warn


class Encoder:
    """Gives the features of images and names. It loads the network only if the cache lacks some."""

    def __init__(self, choice: NetworkChoice, store: Store, watch: Watcher = _warning) -> None:
        self._choice, self._store, self._watch = choice, store, watch
        places = (user_path(name) for name in (choice.backbone, choice.weights) if name)
        found = [str(place.absolute()) for place in places if place.exists()]
        self._key = _key(choice.settings(), found)

    @functools.cached_property
    def identity(self) -> Identity:
        """The network's, as the cache remembers it while its files are unchanged."""
        for saved in self._store.get([self._key]).values():
            found = Identity(*json.loads(saved))
            if all(_state(state[0]) == state for state in found.files):
                return found
        return self._loaded_identity

    @functools.cached_property
    def _loaded_identity(self) -> Identity:
        choice = self._choice
        files = list(map(_state, choice.loaded.files))
        found = Identity(choice.provenance, choice.extractor.dimensions, files)
        self._store.put({self._key: json.dumps(found).encode()})
        return found

    def class_features(self, names: Sequence[str], prompts: Sequence[str]) -> Contents:
        """Encodes each name under each prompt, and averages."""
        texts = prompted(names, prompts)
        known = self._store.get(keys := [_key(self.identity.files, text) for text in texts])
        if rows := _lacking(keys, known):
            if (encode := self._choice.loaded.text) is None:
                raise InputError(
                    f"{self._choice.loaded.name} has no text tower to read class names with. Use "
                    f"--backbone={DEFAULT_FOR_NAMES}, or give --class_features."
                )
            values = encode([texts[row] for row in rows]).astype("<f4")
            self._store.put(
                new := {keys[r]: v.tobytes() for r, v in zip(rows, values, strict=True)}
            )
            known |= new
        found = Contents(
            features=np.stack([np.frombuffer(known[key], "<f4") for key in keys]),
            labels=np.repeat(names, len(prompts)),
            provenance=self.identity.provenance | {"prompts": list(prompts)},
            origin=Origin("the class names"),
        )
        return one_per_class(found)

    def _keys(self, digests: Sequence[bytes]) -> list[bytes]:
        network = network_id(self.identity.provenance), self._choice.precision
        return [_key(*network, digest) for digest in digests]

    def _compute(
        self, images: ImageSet, keys: Sequence[bytes], stamps: Sequence[bytes], skip_corrupt: bool
    ) -> dict[bytes, bytes]:
        """Runs the network, and saves as it goes, so that an interruption loses little."""
        found: dict[bytes, bytes] = {}
        batches = self._choice.extractor.batches(images, skip_corrupt=skip_corrupt)
        with contextlib.closing(batches), self._watch(images) as show:
            for batch in batches:
                for row, values in zip(batch.rows, batch.features, strict=True):
                    corrupt = np.isnan(values[0])
                    found[keys[row]] = _CORRUPT if corrupt else values.astype("<f4").tobytes()
                # A file that changed since it was hashed must not be kept under that hash.
                still = (r for r, s in zip(batch.rows, batch.stamps, strict=True) if s == stamps[r])
                self._store.put({keys[row]: found[keys[row]] for row in still})
                show(batch._replace(notes=[]))
        return found

    def features(self, images: ImageSet, *, skip_corrupt: bool = False) -> Contents:
        """Returns the features of the images that can be read, with notes on the others."""
        stamps = [images.stamp(row) for row in range(len(images))]
        digests = _digests(images, self._store)
        known = self._store.get(keys := self._keys(digests))
        for row, key in enumerate(keys):
            if known.get(key) == _CORRUPT and not _why_corrupt(images.path(row), skip_corrupt):
                del known[key]
        if _lacking(keys, known):
            self.identity = self._loaded_identity  # The hub's cache may have a newer revision.
            keys = self._keys(digests)
            rows = _lacking(keys, known)
            own = [keys[row] for row in rows], [stamps[row] for row in rows]
            known |= self._compute(images.part(rows), *own, skip_corrupt)
        kept = np.array([known[key] != _CORRUPT for key in keys])
        if not kept.any():
            raise InputError(f"None of the images in {images.root} can be read.")
        values = b"".join(known[key] for key in keys if known[key] != _CORRUPT)
        skipped = (_why_corrupt(images.path(int(row)), True) for row in np.flatnonzero(~kept))
        return Contents(
            features=np.frombuffer(values, "<f4").reshape(kept.sum(), -1).copy(),
            labels=None if images.labels is None else np.array(images.labels)[kept],
            row_names=np.array(images.names)[kept],
            provenance=self.identity.provenance,
            origin=Origin(str(images.root), notes=tuple(filter(None, skipped))),
        )


def _why_corrupt(path: Path, skip_corrupt: bool) -> str | None:
    try:
        open_rgb(path)
    except CorruptImageError as error:
        return error.skip_or_raise(skip_corrupt)
    return None
