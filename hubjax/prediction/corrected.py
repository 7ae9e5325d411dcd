"""A task once the user's corrections have become supports."""

import dataclasses
from typing import NamedTuple

import numpy as np

from hubjax.features import Contents, FeatureSet, features_of, row_names_of
from hubjax.features.formats.label_cells import WHOLE_NUMBER
from hubjax.prediction.corrections import Corrections

Label = str | int


class CorrectedTask(NamedTuple):
    """Supports and queries.

    Attributes:
        support: The given supports, then the corrected queries; None if there are neither.
        queries: (n_Q, D) all the queries, the corrected ones too.
        names: Theirs.
        given: The corrected queries' labels as text, by row.
        query_of: For each support that was a query, its row among those.
        relabelled: The corrected supports' labels as text, by name.
    """

    support: FeatureSet | None
    queries: np.ndarray
    names: list[str | int]
    given: dict[int, str]
    query_of: dict[int, int]
    relabelled: dict[str, str]


class _Example(NamedTuple):
    name: str
    features: np.ndarray
    label: str
    query: int | None = None


def _examples(support: FeatureSet, relabelled: dict[str, str]) -> list[_Example]:
    classes, names = support.plain_classes, map(str, row_names_of(support.contents))
    rows = zip(names, support.features, support.class_index, strict=True)
    return [_Example(name, row, relabelled.get(name, str(classes[c]))) for name, row, c in rows]


def _as_set(
    examples: list[_Example], like: Contents, class_features: Contents | None, *, numbered: bool
) -> FeatureSet:
    labels = [example.label for example in examples]
    kind = int if numbered and all(map(WHOLE_NUMBER.fullmatch, labels)) else str
    found = dataclasses.replace(
        like,
        features=np.array([e.features for e in examples]).reshape(-1, np.shape(like.features)[-1]),
        labels=np.array(labels, str).astype(kind),
        row_names=np.array([example.name for example in examples], str),
    )
    if class_features is not None:
        texts = np.array([str(c) if isinstance(c, str) else int(c) for c in class_features.labels])
        class_features = dataclasses.replace(class_features, labels=texts.astype(kind))
    return FeatureSet.from_contents(found, class_features)


def apply_corrections(
    support: FeatureSet | None,
    query: Contents | None,
    corrections: Corrections,
    unknown: Label | None = None,
) -> CorrectedTask:
    """Adds the corrected queries to the supports. A row labelled `unknown` is no support."""
    queries, names = np.empty((0, 0), np.float32), list[str | int]()
    if query:
        queries = support.align(query) if support else features_of(query)
        names = row_names_of(dataclasses.replace(query, features=queries))
    labels = (corrections.queries.get(str(name)) for name in names)
    given = {row: label for row, label in enumerate(labels) if label}
    if not given and not corrections.supports:
        return CorrectedTask(support, queries, names, {}, {}, {})
    added = [_Example(str(names[row]), queries[row], label, row) for row, label in given.items()]
    # A model that was saved after these corrections already has their rows.
    again = {(example.name, example.features.tobytes()) for example in added}
    earlier = _examples(support, corrections.supports) if support else []
    examples = [e for e in earlier if (e.name, e.features.tobytes()) not in again] + added
    examples = [e for e in examples if unknown is None or e.label != str(unknown)]
    like = support.contents if support else query
    assert like, "Corrections name supports or queries."
    numbered = support is None or support.labels.dtype.kind != "U"
    class_features = support.labelled_class_features if support else None
    joined = (
        _as_set(examples, like, class_features, numbered=numbered)
        if examples or class_features is not None
        else None
    )
    query_of = {row: e.query for row, e in enumerate(examples) if e.query is not None}
    return CorrectedTask(joined, queries, names, given, query_of, corrections.supports)
