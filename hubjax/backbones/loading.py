"""Loads a backbone by name, with its weights."""

import dataclasses
import functools
import hashlib
import os
from pathlib import Path
from typing import Any, Literal

import jax
import numpy as np
from flax import nnx

from hubjax.backbones import weight_files
from hubjax.backbones.catalogue import ARCHITECTURES, abstract_network, architecture_named
from hubjax.backbones.checkpoints import STEPS, has_checkpoint, load_checkpoint
from hubjax.backbones.layers import Network, seed_dropout
from hubjax.backbones.tensors import (
    Tensors,
    assign,
    check_tensors,
    likeliest_backbone,
    tensors_of,
    warn_of_unused_batch_norm,
)
from hubjax.errors import InputError
from hubjax.files.paths import user_path
from hubjax.images.preprocessing import DEVIATION, MEAN, Preprocessing

RANDOM = "random"


@dataclasses.dataclass(frozen=True)
class Backbone:
    """A network with its weights.

    Attributes:
        name: Its architecture.
        network: Maps (B, H, W, 3) standardised images to (B, D) features; in evaluation mode.
        preprocessing: Maps a Pillow image to (crop, crop, 3) bytes.
        weights: Where they came from.
        heads: What `hubjax train` had on top of its last weights.
        files: The files and folders whose change would change the weights.
    """

    name: str
    network: Network
    preprocessing: Preprocessing
    weights: str
    heads: Tensors = dataclasses.field(default_factory=dict, repr=False)
    files: tuple[Path, ...] = ()

    @functools.cached_property
    def provenance(self) -> dict[str, Any]:
        """The backbone, weights and preprocessing. The fingerprint is of the values, not a file."""
        digest = hashlib.sha256()
        for _, values in sorted(tensors_of(self.network).items()):
            digest.update(np.ascontiguousarray(values).data)
        return {
            "backbone": self.name,
            "weights": self.weights,
            "weights_fingerprint": f"sha256:{digest.hexdigest()}",
            "preprocessing": {
                **self.preprocessing.settings(),
                "mean": list(MEAN),
                "deviation": list(DEVIATION),
            },
        }


def _build(name: str, tensors: Tensors, source: object) -> Network:
    check_tensors(name, tensors, source)
    network = abstract_network(name)
    assign(network, tensors)
    seed_dropout(network, jax.random.key(0))
    network.eval()
    return network


def untrained(name: str, seed: int = 0) -> Backbone:
    """Builds a network with the random weights that training starts from."""
    architecture = architecture_named(name)
    network = architecture.build(nnx.Rngs(seed))
    network.eval()
    return Backbone(name, network, architecture.preprocessing, RANDOM)


def load_backbone(
    name: str | None = None,
    weights: str | os.PathLike[str] | None = None,
    *,
    checkpoint: Literal["best", "last"] = "best",
) -> Backbone:
    """Loads a network. PyTorch is not needed, and no code in a file runs.

    Args:
        name: The architecture. If None, the weights tell.
        weights: A checkpoint, a folder that holds one, a folder of `hubjax train`, or "random".
            If None, those on Hugging Face under the architecture's name.
        checkpoint: Which weights of a `hubjax train` folder.

    Raises:
        InputError: The weights cannot be had, or do not fit.
    """
    if name and not weights and name not in ARCHITECTURES and user_path(name).exists():
        name, weights = None, name
    if not name and weights in (None, "", RANDOM):
        raise InputError(f"Give --backbone, one of: {', '.join(ARCHITECTURES)}.")
    if name and not architecture_named(name).on_hub and not weights:
        raise InputError(
            f"{name} needs --weights: a checkpoint, a folder of `hubjax train`, or `{RANDOM}` for "
            "an untrained network. With none of your own, use --backbone=facebook/dinov2-small."
        )
    if name and weights == RANDOM:
        return untrained(name)
    path = user_path(weights) if weights else weight_files.download(str(name))
    if has_checkpoint(path):
        saved = load_checkpoint(path)
        name, source = (
            name or str(saved.record["backbone"]),
            f"{path} ({saved.describe(checkpoint)})",
        )
        network = _build(name, saved.arrays[checkpoint], path)
        preprocessing = Preprocessing(**saved.record["preprocessing"])
        heads = saved.arrays["heads"] if checkpoint == "last" else {}
        return Backbone(name, network, preprocessing, source, heads, (path / STEPS,))
    path = weight_files.find_weight_file(path)
    tensors = weight_files.read_tensors(path, name)
    if not (name := name or likeliest_backbone(tensors)):
        raise InputError(f"{path} looks like none of {', '.join(ARCHITECTURES)}.")
    source = str(path) if weights else f"https://huggingface.co/{name}"
    network = _build(name, tensors, path)
    warn_of_unused_batch_norm(name, tensors, path)
    return Backbone(name, network, ARCHITECTURES[name].preprocessing, source, files=(path,))
