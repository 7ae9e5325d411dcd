"""What a sampler is, and how its episodes are shown to methods."""

import abc
from typing import Any, NamedTuple

import numpy as np

from hubjax.episodes.draws import scrambled_order
from hubjax.features import FeatureSet


class Episodes(NamedTuple):
    """Row indices into a feature set: (E, n_S) supports and (E, n_Q) queries."""

    support: np.ndarray
    query: np.ndarray


class Sampler(abc.ABC):
    """A fixed, numbered list of episodes of one shape.

    Attributes:
        count: The number of episodes.
        ways: Classes in each.
        supports: Labelled points in each.
        queries: Unlabelled points in each.
        balanced: Whether all classes always have the same number of queries.
    """

    count: int
    ways: int
    supports: int
    queries: int
    balanced: bool

    @abc.abstractmethod
    def draw(self, episodes: range) -> Episodes:
        """The episodes with these consecutive numbers."""

    @abc.abstractmethod
    def protocol(self) -> dict[str, Any]:
        """Everything that, with the data, decides the episodes."""

    @abc.abstractmethod
    def describe(self) -> str:
        """The protocol in words."""


class Trials(NamedTuple):
    """Episodes with their classes renumbered from 0 and their queries shuffled.

    Attributes:
        rows: (E, n) supports, then queries.
        support_labels: (E, n_S) in [0, K).
        query_labels: (E, n_Q), for scoring only; -1 for a class that has no support.
        classes: (E, K) the position in the feature set's `classes` of each of the K.
        query_order: (E, n_Q) where each query stood in the episode.
    """

    rows: np.ndarray
    support_labels: np.ndarray
    query_labels: np.ndarray
    classes: np.ndarray
    query_order: np.ndarray


def prepare_trials(episodes: Episodes, data: FeatureSet) -> Trials:
    """Numbers classes by their first support, and hides any order among the queries."""
    support_classes = data.class_index[episodes.support]
    each = np.arange(len(support_classes))[:, None]
    _, first = np.unique(each * len(data.classes) + support_classes, return_index=True)
    classes = support_classes.ravel()[np.sort(first)].reshape(len(each), -1)
    numbering = np.full((len(each), len(data.classes)), -1, np.int32)
    numbering[each, classes] = np.arange(classes.shape[1])

    order = scrambled_order(episodes.query)
    query = episodes.query[each, order]
    return Trials(
        rows=np.hstack([episodes.support, query]).astype(np.int32),
        support_labels=numbering[each, support_classes],
        query_labels=numbering[each, data.class_index[query]],
        classes=classes,
        query_order=order,
    )
