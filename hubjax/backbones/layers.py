"""The layers that the networks share. Attributes are named as in the authors' checkpoints."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import Array

from hubjax.images.preprocessing import DEVIATION, MEAN

Layer = Callable[[Array], Array]

_HE_FAN_OUT = nnx.initializers.variance_scaling(2.0, "fan_out", "normal")


class Network(nnx.Module):
    """Maps (B, H, W, 3) standardised images to (B, D) features."""

    def groups(self) -> Sequence[Layer]:
        """Splits the network into consecutive parts. Manifold Mixup mixes the input of one."""
        raise NotImplementedError

    def __call__(self, images: Array) -> Array:
        return chain(*self.groups())(images)


class Named(nnx.Module):
    """A container that holds layers as attributes with the given names."""

    def __init__(self, **layers: Any) -> None:
        for name, layer in layers.items():
            setattr(self, name, layer)


def chain(*layers: Layer) -> Layer:
    """Returns a function that applies the layers one after another."""

    def apply(x: Array) -> Array:
        for layer in layers:
            x = layer(x)
        return x

    return apply


def stack(layers: Iterable[Any]) -> Any:
    """Holds layers under the numbers 0, 1, ..., as PyTorch's `Sequential` does."""
    return nnx.List(list(layers))


def conv(
    inputs: int,
    outputs: int,
    size: int,
    rngs: nnx.Rngs,
    *,
    stride: int = 1,
    groups: int = 1,
    bias: bool = False,
) -> nnx.Conv:
    """Makes a convolution with equal padding on both sides, unlike XLA's "SAME" at stride 2."""
    return nnx.Conv(
        inputs,
        outputs,
        (size, size),
        stride,
        padding=size // 2,
        feature_group_count=groups,
        use_bias=bias,
        kernel_init=_HE_FAN_OUT,
        rngs=rngs,
    )


def batch_norm(channels: int, rngs: nnx.Rngs, momentum: float = 0.9) -> nnx.BatchNorm:
    """Makes a batch normalisation with PyTorch's constants."""
    return nnx.BatchNorm(channels, momentum=momentum, epsilon=1e-5, rngs=rngs)


def restandardised(images: Array, mean: Sequence[float], deviation: Sequence[float]) -> Array:
    """Converts images from ImageNet's standardisation to that by another mean and deviation."""
    scale, shift = np.divide(DEVIATION, deviation), np.subtract(MEAN, mean) / deviation
    return images * scale.astype(np.float32) + shift.astype(np.float32)


def global_average(x: Array) -> Array:
    """Averages over the image, (B, H, W, C) -> (B, C)."""
    return x.mean((1, 2))


def tiles(x: Array) -> Array:
    """Cuts a map into 2 x 2 tiles, (B, H, W, C) -> (B, H/2, 2, W/2, 2, C), rounding down.

    Pooling is then a reduction over axes 2 and 4, whose gradient on a CPU is faster than that of a
    windowed reduction.
    """
    batch, height, width, channels = x.shape
    even = jax.lax.slice(x, (0,) * 4, (batch, height // 2 * 2, width // 2 * 2, channels))
    return even.reshape(batch, height // 2, 2, width // 2, 2, channels)


def max_pool(x: Array) -> Array:
    """Takes the maximum of each 2 x 2 tile, (B, H, W, C) -> (B, H/2, W/2, C), rounding down."""
    x = tiles(x)
    for axis in (2, 3):
        # The gradient of `max` is NaN when XLA recomputes the input with other rounding.
        first, second = jnp.unstack(x, axis=axis)
        x = jnp.where(first >= second, first, second)
    return x


def seed_dropout(module: nnx.Module, key: Array) -> None:
    """Restarts every random stream in the module, each from its own part of the key."""
    streams = (node for _, node in nnx.iter_graph(module) if isinstance(node, nnx.RngStream))
    for index, stream in enumerate(streams):
        stream.key.set_value(jax.random.fold_in(key, index))
        stream.count.set_value(jnp.uint32(0))
