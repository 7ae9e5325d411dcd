"""The three steps that run on the device, each written for one episode.

A stage takes what all episodes share, and then what is the episode's own. The two halves of
`Pipeline.run` are separate stages, so that an embedding is computed once for all classifiers, and a
classifier is compiled once for all embeddings.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from hubjax.core.context import Context
from hubjax.core.methods import Classifier, Embedding
from hubjax.core.pipeline import Episode, classify_episode, embed_episode
from hubjax.core.records import Diagnostics
from hubjax.hubness import Hubness, measure_hubness


class Scores(NamedTuple):
    """How a classifier did on an episode of K classes. In a batch, each has a leading axis.

    Attributes:
        labels: (n_Q,) the predicted classes.
        is_finite: Whether all probabilities are.
        queries: (K,) the queries of each class; `hits` counts those that it labelled rightly.
        true_probability: The mean probability of the true class, in per cent.
        novelty: (n_Q,), in an open-set episode.
    """

    labels: Any
    diagnostics: Diagnostics
    is_finite: Any
    queries: Any
    hits: Any
    true_probability: Any
    novelty: Any


def embed_stage(
    shared: tuple[Embedding, Context, Array], episode: Episode
) -> tuple[Array, Array | None, Diagnostics]:
    """Gathers an episode's rows and class features on the device, and embeds them.

    The episode holds positions: in the table of all features, and in the context's class features.

    Returns:
        The embedded points, the embedded class features, and the embedding's diagnostics.
    """
    embedding, context, table = shared
    class_features = None
    if context.class_features is not None:
        class_features = context.class_features[episode.class_features]
    points = table.at[episode.points].get(mode="promise_in_bounds")
    episode = episode._replace(points=points, class_features=class_features)
    embedded, diagnostics = embed_episode(embedding, context, episode)
    return embedded.points, embedded.class_features, diagnostics


def measure_stage(_: tuple[()], points: Array) -> tuple[Hubness, Array]:
    """Measures the hubness of an episode's points, and whether they are all finite."""
    return measure_hubness(points), jnp.isfinite(points.sum())


def open_set_stage(shared: tuple[Classifier, Context], own: tuple[Episode, Array]) -> Scores:
    """Labels an episode's queries and scores their novelty, and only then looks at the truth."""
    (classifier, context), (episode, truth) = shared, own
    result, novelty = classify_episode(classifier, context, episode)
    members = truth == jnp.arange(context.ways)[:, None]
    return Scores(
        labels=result.labels,
        diagnostics=result.diagnostics,
        is_finite=jnp.isfinite(result.probabilities).all(),
        queries=members.sum(1),
        hits=jnp.sum(members & (result.labels == truth), axis=1),
        true_probability=100 * jnp.sum(members * result.probabilities.T) / members.sum(),
        novelty=novelty,
    )


def classify_stage(shared: tuple[Classifier, Context], own: tuple[Episode, Array]) -> Scores:
    """Does the same without the novelty, which the compiler then leaves out."""
    return open_set_stage(shared, own)._replace(novelty=None)
