"""The field's two WRN-28-10s (Zagoruyko and Komodakis, 2016), whose weights do not interchange."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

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
    stack,
)

_STEM, _WIDTHS, _DEPTH = 16, (160, 320, 640), 4


def _levels(
    block: Callable[[int, int, int, nnx.Rngs], nnx.Module], rngs: nnx.Rngs
) -> Iterator[Any]:
    for inputs, width, stride in zip((_STEM, *_WIDTHS), _WIDTHS, (1, 2, 2), strict=False):
        others = (block(width, width, 1, rngs) for _ in range(1, _DEPTH))
        yield stack([block(inputs, width, stride, rngs), *others])


class _SimpleShotBlock(nnx.Module):
    def __init__(self, inputs: int, width: int, stride: int, rngs: nnx.Rngs) -> None:
        self.bn1, self.conv1 = batch_norm(inputs, rngs), conv(inputs, width, 3, rngs, bias=True)
        self.bn2 = batch_norm(width, rngs)
        self.conv2 = conv(width, width, 3, rngs, stride=stride, bias=True)
        self.shortcut = stack(
            [] if inputs == width else [conv(inputs, width, 1, rngs, stride=stride, bias=True)]
        )

    def __call__(self, x: Array) -> Array:
        change = chain(self.bn1, nnx.relu, self.conv1, self.bn2, nnx.relu, self.conv2)(x)
        return change + chain(*self.shortcut)(x)


class SimpleShotWideResNet(Network):
    """The WRN of SimpleShot, LaplacianShot and TIM: with biases, and strided in `conv2`."""

    def __init__(self, rngs: nnx.Rngs) -> None:
        self.conv1 = conv(3, _STEM, 3, rngs, bias=True)
        self.layer1, self.layer2, self.layer3 = _levels(_SimpleShotBlock, rngs)
        self.bn1 = batch_norm(_WIDTHS[-1], rngs, momentum=0.1)

    def groups(self) -> Sequence[Layer]:
        return (
            chain(self.conv1, *self.layer1),
            chain(*self.layer2),
            chain(*self.layer3),
            chain(self.bn1, nnx.relu, global_average),
        )


class _S2M2Block(nnx.Module):
    def __init__(self, inputs: int, width: int, stride: int, rngs: nnx.Rngs) -> None:
        self.bn1, self.conv1 = batch_norm(inputs, rngs), conv(inputs, width, 3, rngs, stride=stride)
        self.bn2, self.conv2 = batch_norm(width, rngs), conv(width, width, 3, rngs)
        self.dropout = nnx.Dropout(0.5, rngs=rngs)
        self.convShortcut = None if inputs == width else conv(inputs, width, 1, rngs, stride=stride)

    def __call__(self, x: Array) -> Array:
        active = nnx.relu(self.bn1(x))
        change = chain(self.conv1, self.bn2, nnx.relu, self.dropout, self.conv2)(active)
        return change + (x if self.convShortcut is None else self.convShortcut(active))


class S2M2WideResNet(Network):
    """The WRN of S2M2, PT-MAP and the noHub tables: with dropout, and strided in `conv1`."""

    def __init__(self, rngs: nnx.Rngs) -> None:
        self.conv1 = conv(3, _STEM, 3, rngs)
        levels: list[Any] = [Named(layer=blocks) for blocks in _levels(_S2M2Block, rngs)]
        self.block1, self.block2, self.block3 = levels
        self.bn1 = batch_norm(_WIDTHS[-1], rngs)

    def groups(self) -> Sequence[Layer]:
        return (
            chain(self.conv1, *self.block1.layer),
            chain(*self.block2.layer),
            chain(*self.block3.layer),
            chain(self.bn1, nnx.relu, global_average),
        )
