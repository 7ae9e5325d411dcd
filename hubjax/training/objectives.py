"""The heads and losses of base training: Ziko et al.'s, and S2M2 (Mangla et al., WACV 2020)."""

import jax
import jax.numpy as jnp
import optax
from flax import nnx
from jax import Array

from hubjax.backbones.layers import Network
from hubjax.math.geometry import normalize
from hubjax.training.recipe import Recipe

_TURNS = 4
_MANY_CLASSES = 200


class CosineHead(nnx.Module):
    """Logits ρ g_k cos(v_k, x), with ρ = 2, or 10 for more than 200 classes."""

    def __init__(self, dimensions: int, classes: int, rngs: nnx.Rngs) -> None:
        directions = rngs.uniform((classes, dimensions), minval=-1) / dimensions**0.5
        self.weight_v = nnx.Param(directions)
        self.weight_g = nnx.Param(jnp.linalg.norm(directions, axis=1, keepdims=True))

    def __call__(self, features: Array) -> Array:
        weights = self.weight_g[...] * normalize(self.weight_v[...])
        return (10 if len(weights) > _MANY_CLASSES else 2) * normalize(features) @ weights.T


class Heads(nnx.Module):
    """The output layers, which predict the class and, for S2M2, the rotation."""

    def __init__(self, dimensions: int, classes: int, s2m2: bool, rngs: nnx.Rngs) -> None:
        head = CosineHead if s2m2 else nnx.Linear
        self.classes = head(dimensions, classes, rngs=rngs)
        self.angles = nnx.Linear(dimensions, _TURNS, rngs=rngs) if s2m2 else None


def smoothed_cross_entropy(logits: Array, labels: Array, smoothing: float = 0.0) -> Array:
    """Computes the mean cross-entropy, with a target of smoothing / (C - 1) on wrong classes."""
    classes = logits.shape[1]
    # optax spreads its share over all C classes.
    targets = optax.smooth_labels(
        jax.nn.one_hot(labels, classes), smoothing * classes / (classes - 1)
    )
    return optax.softmax_cross_entropy(logits, targets).mean()


def rotation_loss(network: Network, heads: Heads, images: Array, labels: Array) -> Array:
    """Computes ½ CE(class) + ½ CE(angle), over each image at 0°, 90°, 180° and 270°."""
    assert heads.angles is not None
    turned = jnp.stack([jnp.rot90(images, turns, (1, 2)) for turns in range(_TURNS)], 1)
    features = network(turned.reshape(-1, *images.shape[1:]))
    angles = jnp.tile(jnp.arange(_TURNS), len(images))
    of_classes = smoothed_cross_entropy(heads.classes(features), labels.repeat(_TURNS))
    return (of_classes + smoothed_cross_entropy(heads.angles(features), angles)) / 2


def mixed_loss(
    network: Network,
    heads: Heads,
    images: Array,
    labels: Array,
    *,
    share: Array,
    partners: Array,
    site: Array,
) -> Array:
    """Computes Manifold Mixup's loss λ CE(y) + (1 - λ) CE(y_π).

    The input h of the network's group number `site` is replaced by λh + (1 - λ)h_π, where λ is
    `share` and the permutation π is `partners`.
    """

    def mix(hidden: Array) -> Array:
        return share * hidden + (1 - share) * hidden[partners]

    x = images
    for index, group in enumerate(network.groups()):
        x = group(jax.lax.cond(site == index, mix, lambda hidden: hidden, x))
    logits = heads.classes(x)
    own, other = (smoothed_cross_entropy(logits, y) for y in (labels, labels[partners]))
    return share * own + (1 - share) * other


def batch_loss(
    recipe: Recipe, network: Network, heads: Heads, images: Array, labels: Array, key: Array
) -> Array:
    """Computes the recipe's loss on (B, H, W, 3) standardised images in random order."""
    if recipe.objective == "cross_entropy":
        logits = heads.classes(network(images))
        return smoothed_cross_entropy(logits, labels, recipe.label_smoothing)
    if recipe.objective == "rotation":
        return rotation_loss(network, heads, images, labels)
    keys, concentration = jax.random.split(key, 3), recipe.mixup_concentration
    mixed = mixed_loss(
        network,
        heads,
        images,
        labels,
        share=jax.random.beta(keys[0], concentration, concentration),
        partners=jax.random.permutation(keys[1], len(images)),
        site=jax.random.randint(keys[2], (), 0, len(network.groups())),
    )
    return mixed + rotation_loss(network, heads, images[::_TURNS], labels[::_TURNS])
