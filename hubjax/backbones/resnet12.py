"""ResNet-12 (Oreshkin et al., 2018), as FEAT has it (Ye et al., 2020), without its DropBlock."""

import functools
import itertools
from collections.abc import Sequence

from flax import nnx
from jax import Array

from hubjax.backbones.layers import (
    Layer,
    Network,
    batch_norm,
    chain,
    conv,
    global_average,
    max_pool,
    restandardised,
    stack,
)

_WIDTHS = (3, 64, 160, 320, 640)
_MEAN = [value / 255 for value in (120.39586422, 115.59361427, 104.54012653)]
_DEVIATION = [value / 255 for value in (70.68188272, 68.27635443, 72.54505529)]

_leaky = functools.partial(nnx.leaky_relu, negative_slope=0.1)


class _Block(nnx.Module):
    """Three 3 x 3 convolutions beside a shortcut; then the map is halved."""

    def __init__(self, inputs: int, width: int, rngs: nnx.Rngs) -> None:
        self.conv1, self.bn1 = conv(inputs, width, 3, rngs), batch_norm(width, rngs)
        self.conv2, self.bn2 = conv(width, width, 3, rngs), batch_norm(width, rngs)
        self.conv3, self.bn3 = conv(width, width, 3, rngs), batch_norm(width, rngs)
        self.downsample = stack([conv(inputs, width, 1, rngs), batch_norm(width, rngs)])

    def __call__(self, x: Array) -> Array:
        change = chain(self.conv1, self.bn1, _leaky, self.conv2, self.bn2, _leaky)(x)
        return _leaky(max_pool(self.bn3(self.conv3(change)) + chain(*self.downsample)(x)))


class ResNet12(Network):
    """Four residual blocks. FEAT standardises images with mini-ImageNet's mean and deviation."""

    def __init__(self, rngs: nnx.Rngs) -> None:
        self.layer1, self.layer2, self.layer3, self.layer4 = (
            stack([_Block(inputs, width, rngs)]) for inputs, width in itertools.pairwise(_WIDTHS)
        )

    def groups(self) -> Sequence[Layer]:
        return (
            chain(lambda images: restandardised(images, _MEAN, _DEVIATION), *self.layer1),
            chain(*self.layer2),
            chain(*self.layer3),
            chain(*self.layer4, global_average),
        )
