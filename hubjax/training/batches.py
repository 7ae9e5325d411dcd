"""The images of each training step."""

import contextlib
import dataclasses
import functools
import itertools
from collections.abc import Generator

import numpy as np

from hubjax.errors import InputError
from hubjax.images.augmentation import augment
from hubjax.images.decoding import SHOWN_WARNINGS, more_warnings
from hubjax.images.image_set import ImageSet
from hubjax.images.loading import Piece, decode_ahead
from hubjax.images.preprocessing import Preprocessing
from hubjax.runtime.threads import chunks
from hubjax.training.recipe import Recipe

_IMAGES_PER_CHECK = 256


def readable(images: ImageSet, *, skip_corrupt: bool) -> ImageSet:
    """Checks every image before training, since a run cannot resume on a changed list."""
    parts = chunks(range(len(images)), _IMAGES_PER_CHECK)
    pieces = (Piece(images.part(rows)) for rows in parts)
    problems: list[str] = []
    warnings: list[str] = []
    with contextlib.closing(decode_ahead(pieces, len(images))) as checked:
        for piece in checked:
            warnings += piece.warnings
            problems += [
                piece.errors[i].skip_or_raise(skip_corrupt) if i in piece.errors else ""
                for i in range(len(piece.pixels))
            ]
    shown_warnings = (*warnings[:SHOWN_WARNINGS], *more_warnings(len(warnings)))
    is_readable = [not text for text in problems]
    return dataclasses.replace(
        images,
        names=list(itertools.compress(images.names, is_readable)),
        labels=list(itertools.compress(images.labels or (), is_readable)),
        notes=(*images.notes, *filter(None, problems), *shown_warnings),
    )


class Batches:
    """Whole batches, in an order that is drawn anew for each epoch."""

    def __init__(self, images: ImageSet, recipe: Recipe, preprocessing: Preprocessing) -> None:
        self._images, self._recipe, self._preprocessing = images, recipe, preprocessing
        self.classes, self._labels = np.unique(images.labels or (), return_inverse=True)
        self.per_epoch = len(images) // recipe.batch_size
        self._order = functools.lru_cache(maxsize=2)(self._draw_order)
        if len(self.classes) < 2:
            raise InputError(f"{images.root} has fewer than two classes to train on. Add more.")
        if not self.per_epoch:
            raise InputError(
                f"There are {len(images)} training images, too few for a batch of "
                f"{recipe.batch_size}. Lower --batch_size."
            )

    def _draw_order(self, epoch: int) -> np.ndarray:
        return np.random.default_rng([self._recipe.seed, 0, epoch]).permutation(len(self._images))

    def _rows(self, step: int) -> np.ndarray:
        size, (epoch, position) = self._recipe.batch_size, divmod(step, self.per_epoch)
        return self._order(epoch)[position * size :][:size]

    def _piece(self, step: int) -> Piece:
        recipe, side = self._recipe, self._preprocessing.crop
        rng = np.random.default_rng([recipe.seed, 1, step])
        augmented = functools.partial(augment, size=side, jitter=recipe.jitter, rng=rng)
        images = self._images.part(self._rows(step))
        return Piece(images, augmented if recipe.augment else self._preprocessing, side)

    def of_steps(
        self, steps: range, platform: str
    ) -> Generator[tuple[np.ndarray, np.ndarray], None, None]:
        """Yields each step's (B, H, W, 3) bytes and (B,) classes, which are decoded ahead."""
        count = len(steps) * self._recipe.batch_size
        with contextlib.closing(decode_ahead(map(self._piece, steps), count, platform)) as pieces:
            for piece, step in zip(pieces, steps, strict=True):
                if piece.errors:
                    raise next(iter(piece.errors.values()))
                yield piece.pixels, self._labels[self._rows(step)].astype(np.int32)
