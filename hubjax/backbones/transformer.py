"""The block that all our transformers share (Vaswani et al., 2017), with the norms first."""

import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax.numpy as jnp
from flax import nnx
from jax import Array

from hubjax.backbones.layers import Layer, Named, stack

ACTIVATIONS: dict[str, Layer] = {
    "gelu": functools.partial(nnx.gelu, approximate=False),
    "gelu_new": nnx.gelu,
    "gelu_pytorch_tanh": nnx.gelu,
    "quick_gelu": lambda x: x * nnx.sigmoid(1.702 * x),
    "relu": nnx.relu,
    "swiglu": lambda x: nnx.silu(x[..., : x.shape[-1] // 2]) * x[..., x.shape[-1] // 2 :],
}


class Layout(NamedTuple):
    """Which layers a family has, by their roles, and the names of those in its checkpoints."""

    names: tuple[tuple[str, str], ...]

    @classmethod
    def of(cls, *others: "Layout", **names: str) -> "Layout":
        """Those of other layouts, and then these."""
        return cls(tuple(({k: v for other in others for k, v in other.names} | names).items()))


class Sizes(NamedTuple):
    """A stack of blocks. `hidden` is the width inside a block's perceptron."""

    width: int
    depth: int
    heads: int
    hidden: int
    epsilon: float
    activation: str
    attention_bias: bool = True

    def norm(self, rngs: nnx.Rngs) -> nnx.LayerNorm:
        """A layer norm of this width."""
        return nnx.LayerNorm(self.width, epsilon=self.epsilon, use_fast_variance=False, rngs=rngs)


class Laid(nnx.Module):
    """Holds layers under a checkpoint's names, and finds them by their roles."""

    def lay(self, layout: Layout, layers: Mapping[str, Any]) -> None:
        """Keeps those of the layers that the layout has."""
        self.layout = layout
        for role, name in layout.names:
            if role in layers:
                owner: Any = self
                *above, last = name.split(".")
                for part in above:
                    if not hasattr(owner, part):
                        setattr(owner, part, Named())
                    owner = getattr(owner, part)
                setattr(owner, last, layers[role])

    def part(self, role: str) -> Any:
        """The layer with that role; None if the family has none."""
        name = dict(self.layout.names).get(role)
        return name and functools.reduce(getattr, name.split("."), self)


def attend(query: Array, key: Array, value: Array, heads: int, *, causal: bool = False) -> Array:
    """Attention from (B, m, W) queries to (B, n, W) keys and values."""
    split = (x.reshape(*x.shape[:2], heads, -1).swapaxes(1, 2) for x in (query, key, value))
    queries, keys, values = split
    scores = queries * queries.shape[-1] ** -0.5 @ keys.swapaxes(2, 3)
    if causal:
        scores = jnp.where(jnp.tri(scores.shape[-1], dtype=bool), scores, -jnp.inf)
    return (nnx.softmax(scores) @ values).swapaxes(1, 2).reshape(query.shape)


class Perceptron(Laid):
    """Two dense layers after a norm."""

    def __init__(self, sizes: Sizes, layout: Layout, rngs: nnx.Rngs, **more: Any) -> None:
        self.sizes, gates = sizes, 2 if sizes.activation == "swiglu" else 1
        widen = nnx.Linear(sizes.width, gates * sizes.hidden, rngs=rngs)
        narrow = nnx.Linear(sizes.hidden, sizes.width, rngs=rngs)
        self.lay(layout, {"widen": widen, "narrow": narrow, "norm2": sizes.norm(rngs), **more})

    def _scaled(self, role: str, change: Array) -> Array:
        return change if (scale := self.part(role)) is None else scale[...] * change

    def refine(self, x: Array) -> Array:
        """Adds the perceptron's output to (..., W) tokens."""
        hidden = ACTIVATIONS[self.sizes.activation](self.part("widen")(self.part("norm2")(x)))
        return x + self._scaled("scale2", self.part("narrow")(hidden))


class Block(Perceptron):
    """Self-attention, then the perceptron."""

    def __init__(self, sizes: Sizes, layout: Layout, rngs: nnx.Rngs) -> None:
        dense = functools.partial(nnx.Linear, sizes.width, sizes.width, rngs=rngs)
        layers: Any = {r: dense(use_bias=sizes.attention_bias) for r in ("query", "key", "value")}
        layers |= {role: nnx.Param(jnp.ones(sizes.width)) for role in ("scale1", "scale2")}
        super().__init__(sizes, layout, rngs, output=dense(), norm1=sizes.norm(rngs), **layers)

    def __call__(self, x: Array, *, causal: bool = False, kept: int | None = None) -> Array:
        """Maps (B, n, W) tokens; given `kept`, only so many of the first are computed."""
        normed = self.part("norm1")(x)
        key, value = self.part("key")(normed), self.part("value")(normed)
        query = self.part("query")(normed[:, :kept])
        mixed = attend(query, key, value, self.sizes.heads, causal=causal)
        return self.refine(x[:, :kept] + self._scaled("scale1", self.part("output")(mixed)))


def blocks(sizes: Sizes, layout: Layout, rngs: nnx.Rngs) -> Any:
    """A whole stack."""
    return stack(Block(sizes, layout, rngs) for _ in range(sizes.depth))
