"""The architectures that have a name."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from flax import nnx

from hubjax.backbones.conv4 import Conv4
from hubjax.backbones.densenet import DenseNet121
from hubjax.backbones.dinov2 import DinoV2Small
from hubjax.backbones.layers import Network
from hubjax.backbones.mobilenet import MobileNet
from hubjax.backbones.resnet import BasicBlock, Bottleneck, ResNet
from hubjax.backbones.wide_resnet import S2M2WideResNet, SimpleShotWideResNet
from hubjax.errors import unknown_name
from hubjax.images.preprocessing import Preprocessing


class Architecture(NamedTuple):
    """How to build a network and feed it. One that is `on_hub` has its repository's name."""

    build: Callable[[nnx.Rngs], Network]
    preprocessing: Preprocessing = Preprocessing()
    on_hub: bool = False


ARCHITECTURES = {
    "conv4": Architecture(Conv4),
    "resnet18": Architecture(functools.partial(ResNet, BasicBlock, (2, 2, 2, 2))),
    "resnet50": Architecture(functools.partial(ResNet, Bottleneck, (3, 4, 6, 3))),
    "wrn28_10": Architecture(SimpleShotWideResNet),
    "wrn28_10_s2m2": Architecture(
        S2M2WideResNet, Preprocessing(resize=92, crop=80, keep_aspect=False)
    ),
    "mobilenet": Architecture(MobileNet),
    "densenet121": Architecture(DenseNet121),
    "timm/resnet18.a1_in1k": Architecture(
        functools.partial(ResNet, BasicBlock, (2, 2, 2, 2), imagenet_stem=True),
        Preprocessing(resize=235, crop=224, interpolation="bicubic"),
        on_hub=True,
    ),
    "facebook/dinov2-small": Architecture(
        DinoV2Small,
        Preprocessing(resize=256, crop=224, interpolation="bicubic", odd_margin="down"),
        on_hub=True,
    ),
}


def architecture_named(name: str) -> Architecture:
    """The entry of `ARCHITECTURES`, or an error that lists them."""
    if name not in ARCHITECTURES:
        raise unknown_name("backbone", name, ARCHITECTURES)
    return ARCHITECTURES[name]


@functools.cache  # Tracing a deep network takes seconds.
def _traced(build: Callable[[nnx.Rngs], Network]) -> tuple[nnx.GraphDef[Network], Any]:
    return nnx.split(nnx.eval_shape(lambda: build(nnx.Rngs(0))))


def abstract_network(name: str) -> Network:
    """Builds a network with shapes in place of weights, which costs no memory."""
    return nnx.merge(*_traced(architecture_named(name).build), copy=True)
