"""DINOv2's small vision transformer (Oquab et al., 2023). Its feature is the class token."""

import functools
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import Array

from hubjax.backbones.layers import Layer, Named, Network, chain, stack

_WIDTH, _HEADS, _DEPTH, _PATCH, _TRAINED_GRID = 384, 6, 12, 14, 37
_CUBIC = -0.75  # PyTorch's constant; `jax.image.resize` has -0.5.


def bicubic_matrix(old: int, new: int) -> np.ndarray:
    """The (new, old) map of PyTorch's bicubic interpolation, which is not antialiased."""
    centres = (np.arange(new)[:, None] + 0.5) * old / new - 0.5
    taps = np.floor(centres) + np.arange(-1, 3)
    t = np.abs(taps - centres)
    near, far = ((_CUBIC + 2) * t - _CUBIC - 3) * t * t + 1, _CUBIC * (((t - 5) * t + 8) * t - 4)
    sources = np.eye(old)[taps.clip(0, old - 1).astype(int)]
    return np.einsum("nt,nto->no", np.where(t <= 1, near, far), sources).astype(np.float32)


def _layer_norm(rngs: nnx.Rngs) -> nnx.LayerNorm:
    return nnx.LayerNorm(_WIDTH, epsilon=1e-6, use_fast_variance=False, rngs=rngs)


class _Embeddings(nnx.Module):
    def __init__(self, rngs: nnx.Rngs) -> None:
        patches = nnx.Conv(3, _WIDTH, (_PATCH, _PATCH), _PATCH, padding="VALID", rngs=rngs)
        self.patch_embeddings: Any = Named(projection=patches)
        self.cls_token = nnx.Param(jnp.zeros((1, 1, _WIDTH)))
        self.position_embeddings = nnx.Param(0.02 * rngs.normal((1, 1 + _TRAINED_GRID**2, _WIDTH)))

    def __call__(self, images: Array) -> Array:
        patches, table = self.patch_embeddings.projection(images), self.position_embeddings[0]
        down, across = (bicubic_matrix(_TRAINED_GRID, side) for side in patches.shape[1:3])
        grid = table[1:].reshape(_TRAINED_GRID, _TRAINED_GRID, _WIDTH)
        patches += jnp.einsum("yi,xj,ijc->yxc", down, across, grid)
        token = jnp.broadcast_to(self.cls_token[...] + table[0], (len(images), 1, _WIDTH))
        return jnp.concatenate([token, patches.reshape(len(images), -1, _WIDTH)], 1)


class _Block(nnx.Module):
    def __init__(self, rngs: nnx.Rngs) -> None:
        dense = functools.partial(nnx.Linear, rngs=rngs)
        projections = {name: dense(_WIDTH, _WIDTH) for name in ("query", "key", "value")}
        self.attention: Any = Named(
            attention=Named(**projections), output=Named(dense=dense(_WIDTH, _WIDTH))
        )
        self.mlp: Any = Named(fc1=dense(_WIDTH, 4 * _WIDTH), fc2=dense(4 * _WIDTH, _WIDTH))
        self.norm1, self.norm2 = _layer_norm(rngs), _layer_norm(rngs)
        self.layer_scale1: Any = Named(lambda1=nnx.Param(jnp.ones(_WIDTH)))
        self.layer_scale2: Any = Named(lambda1=nnx.Param(jnp.ones(_WIDTH)))

    def _attend(self, x: Array) -> Array:
        inner = self.attention.attention
        query, key, value = (
            project(x).reshape(*x.shape[:2], _HEADS, -1)
            for project in (inner.query, inner.key, inner.value)
        )
        mixed = nnx.dot_product_attention(query, key, value)
        return self.attention.output.dense(mixed.reshape(x.shape))

    def __call__(self, x: Array) -> Array:
        x += self.layer_scale1.lambda1[...] * self._attend(self.norm1(x))
        hidden = nnx.gelu(self.mlp.fc1(self.norm2(x)), approximate=False)
        return x + self.layer_scale2.lambda1[...] * self.mlp.fc2(hidden)


class DinoV2Small(Network):
    """Twelve blocks over patches of 14 pixels."""

    def __init__(self, rngs: nnx.Rngs) -> None:
        self.embeddings, self.layernorm = _Embeddings(rngs), _layer_norm(rngs)
        self.encoder: Any = Named(layer=stack(_Block(rngs) for _ in range(_DEPTH)))

    def groups(self) -> Sequence[Layer]:
        blocks = list(self.encoder.layer)
        return (
            chain(self.embeddings, *blocks[:3]),
            chain(*blocks[3:6]),
            chain(*blocks[6:9]),
            chain(*blocks[9:], lambda tokens: self.layernorm(tokens[:, 0])),
        )
