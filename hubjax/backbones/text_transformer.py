"""The text towers of CLIP (Radford et al., 2021) and SigLIP (Zhai et al., 2023)."""

import dataclasses

import jax.numpy as jnp
from flax import nnx
from jax import Array

from hubjax.backbones.transformer import CheckpointModule, Layout, Sizes, blocks


@dataclasses.dataclass(frozen=True)
class Text:
    """Describes a text tower, and builds it when called.

    Attributes:
        sizes: The sizes of its blocks.
        block: The checkpoint's names for the layers within a block.
        layout: The checkpoint's names for all other layers.
        vocabulary: How many tokens it knows.
        length: The most tokens in a text.
        outputs: The width of its features.
        causal: True for CLIP, whose tokens see only earlier ones. SigLIP's see the padding too.
    """

    sizes: Sizes
    block: Layout
    layout: Layout
    vocabulary: int
    length: int
    outputs: int
    causal: bool

    def __call__(self, rngs: nnx.Rngs) -> "TextTransformer":
        return TextTransformer(self, rngs)


class TextTransformer(CheckpointModule):
    """Blocks over a text's tokens. The feature is that of the last token."""

    def __init__(self, text: Text, rngs: nnx.Rngs) -> None:
        self.text, sizes = text, text.sizes
        layers = {
            "tokens": nnx.Param(0.02 * rngs.normal((text.vocabulary, sizes.width))),
            "positions": nnx.Param(0.02 * rngs.normal((text.length, sizes.width))),
            "blocks": blocks(sizes, text.block, rngs),
            "norm_after": sizes.norm(rngs),
            "projection": nnx.Linear(
                sizes.width, text.outputs, use_bias=not text.causal, rngs=rngs
            ),
        }
        self.add_layers(text.layout, layers)

    def __call__(self, ids: Array, ends: Array) -> Array:
        """Maps (B, n) tokens to (B, D) features, which are read at the (B,) positions `ends`."""
        x = self.layer("tokens")[...][ids] + self.layer("positions")[: ids.shape[1]]
        for block in self.layer("blocks"):
            x = block(x, causal=self.text.causal)
        return self.layer("projection")(self.layer("norm_after")(x[jnp.arange(len(x)), ends]))
