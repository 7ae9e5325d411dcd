"""ResNets (He et al., 2016), for small images and for ImageNet."""

import functools
from collections.abc import Sequence

from flax import nnx
from jax import Array

from hubjax.backbones.layers import Layer, Network, batch_norm, chain, conv, global_average, stack


def _shortcut(inputs: int, outputs: int, stride: int, rngs: nnx.Rngs) -> list[nnx.Module]:
    if (inputs, stride) == (outputs, 1):
        return []
    return [conv(inputs, outputs, 1, rngs, stride=stride), batch_norm(outputs, rngs)]


class BasicBlock(nnx.Module):
    """Two 3 x 3 convolutions."""

    expansion = 1

    def __init__(self, inputs: int, width: int, stride: int, rngs: nnx.Rngs) -> None:
        self.conv1, self.bn1 = conv(inputs, width, 3, rngs, stride=stride), batch_norm(width, rngs)
        self.conv2, self.bn2 = conv(width, width, 3, rngs), batch_norm(width, rngs)
        self.downsample = stack(_shortcut(inputs, width, stride, rngs))

    def __call__(self, x: Array) -> Array:
        change = chain(self.conv1, self.bn1, nnx.relu, self.conv2, self.bn2)(x)
        return nnx.relu(change + chain(*self.downsample)(x))


class Bottleneck(nnx.Module):
    """A 3 x 3 convolution between two of 1 x 1."""

    expansion = 4

    def __init__(self, inputs: int, width: int, stride: int, rngs: nnx.Rngs) -> None:
        outputs = self.expansion * width
        self.conv1, self.bn1 = conv(inputs, width, 1, rngs), batch_norm(width, rngs)
        self.conv2, self.bn2 = conv(width, width, 3, rngs, stride=stride), batch_norm(width, rngs)
        self.conv3, self.bn3 = conv(width, outputs, 1, rngs), batch_norm(outputs, rngs)
        self.downsample = stack(_shortcut(inputs, outputs, stride, rngs))

    def __call__(self, x: Array) -> Array:
        narrow = chain(self.conv1, self.bn1, nnx.relu, self.conv2, self.bn2, nnx.relu)(x)
        return nnx.relu(self.bn3(self.conv3(narrow)) + chain(*self.downsample)(x))


class ResNet(Network):
    """A residual network. The few-shot stem keeps the resolution; ImageNet's quarters it."""

    def __init__(
        self,
        block: type[BasicBlock | Bottleneck],
        depths: Sequence[int],
        rngs: nnx.Rngs,
        *,
        imagenet_stem: bool = False,
    ) -> None:
        size, stride = (7, 2) if imagenet_stem else (3, 1)
        self.imagenet_stem = imagenet_stem
        self.conv1, self.bn1 = conv(3, 64, size, rngs, stride=stride), batch_norm(64, rngs)
        inputs, layers = 64, []
        for level, depth in enumerate(depths):
            width = 64 * 2**level
            first = block(inputs, width, 2 if level else 1, rngs)
            inputs = block.expansion * width
            layers.append(stack([first, *(block(inputs, width, 1, rngs) for _ in range(1, depth))]))
        self.layer1, self.layer2, self.layer3, self.layer4 = layers

    def _stem(self, images: Array) -> Array:
        x = nnx.relu(self.bn1(self.conv1(images)))
        return nnx.max_pool(x, (3, 3), (2, 2), ((1, 1), (1, 1))) if self.imagenet_stem else x

    def groups(self) -> Sequence[Layer]:
        return (
            chain(self._stem, *self.layer1),
            chain(*self.layer2),
            chain(*self.layer3),
            chain(*self.layer4, global_average),
        )


IMAGENET_RESNETS = {
    f"resnet{layers}": functools.partial(ResNet, block, depths, imagenet_stem=True)
    for layers, block, depths in (
        (18, BasicBlock, (2, 2, 2, 2)),
        (34, BasicBlock, (3, 4, 6, 3)),
        (50, Bottleneck, (3, 4, 6, 3)),
        (101, Bottleneck, (3, 4, 23, 3)),
        (152, Bottleneck, (3, 8, 36, 3)),
    )
}
