"""DenseNet-121 (Huang et al., 2017), with SimpleShot's stem for small images."""

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
from flax import nnx
from jax import Array

from hubjax.backbones.layers import (
    Layer,
    Named,
    Network,
    batch_norm,
    chain,
    conv,
    global_average,
    tiles,
)

_STEM, _GROWTH, _NARROW, _DEPTHS = 64, 32, 128, (6, 12, 24, 16)


class _DenseLayer(nnx.Module):
    def __init__(self, inputs: int, rngs: nnx.Rngs) -> None:
        self.norm1, self.conv1 = batch_norm(inputs, rngs), conv(inputs, _NARROW, 1, rngs)
        self.norm2, self.conv2 = batch_norm(_NARROW, rngs), conv(_NARROW, _GROWTH, 3, rngs)

    def __call__(self, x: Array) -> Array:
        new = chain(self.norm1, nnx.relu, self.conv1, self.norm2, nnx.relu, self.conv2)(x)
        return jnp.concatenate([x, new], -1)


class _Transition(nnx.Module):
    def __init__(self, inputs: int, rngs: nnx.Rngs) -> None:
        self.norm, self.conv = batch_norm(inputs, rngs), conv(inputs, inputs // 2, 1, rngs)

    def __call__(self, x: Array) -> Array:
        return tiles(self.conv(nnx.relu(self.norm(x)))).mean((2, 4))


class DenseNet121(Network):
    """Four dense blocks, with a transition that halves the map after each but the last."""

    def __init__(self, rngs: nnx.Rngs) -> None:
        parts: dict[str, nnx.Module] = {"conv0": conv(3, _STEM, 3, rngs)}
        width = _STEM
        for level, depth in enumerate(_DEPTHS, 1):
            layers = (_DenseLayer(width + i * _GROWTH, rngs) for i in range(depth))
            named = {f"denselayer{i}": layer for i, layer in enumerate(layers, 1)}
            parts[f"denseblock{level}"] = Named(**named)
            width += depth * _GROWTH
            if level < len(_DEPTHS):
                parts[f"transition{level}"] = _Transition(width, rngs)
                width //= 2
        self.features: Any = Named(**parts, norm5=batch_norm(width, rngs))

    def _block(self, level: int) -> Layer:
        block = getattr(self.features, f"denseblock{level}")
        return chain(*(getattr(block, f"denselayer{i + 1}") for i in range(_DEPTHS[level - 1])))

    def groups(self) -> Sequence[Layer]:
        parts = self.features
        return (
            chain(parts.conv0, self._block(1), parts.transition1),
            chain(self._block(2), parts.transition2),
            chain(self._block(3), parts.transition3),
            chain(self._block(4), parts.norm5, nnx.relu, global_average),
        )
