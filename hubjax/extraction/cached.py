"""Features of images and class names, and thumbnails, through the user's cache."""

import contextlib
import functools
import hashlib
import json
import os
import stat
import tempfile
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from hubjax.core.parameters import Configurable, parameter
from hubjax.errors import InputError
from hubjax.extraction.choice import DEFAULT_FOR_NAMES, NetworkChoice
from hubjax.extraction.resumable import Extraction, Watcher, corruption_note
from hubjax.features import Contents, Origin
from hubjax.features.class_features import one_per_class
from hubjax.features.class_names import prompted
from hubjax.features.contents import network_id
from hubjax.files.paths import cache_folder, user_path
from hubjax.files.store import Store
from hubjax.files.writing import write_errors
from hubjax.images.decoding import thumbnail
from hubjax.images.image_set import ImageSet
from hubjax.runtime.machine import usable_cores
from hubjax.runtime.threads import chunks, map_ahead
from hubjax.version import __version__

if TYPE_CHECKING:
    from hubjax.extraction.extractor import Batch

_FILE = "images-1.sqlite"
_THUMBNAILS_PER_SAVE, _DIGESTS_PER_SAVE = 64, 4096


def _can_write(path: Path) -> bool:
    """Tells whether a file can be written and have a journal beside it. Makes its folder."""
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=path.parent).close()
    except OSError:
        return False
    return not path.exists() or os.access(path, os.W_OK)


def _temporary_cache() -> Path | None:
    """Returns this user's cache file among the temporary files; None if it would not be private."""
    user = os.getuid() if os.name == "posix" else 0  # On Windows, each user has their own folder.
    try:
        folder = Path(tempfile.gettempdir(), f"hubjax-{user}")
        folder.mkdir(mode=0o700, exist_ok=True)
        status = folder.lstat()
    except OSError:
        return None
    is_private = status.st_uid == user and status.st_mode == stat.S_IFDIR | 0o700
    return folder / _FILE if is_private or os.name != "posix" else None


class ImageCache(Configurable):
    """Where images' features and thumbnails are kept."""

    cache_dir: str | None = None
    cache_gib: float = parameter(
        default=2.0, at_least=0, help="The most that cached features and thumbnails may take."
    )
    clear_cache: bool = parameter(default=False, help="Delete the cached features and thumbnails.")

    @property
    def _chosen_path(self) -> Path | None:
        return None if self.cache_dir == "" else cache_folder(self.cache_dir) / _FILE

    @functools.cached_property
    def path(self) -> Path | None:
        """The cache's file; None if there is to be none.

        If the cache's folder cannot be written, it is a temporary file, so that runs still resume.
        """
        chosen = self._chosen_path
        if chosen is None or _can_write(chosen):
            return chosen
        return _temporary_cache() or chosen

    def clear(self) -> None:
        """Deletes the cache."""
        if self.path:
            with write_errors(self.path, "--cache_dir"):
                self.path.unlink(missing_ok=True)

    def open(self) -> Store:
        """Opens the cache, for a `with` block."""
        if self.path != self._chosen_path:
            warnings.warn(
                f"The cache {self._chosen_path} cannot be written, so {self.path} is used. Choose "
                "another place with --cache_dir.",
                stacklevel=2,
            )
        return Store(self.path, self.cache_gib * 2**30)


class Identity(NamedTuple):
    """What a network's features will be, and the state of the files that it comes from."""

    provenance: dict[str, Any]
    dimensions: int
    files: list[list[Any]]


def _key(*parts: object) -> bytes:
    return hashlib.blake2b(ascii((__version__, *parts)).encode(), digest_size=16).digest()


def _file_state(path: Path | str) -> list[object]:
    """Returns what changes when a file does, and can be known without reading it."""
    path = Path(path).absolute()
    try:
        status = path.stat()
    except OSError:
        return [str(path)]
    return [str(path), status.st_size, status.st_mtime_ns]


def _cached(
    store: Store,
    keys: Sequence[bytes],
    compute: Callable[[list[int]], Sequence[bytes]],
    rows_per_save: int,
) -> list[bytes]:
    """Returns the value of each key. `compute` makes those of the rows that the store lacks."""
    values = store.get(keys)
    missing = sorted({key: row for row, key in enumerate(keys) if key not in values}.values())
    for rows in chunks(missing, rows_per_save):
        new = {keys[row]: value for row, value in zip(rows, compute(rows), strict=True)}
        store.put(new)
        values |= new
    return [values[key] for key in keys]


def _in_threads(
    function: Callable[[Path], bytes], images: ImageSet, rows: list[int]
) -> list[bytes]:
    return list(map_ahead(function, map(images.path, rows), usable_cores()))


def _digest(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").digest()
    except OSError:  # Decoding will say why.
        return os.urandom(32)


def _digests(images: ImageSet, store: Store) -> list[bytes]:
    """Hashes each image's content, unless its size and time are those of an earlier run."""
    keys = [_key(*_file_state(images.path(row))) for row in range(len(images))]
    return _cached(store, keys, functools.partial(_in_threads, _digest, images), _DIGESTS_PER_SAVE)


def thumbnails(images: ImageSet, store: Store) -> dict[str, bytes]:
    """Returns a small WebP picture of each image, by name."""
    keys = [_key("thumbnail", digest) for digest in _digests(images, store)]
    make = functools.partial(_in_threads, thumbnail, images)
    return dict(zip(images.names, _cached(store, keys, make, _THUMBNAILS_PER_SAVE), strict=True))


@contextlib.contextmanager
def _warn_of_dark_images(_: ImageSet) -> Iterator[Callable[["Batch"], None]]:
    def warn(batch: "Batch") -> None:
        if batch.warnings:
            warnings.warn(batch.warnings[0], stacklevel=1)

    yield warn


class Encoder:
    """Gives the features of images and class names. It loads the network only when it must."""

    def __init__(
        self, choice: NetworkChoice, store: Store, watch: Watcher = _warn_of_dark_images
    ) -> None:
        self._choice, self._store, self._watch = choice, store, watch
        places = (user_path(name) for name in (choice.backbone, choice.weights) if name)
        local_paths = [str(place.absolute()) for place in places if place.exists()]
        self._identity_key = _key(choice.settings(), local_paths)

    @functools.cached_property
    def identity(self) -> Identity:
        """The network's identity, as the cache remembers it while its files are unchanged."""
        saved = self._store.get([self._identity_key]).get(self._identity_key)
        if saved:
            identity = Identity(*json.loads(saved))
            if all(_file_state(state[0]) == state for state in identity.files):
                return identity
        return self._loaded_identity

    @functools.cached_property
    def _loaded_identity(self) -> Identity:
        choice = self._choice
        files = [_file_state(path) for path in choice.loaded.files]
        identity = Identity(choice.provenance, choice.extractor.dimensions, files)
        self._store.put({self._identity_key: json.dumps(identity).encode()})
        return identity

    def _encode_texts(self, texts: Sequence[str], rows: list[int]) -> list[bytes]:
        backbone = self._choice.loaded
        if backbone.text is None:
            raise InputError(
                f"{backbone.name} has no text tower to read class names with. Use "
                f"--backbone={DEFAULT_FOR_NAMES}, or give --class_features."
            )
        features = backbone.text([texts[row] for row in rows])
        return [vector.tobytes() for vector in features.astype("<f4")]

    def class_features(self, class_names: Sequence[str], prompts: Sequence[str]) -> Contents:
        """Encodes each class name under each prompt, and averages over the prompts."""
        texts = prompted(class_names, prompts)
        keys = [_key(self.identity.files, text) for text in texts]
        encode = functools.partial(self._encode_texts, texts)
        values = _cached(self._store, keys, encode, len(texts))
        found = Contents(
            features=np.stack([np.frombuffer(value, "<f4") for value in values]),
            labels=np.repeat(class_names, len(prompts)),
            provenance=self.identity.provenance | {"prompts": list(prompts)},
            origin=Origin("the class names"),
        )
        return one_per_class(found)

    @contextlib.contextmanager
    def _watch_without_notes(self, images: ImageSet) -> Iterator[Callable[["Batch"], None]]:
        """Shows progress but not the corrupt images, which `features` returns as notes."""
        with self._watch(images) as show:
            yield lambda batch: show(batch._replace(notes=[]))

    def _extract(self, images: ImageSet, skip_corrupt: bool) -> Extraction:
        """Finds the images' features in the cache by their content, and computes the rest."""
        stamps = [images.stamp(row) for row in range(len(images))]
        digests = _digests(images, self._store)

        def look_up() -> Extraction:
            network = network_id(self.identity.provenance)
            keys = [_key(network, self._choice.precision, digest) for digest in digests]
            return Extraction(images, self._store, keys, stamps, skip_corrupt=skip_corrupt)

        extraction = look_up()
        if extraction.missing:
            # The weights that load now may be a newer revision than the cache remembers.
            remembered, self.identity = self.identity, self._loaded_identity
            if network_id(remembered.provenance) != network_id(self.identity.provenance):
                extraction = look_up()
            extraction.compute(self._choice.extractor, self._watch_without_notes)
        return extraction

    def features(self, images: ImageSet, *, skip_corrupt: bool = False) -> Contents:
        """Returns the features of the images that can be read, with notes on the others."""
        extraction = self._extract(images, skip_corrupt)
        readable = extraction.readable()
        values = bytearray()
        for piece in extraction.feature_bytes():
            values += piece
        skipped = [images.path(int(row)) for row in np.flatnonzero(~readable)]
        notes = [corruption_note(path, skip_corrupt=True) for path in skipped]
        return Contents(
            features=np.frombuffer(values, "<f4").reshape(readable.sum(), -1),
            labels=None if images.labels is None else np.array(images.labels)[readable],
            row_names=np.array(images.names)[readable],
            provenance=self.identity.provenance,
            origin=Origin(str(images.root), notes=tuple(note for note in notes if note)),
        )
