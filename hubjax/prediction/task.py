"""Runs methods on one task that the user brings."""

import warnings
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from hubjax.core.context import Context, Task
from hubjax.core.methods import Classifier, Embedding, Method
from hubjax.core.parameters import parameters_of
from hubjax.core.selection import (
    group_parameters,
    method_notes,
    named_in,
    obstacle_for,
    select_one,
)
from hubjax.errors import InputError
from hubjax.evaluation.priors import class_weights
from hubjax.evaluation.settings import Settings
from hubjax.evaluation.stages import EpisodeInput, checked_classification, embed_episode
from hubjax.features import BaseSet, Contents, FeatureSet, FeatureSource, load_base
from hubjax.runtime.devices import memory_limit

DEFAULT_EMBEDDING, DEFAULT_CLASSIFIER = "cl2", "anchored"


@jax.jit
def _run(
    embedding: Embedding,
    classifier: Classifier | None,
    context: Context,
    seed: Array,
    episode: EpisodeInput,
    x: Array,
) -> Any:
    """The embedded points, or with a classifier the probabilities and the winning classes."""
    with jax.default_matmul_precision("highest"):
        rows = jax.numpy.arange(len(x))
        points = embed_episode((embedding, context, seed, x), (episode, rows)).points
        if classifier is None:
            return points
        context = embedding.context_after(context)
        result = checked_classification((classifier, context, seed), (episode, points))
        return result.probabilities, result.labels


class Learner:
    """Supports, with the methods that are to place or label queries beside them."""

    def __init__(
        self,
        support: FeatureSet,
        base: BaseSet,
        *,
        embedding: str | Embedding,
        classifier: str | Classifier | None = None,
        parameters: Mapping[str, Any] | None = None,
        class_prior: str | Mapping[Any, float] | None = None,
        seed: int = 0,
    ) -> None:
        grouped = group_parameters({} if parameters is None else parameters)
        self.support, self.base = support, base
        self.embedding = select_one(Embedding, embedding, grouped)
        self.classifier = (
            None if classifier is None else select_one(Classifier, classifier, grouped)
        )
        if self.classifier is not None and len(support.classes) < 2:
            raise InputError(f"{support.source} has only one class. Give supports of two or more.")
        self._seed = np.uint32(parameters_of(Settings)["seed"].check(seed, "seed"))
        self._prior = None if class_prior is None else class_weights(class_prior, support)
        wanted = {name for method in self._methods for name in method.base_statistics()}
        self._context = Context(ways=len(support.classes), base=base.statistics(wanted))

        self._idle = []
        named = named_in(embedding, Embedding) | named_in(classifier or (), Classifier)
        if unused := sorted(grouped.keys() - named):
            self._idle.append(f"The settings of {', '.join(unused)} have no effect here.")
        if self._prior is not None and not (self.classifier and self.classifier.takes_prior):
            self._idle.append("class_prior has no effect on this classifier.")

    @property
    def _methods(self) -> list[Method]:
        return [self.embedding, *([self.classifier] if self.classifier else [])]

    def _task(self, queries: np.ndarray) -> Task:
        supports, dimensions = self.support.features.shape
        return self.base.task(
            ways=self._context.ways,
            supports=supports,
            queries=len(queries),
            dimensions=dimensions,
            signed=bool(min(self.support.features.min(), queries.min()) < 0),
        )

    def notes(self, queries: np.ndarray) -> list[str]:
        """What the user should know about the task with these queries."""
        notes = [*method_notes(self._methods, self._task(queries)), *self._idle]
        if self.classifier and self.classifier.assumes_balance and self._prior is None:
            notes.append(
                f"{self.classifier.name}: assumes equally many queries of each class. If that is "
                "not so, give a class_prior or use another classifier."
            )
        return notes

    def _compute(self, classifier: Classifier | None, queries: np.ndarray) -> Any:
        for method in self._methods:
            if reason := obstacle_for(method, self._task(queries), memory_limit()):
                raise InputError(f"{method.name} cannot run: {reason}")
        prior = None if self._prior is None else self._prior.astype(np.float32)
        episode: Any = (np.int32(0), self.support.class_index.astype(np.int32), prior)
        x = np.vstack([self.support.features, queries])
        found = _run(
            self.embedding, classifier, self._context, self._seed, EpisodeInput(*episode), x
        )
        found = jax.tree.map(np.array, found)
        if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(found)):
            names = "/".join(method.name for method in self._methods)
            raise InputError(f"{names} gave NaN or infinite values. Use less extreme settings.")
        return found

    def embed(self, queries: np.ndarray) -> np.ndarray:
        """(n_S + n_Q, d) points, for checked (n_Q, D) queries."""
        return self._compute(None, queries)

    def classify(self, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(n_Q, K) probabilities and (n_Q,) positions in `support.classes`."""
        # In an order of their own, so that not even rounding or ties depend on the user's.
        queries = np.ascontiguousarray(queries)
        order = queries.view(f"V{queries.itemsize * queries.shape[1]}")[:, 0].argsort(kind="stable")
        found = self._compute(self.classifier, queries[order])
        probabilities, winners = (values[order.argsort()] for values in found)
        probabilities = probabilities.astype(np.float64)
        return probabilities / probabilities.sum(1, keepdims=True), winners


def embed(
    support: ArrayLike,
    support_labels: ArrayLike,
    query: ArrayLike,
    *,
    embedding: str | Embedding = "nohub_s",
    base_features: FeatureSource | ArrayLike | None = None,
    seed: int = 0,
) -> np.ndarray:
    """Embeds the points of one task.

    Args:
        support: (n_S, D) labelled features; classes may differ in size.
        support_labels: (n_S,) whole numbers or text.
        query: (n_Q, D) unlabelled features.
        embedding: A name, or a method such as `Embedding.named("nohub", alpha=0.3)`.
        base_features: Features of other classes from the same backbone, as an (N, D) array or
            as anything that `load_features` takes. With none, the task's own statistics serve.
        seed: Seeds a random start.

    Returns:
        (n_S + n_Q, d) points: the supports, then the queries.
    """
    labelled = FeatureSet(support, support_labels, source="the support set")
    queries = labelled.align(Contents(features=query, source="the query set"))
    learner = Learner(labelled, load_base(base_features, labelled), embedding=embedding, seed=seed)
    for note in learner.notes(queries):
        warnings.warn(note, stacklevel=2)
    return learner.embed(queries)
