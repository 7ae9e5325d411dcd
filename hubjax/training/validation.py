"""Scores a network on one-shot episodes of the validation classes."""

from typing import Any

import numpy as np

from hubjax.backbones.layers import Network
from hubjax.episodes.balanced import Balanced
from hubjax.errors import InputError
from hubjax.evaluation import evaluate
from hubjax.extraction.extractor import Extractor
from hubjax.features import FeatureSet
from hubjax.images.image_set import ImageSet
from hubjax.images.preprocessing import Preprocessing
from hubjax.training.recipe import Recipe


class Validation:
    """The same episodes every time, classified by the support of the highest cosine."""

    def __init__(self, images: ImageSet, recipe: Recipe, preprocessing: Preprocessing) -> None:
        self._images, self._preprocessing = images, preprocessing
        self._extractor: Extractor | None = None
        self._protocol: dict[str, Any] = {
            "ways": recipe.validation_ways,
            "shots": 1,
            "queries": recipe.validation_queries,
            "episodes": recipe.validation_episodes,
            "seed": recipe.seed,
        }
        try:
            Balanced(data=self._labelled(np.ones((len(images), 1))), **self._protocol)
        except InputError as error:
            raise InputError(
                f"{error} The flags are --validation_ways and --validation_queries."
            ) from None

    def _labelled(self, features: np.ndarray) -> FeatureSet:
        return FeatureSet(features, self._images.labels or (), source="the val split")

    def accuracy(self, network: Network) -> float:
        """Scores a network that is in evaluation mode, in per cent."""
        if self._extractor:
            self._extractor.use(network)
        else:
            self._extractor = Extractor(network, self._preprocessing)
        batches = self._extractor.batches(self._images)
        data = self._labelled(np.vstack([batch.features for batch in batches]))
        results = evaluate(data, embeddings="l2", classifiers="simpleshot", **self._protocol)
        return results.rows[0].accuracy
