"""MobileNet (Howard et al., 2017), with SimpleShot's stem for small images."""

import itertools
from collections.abc import Sequence

from flax import nnx
from jax import Array

from hubjax.backbones.layers import Layer, Network, batch_norm, chain, conv, global_average, stack

_WIDTHS = (32, 64, 128, 128, 256, 256, 512, 512, 512, 512, 512, 512, 1024, 1024)


class _SeparableBlock(nnx.Module):
    def __init__(self, inputs: int, outputs: int, rngs: nnx.Rngs) -> None:
        stride = 2 if outputs > inputs > _WIDTHS[0] else 1
        self.conv1 = conv(inputs, inputs, 3, rngs, stride=stride, groups=inputs)
        self.bn1 = batch_norm(inputs, rngs)
        self.conv2, self.bn2 = conv(inputs, outputs, 1, rngs), batch_norm(outputs, rngs)

    def __call__(self, x: Array) -> Array:
        return chain(self.conv1, self.bn1, nnx.relu, self.conv2, self.bn2, nnx.relu)(x)


class MobileNet(Network):
    """Thirteen depthwise-separable blocks."""

    def __init__(self, rngs: nnx.Rngs) -> None:
        self.conv1, self.bn1 = conv(3, _WIDTHS[0], 3, rngs), batch_norm(_WIDTHS[0], rngs)
        widths = itertools.pairwise(_WIDTHS)
        self.layers = stack(_SeparableBlock(inputs, outputs, rngs) for inputs, outputs in widths)

    def groups(self) -> Sequence[Layer]:
        blocks = list(self.layers)
        return (
            chain(self.conv1, self.bn1, nnx.relu, *blocks[:3]),
            chain(*blocks[3:5]),
            chain(*blocks[5:11]),
            chain(*blocks[11:], global_average),
        )
