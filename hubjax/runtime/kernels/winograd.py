"""3 x 3 convolutions by Winograd's F(4 x 4, 3 x 3) (Lavin and Gray, 2016), for inference on CPUs.

It takes a quarter of the multiplications. XLA's CPU back end has no such kernel of its own.
"""

import math
from collections.abc import Sequence
from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import Array

from hubjax.runtime.kernels.products import matmul

Network = TypeVar("Network", bound=nnx.Module)

# Polynomials are evaluated at 0, ±1, ±2 and infinity, multiplied, and interpolated.
_INPUT = (
    (4, 0, -5, 0, 1, 0),
    (0, -4, -4, 1, 1, 0),
    (0, 4, -4, -1, 1, 0),
    (0, -2, -1, 2, 1, 0),
    (0, 2, -1, -2, 1, 0),
    (0, 4, 0, -5, 0, 1),
)
_KERNEL = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
_OUTPUT = ((1, 1, 1, 1, 1, 0), (0, 1, -1, 2, -2, 0), (0, 1, 1, 4, 4, 0), (0, 1, -1, 8, -8, 1))
# With fewer channels, the transforms cost more than they save.
_MIN_CHANNELS = 64


def _combine(matrix: Sequence[Sequence[int]], parts: Sequence[Array]) -> Array:
    """Computes `matrix @ parts` as sums. The barrier keeps XLA from repeating them for each use."""
    rows = [sum(w * part for w, part in zip(row, parts, strict=True) if w) for row in matrix]
    return jax.lax.optimization_barrier(jnp.stack(rows))


class WinogradConv(nnx.Module):
    """Replaces a 3 x 3 `nnx.Conv` of stride 1 and padding 1."""

    def __init__(self, conv: nnx.Conv) -> None:
        kernel = np.asarray(conv.kernel[...]).swapaxes(0, 1)  # Columns first, as the patches.
        transformed = np.kron(_KERNEL, _KERNEL).astype(np.float32) @ kernel.reshape(9, -1)
        self.kernel = nnx.Param(jnp.asarray(transformed.reshape(36, *kernel.shape[2:])))
        self.bias = conv.bias

    def __call__(self, x: Array) -> Array:
        batch, height, width, channels = x.shape
        down, across = math.ceil(height / 4), math.ceil(width / 4)
        margins = ((0, 0), (1, 4 * down + 3 - height), (1, 4 * across + 3 - width), (0, 0))
        x = jax.lax.optimization_barrier(jnp.pad(x, margins))
        x = x.reshape(batch, down + 1, 4, across + 1, 4, channels)
        # A 6 x 6 patch is a tile of 4 x 4, and two lines of the next ones.
        x = _combine(_INPUT, [x[:, i // 4 : i // 4 + down, i % 4] for i in range(6)])
        x = _combine(_INPUT, [x[..., j // 4 : j // 4 + across, j % 4, :] for j in range(6)])
        y = matmul(x.reshape(36, -1, channels), self.kernel[...])
        y = _combine(_OUTPUT, list(y.reshape(6, 6, -1)))
        y = _combine(_OUTPUT, [y[:, i] for i in range(6)])
        y = y.reshape(4, 4, batch, down, across, -1).transpose(2, 3, 0, 4, 1, 5)
        y = y.reshape(batch, 4 * down, 4 * across, -1)[:, :height, :width]
        return y if self.bias is None else y + self.bias[...]


def _suits(layer: object) -> bool:
    return (
        isinstance(layer, nnx.Conv)
        and (layer.kernel_size, layer.strides, layer.feature_group_count) == ((3, 3), 1, 1)
        and min(layer.in_features, layer.out_features) >= _MIN_CHANNELS
    )


def with_winograd(network: Network) -> Network:
    """Copies the network, with Winograd's convolution wherever that is faster on a CPU."""
    return nnx.recursive_map(lambda _, node: WinogradConv(node) if _suits(node) else node, network)
