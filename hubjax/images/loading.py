"""Decodes pieces of an image set ahead of their use. Workers import this, so it avoids JAX."""

from collections.abc import Callable, Generator, Iterable
from typing import NamedTuple

import numpy as np
from PIL import Image

from hubjax.images.decoding import CorruptImageError, dimness_note, open_rgb
from hubjax.images.image_set import ImageSet
from hubjax.runtime.machine import usable_cores
from hubjax.runtime.threads import map_ahead
from hubjax.runtime.workers import map_in_processes, worker_count

# With fewer images, threads finish before worker processes have made up for their slow start.
_MANY_IMAGES = 2000


class Piece(NamedTuple):
    """Images, and what turns each into (side, side, 3) bytes. Without that, they are only read."""

    images: ImageSet
    transform: Callable[[Image.Image], np.ndarray] | None = None
    side: int = 0


class Decoded(NamedTuple):
    """A piece's pixels and stamps. A corrupt image is black, with an error under its position.

    `warnings` are about images that were read, but may not be what was meant.
    """

    pixels: np.ndarray
    stamps: list[bytes]
    errors: dict[int, CorruptImageError]
    warnings: list[str]


def _decode(piece: Piece) -> Decoded:
    """Reads and transforms each image of a piece."""
    images, transform, side = piece
    decoded = Decoded(np.zeros((len(images), side, side, 3), np.uint8), [], {}, [])
    for row in range(len(images)):
        decoded.stamps.append(images.stamp(row))
        try:
            image = open_rgb(images.path(row))
        except CorruptImageError as error:
            decoded.errors[row] = error
            continue
        if note := dimness_note(image, images.path(row)):
            decoded.warnings.append(note)
        if transform:
            decoded.pixels[row] = transform(image)
    return decoded


def _is_faster_in_processes(count: int, platform: str | None) -> bool:
    # A network on the CPU needs the cores itself, and is slower than decoding in threads.
    return platform != "cpu" and count >= _MANY_IMAGES and worker_count() > 1


def decode_ahead(
    pieces: Iterable[Piece], count: int, platform: str | None = None
) -> Generator[Decoded, None, None]:
    """Decodes pieces in order: `count` images in all, for a network on `platform` or for none."""
    if _is_faster_in_processes(count, platform):
        return map_in_processes(_decode, pieces)
    return map_ahead(_decode, pieces, usable_cores())
