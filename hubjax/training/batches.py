"""The images of each training step."""

import dataclasses
import functools
import itertools
from collections.abc import Iterator

import numpy as np

from hubjax.errors import InputError
from hubjax.images.augmentation import augment
from hubjax.images.decoding import CorruptImageError, open_rgb
from hubjax.images.image_set import ImageSet
from hubjax.images.preprocessing import Preprocessing
from hubjax.runtime.machine import usable_cores
from hubjax.runtime.threads import chunks, map_ahead
from hubjax.training.recipe import Recipe

_IMAGES_PER_CHECK = 256


def readable(images: ImageSet, *, skip_corrupt: bool) -> ImageSet:
    """Finds the corrupt images before training, since a run cannot resume on a changed list."""

    def problem(row: int) -> str:
        try:
            open_rgb(images.path(row))
        except CorruptImageError as error:
            return error.skip_or_raise(skip_corrupt)
        return ""

    pieces = chunks(range(len(images)), _IMAGES_PER_CHECK)
    found = map_ahead(lambda rows: list(map(problem, rows)), pieces, usable_cores())
    problems = list(itertools.chain.from_iterable(found))
    sound = [not text for text in problems]
    return dataclasses.replace(
        images,
        names=list(itertools.compress(images.names, sound)),
        labels=list(itertools.compress(images.labels or (), sound)),
        notes=(*images.notes, *filter(None, problems)),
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

    def _batch(self, step: int) -> tuple[np.ndarray, np.ndarray]:
        recipe, (epoch, position) = self._recipe, divmod(step, self.per_epoch)
        rows = self._order(epoch)[position * recipe.batch_size :][: recipe.batch_size]
        images = (open_rgb(self._images.path(row)) for row in rows)
        if recipe.augment:
            rng, size = np.random.default_rng([recipe.seed, 1, step]), self._preprocessing.crop
            pixels = [augment(image, size, recipe.jitter, rng) for image in images]
        else:
            pixels = list(map(self._preprocessing, images))
        return np.stack(pixels), self._labels[rows].astype(np.int32)

    def of_steps(self, steps: range) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """(B, H, W, 3) bytes and (B,) classes for each step, decoded ahead in threads."""
        return map_ahead(self._batch, steps, usable_cores())
