"""The pairs of methods that become a run's rows, and their ids."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from hubjax.core.methods import Classifier, Embedding, Method
from hubjax.errors import InputError


def make_id(name: str, values: Mapping[str, Any]) -> str:
    """A name, then `KEY=value` for each of the values."""
    return " ".join([name, *(f"{key}={value}" for key, value in values.items())])


@dataclasses.dataclass(frozen=True, kw_only=True)
class Pair:
    """An embedding with a classifier.

    Attributes:
        id: `EMBEDDING/CLASSIFIER`, then the swept values.
        embedding_id: Equal for the pairs that share their embedded points.
        group: The `embedding_id` before tuning, under which the pair is ranked.
        swept: The values that tell it from other pairs of the same names.
        tuned: The values that were chosen for it on validation episodes.
    """

    embedding: Embedding
    classifier: Classifier
    id: str
    embedding_id: str
    group: str
    swept: dict[str, Any]
    tuned: dict[str, Any] = dataclasses.field(default_factory=dict)


def _distinguishing(method: Method, among: Sequence[Method]) -> dict[str, Any]:
    """The `METHOD.FIELD` values in which methods of the same name differ."""
    namesakes = [other for other in among if other.name == method.name]
    if any(type(other) is not type(method) for other in namesakes):
        raise InputError(f"Two different methods are called {method.name}; rename one.")
    return {
        f"{method.name}.{field}": value
        for field, value in method.settings().items()
        if any(getattr(other, field) != value for other in namesakes)
    }


def make_pairs(
    embeddings: Sequence[Embedding], classifiers: Sequence[Classifier], shape: Mapping[str, int]
) -> list[Pair]:
    """Every embedding with every classifier. `shape` has the ways and shots, if they are swept."""
    pairs, methods = [], [*embeddings, *classifiers]
    for embedding in embeddings:
        own = _distinguishing(embedding, methods)
        embedding_id = make_id(embedding.name, {**own, **shape})
        for classifier in classifiers:
            swept = {**own, **_distinguishing(classifier, methods), **shape}
            pair = Pair(
                embedding=embedding,
                classifier=classifier,
                id=make_id(f"{embedding.name}/{classifier.name}", swept),
                embedding_id=embedding_id,
                group=embedding_id,
                swept=swept,
            )
            pairs.append(pair)
    return pairs
