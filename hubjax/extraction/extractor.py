"""Runs a network over images: threads decode while the devices compute."""

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import numpy as np
from flax import nnx
from jax import Array

from hubjax.backbones.layers import Network
from hubjax.errors import InputError
from hubjax.images.decoding import CorruptImageError, open_rgb
from hubjax.images.image_set import ImageSet
from hubjax.images.preprocessing import Preprocessing, standardise
from hubjax.runtime.devices import Batching
from hubjax.runtime.kernels.winograd import with_winograd
from hubjax.runtime.machine import usable_cores
from hubjax.runtime.threads import chunks, map_ahead

# Pixels in a device's batch. A CPU's activations should stay in cache.
_CPU_PIXELS, _ACCELERATOR_PIXELS = 4 * 84**2, 128 * 84**2


class Batch(NamedTuple):
    """The (B, D) features of consecutive rows. A corrupt image has NaN, and a note."""

    rows: range
    features: np.ndarray
    notes: list[str]


@functools.cache
def _program(structure: Any, batching: Batching) -> Callable[[Any, Any], Array]:
    def forward(weights: Any, pixels: Array) -> Array:
        with jax.default_matmul_precision("highest"):
            return nnx.merge(structure, weights)(standardise(pixels))

    return jax.jit(forward, in_shardings=(batching.replicated, batching.split))


def _choose_batching(side: int, batch_size: int | None) -> Batching:
    devices = tuple(jax.local_devices())
    pixels = _CPU_PIXELS if devices[0].platform == "cpu" else _ACCELERATOR_PIXELS
    return Batching(devices, max(usable_cores(), 2), batch_size or max(pixels // side**2, 1))


class Extractor:
    """A network in evaluation mode, placed on all local devices."""

    def __init__(
        self, network: Network, preprocessing: Preprocessing, batch_size: int | None = None
    ) -> None:
        self._preprocessing = preprocessing
        self._batching = batching = _choose_batching(preprocessing.crop, batch_size)
        if batching.devices[0].platform == "cpu":
            network = with_winograd(network)
        structure, weights = nnx.split(network)
        self._weights = jax.device_put(weights, batching.replicated)
        self._shape = (batching.batch, preprocessing.crop, preprocessing.crop, 3)
        pixels = jax.ShapeDtypeStruct(self._shape, np.uint8)
        jitted: Any = _program(structure, batching)
        self._forward = jitted.lower(self._weights, pixels).compile()
        self.dimensions: int = self._forward.out_info.shape[1]

    def _compute(self, images: ImageSet, skip_corrupt: bool, rows: range) -> Batch:
        pixels, corrupt = np.zeros(self._shape, np.uint8), {}
        for i, row in enumerate(rows):
            try:
                pixels[i] = self._preprocessing(open_rgb(images.path(row)))
            except CorruptImageError as error:
                corrupt[i] = error.skip_or_raise(skip_corrupt)
        features = np.array(self._forward(self._weights, pixels))[: len(rows)]
        if not (finite := np.isfinite(features).all(1)).all():
            raise InputError(
                f"The network gives NaN or infinite features for "
                f"{images.path(rows[finite.argmin()])}. Use other weights."
            )
        features[list(corrupt)] = np.nan
        return Batch(rows, features, list(corrupt.values()))

    def batches(
        self, images: ImageSet, *, start: int = 0, skip_corrupt: bool = False
    ) -> Iterator[Batch]:
        """The features of the images from row `start` on, in order."""
        compute = functools.partial(self._compute, images, skip_corrupt)
        rows = chunks(range(start, len(images)), self._batching.batch)
        return map_ahead(compute, rows, self._batching.threads)
