"""A folder of images, or class names, as features, for Python programs."""

import dataclasses
import os
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from hubjax.core.parameters import parameters_of
from hubjax.errors import unknown_name
from hubjax.extraction.cached import Encoder, ImageCache, thumbnails
from hubjax.extraction.choice import Naming, NetworkChoice
from hubjax.features import FeatureSet
from hubjax.features.class_names import read_class_names
from hubjax.files.paths import user_path
from hubjax.images.image_set import ImageSet, unlabelled_images
from hubjax.images.splits import labelled_images


@dataclasses.dataclass(frozen=True)
class ImageFeatures:
    """What `read_images` found.

    Attributes:
        features: (N, D).
        names: Each image's path within the folder.
        labels: (N,) their classes, if those were asked for.
        provenance: The backbone, its weights and its preprocessing.
    """

    features: np.ndarray
    names: list[str]
    labels: np.ndarray | None
    provenance: dict[str, Any] | None
    _images: ImageSet = dataclasses.field(repr=False)
    _cache: ImageCache = dataclasses.field(repr=False)

    def thumbnails(self) -> dict[str, bytes]:
        """Returns a small WebP picture of each image by name, for `Review.page`."""
        with self._cache.open() as store:
            return thumbnails(self._images, store)


def _choice(network: dict[str, Any]) -> NetworkChoice:
    """Checks the keywords that choose a network."""
    known = parameters_of(NetworkChoice)
    unknown = [name for name in network if name not in known]
    if unknown:
        raise unknown_name("option", unknown[0], known)
    return NetworkChoice(**network)


def encode_names(
    classes: str | Sequence[str],
    *,
    prompts: str | Sequence[str] | None = None,
    cache_dir: str | None = None,
    **network: Any,
) -> FeatureSet:
    """Computes the class features of names, with SigLIP unless `backbone` names another model.

    Args:
        classes: A list of names, names separated by commas, or a file of them.
        prompts: Texts in which `{}` stands for the name. Their features are averaged.
        cache_dir, **network: As for `read_images`, which must be given the same backbone.
    """
    naming = Naming(classes=read_class_names(classes), prompt=prompts)
    with ImageCache(cache_dir=cache_dir).open() as store:
        encoder = Encoder(_choice(network).with_default(needs_text=True), store)
        class_features = encoder.class_features(naming.class_names, naming.prompts)
    return FeatureSet.from_contents(class_features)


def read_images(
    folder: str | os.PathLike[str],
    *,
    labelled: bool = False,
    skip_corrupt: bool = False,
    cache_dir: str | None = None,
    **network: Any,
) -> ImageFeatures:
    """Computes the features of a folder's images, or takes them from the cache of `hubjax predict`.

    Args:
        folder: Images, at any depth.
        labelled: Whether its subfolders, or a table in it, give the images' classes.
        skip_corrupt: Leave out the images that cannot be read, with a warning.
        cache_dir: The cache's folder, if not ~/.cache/hubjax; "" for no cache.
        **network: `backbone`, `weights` and the other flags that choose a network.
    """
    path = user_path(folder)
    images = labelled_images(path) if labelled else unlabelled_images(path)
    cache = ImageCache(cache_dir=cache_dir)
    with cache.open() as store:
        encoder = Encoder(_choice(network).with_default(), store)
        found = encoder.features(images, skip_corrupt=skip_corrupt)
    for note in (*images.notes, *found.origin.notes):
        warnings.warn(note, stacklevel=2)
    read = ImageSet(images.root, found.row_names.tolist())
    return ImageFeatures(found.features, read.names, found.labels, found.provenance, read, cache)
