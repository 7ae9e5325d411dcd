"""Conv-4 (Vinyals et al., 2016)."""

from collections.abc import Sequence

from flax import nnx
from jax import Array

from hubjax.backbones.layers import Layer, Network, batch_norm, chain, conv, max_pool, stack

_WIDTH = 64


def _pool(x: Array) -> Array:
    """Max-pools, then applies ReLU: they commute, and this order does a quarter of the work."""
    return nnx.relu(max_pool(x))


def _flatten_channels_first(x: Array) -> Array:
    return x.transpose(0, 3, 1, 2).reshape(len(x), -1)


class Conv4(Network):
    """Four convolutions, each halving the map. Its features are the whole last map."""

    def __init__(self, rngs: nnx.Rngs) -> None:
        self.conv1, self.conv2, self.conv3, self.conv4 = (
            stack([conv(inputs, _WIDTH, 3, rngs, bias=True), batch_norm(_WIDTH, rngs)])
            for inputs in (3, _WIDTH, _WIDTH, _WIDTH)
        )

    def groups(self) -> Sequence[Layer]:
        first = (chain(*block, _pool) for block in (self.conv1, self.conv2, self.conv3))
        return (*first, chain(*self.conv4, _pool, _flatten_channels_first))
