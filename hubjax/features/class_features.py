"""Features that stand for whole classes, such as those of their names, and whose they are."""

import dataclasses
import os
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hubjax.errors import InputError
from hubjax.features.contents import Contents, Origin, ReadOptions
from hubjax.features.feature_set import FeatureSet, check_comparable, features_of
from hubjax.features.loading import FeatureSource, is_feature_source, read_contents
from hubjax.files.paths import user_path
from hubjax.tables.cells import WHOLE_NUMBER
from hubjax.tables.names import ClassMatcher

NAMES_ENDING = "_names.npz"


def _unit(rows: np.ndarray) -> np.ndarray:
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def one_per_class(found: Contents) -> Contents:
    """Averages the directions of each label's rows, as those of a name under several prompts."""
    rows = features_of(found)
    if not rows.any(1).all():
        raise InputError(f"{found.source} has a row of zeros. Give each class a direction.")
    labels = found.labels if found.is_labelled else found.row_names
    if labels is None:
        return dataclasses.replace(found, features=_unit(rows), labels=None)
    data = FeatureSet(rows, labels, source=found.source)
    means = np.add.reduceat(_unit(rows)[data.rows_by_class], data.class_starts)
    first_with: dict[bytes, int] = {}
    for position, mean in enumerate(means):
        twin = first_with.setdefault(mean.tobytes(), position)
        if twin != position:
            raise InputError(
                f"In {found.source}, {data.name_class(twin)} and {data.name_class(position)} have "
                "the same features. Reword one of them."
            )
    return dataclasses.replace(found, features=_unit(means), labels=data.classes, row_names=None)


def read_class_features(
    source: FeatureSource | Contents | ArrayLike, split: str = "test"
) -> Contents:
    """Reads a unit row for each label. A folder has them as SPLIT_names.npz."""
    given: Any = source
    if not is_feature_source(source):
        given = Contents(features=source, origin=Origin("the class features"))
    elif isinstance(given, str | os.PathLike) and user_path(given).is_dir():
        given = user_path(given) / f"{split}{NAMES_ENDING}"
    return one_per_class(read_contents(given, split, ReadOptions(), labelled=True))


def _positions(own: Sequence[str], named: Sequence[str]) -> list[int | None]:
    """Finds each class among the named ones, if need be without case and spaces."""
    unclaimed = {label: position for position, label in enumerate(named)}
    positions = [unclaimed.get(label) for label in own]
    for label in own:
        unclaimed.pop(label, None)
    matcher = ClassMatcher(unclaimed)
    for index, label in enumerate(own):
        similar = matcher.find(label) or matcher.find_similar(label)
        if positions[index] is None and similar is not None:
            positions[index] = unclaimed.pop(similar, None)
    return positions


def _match(
    data: FeatureSet, class_features: Contents
) -> tuple[list[str], list[str], list[int | None]]:
    """Returns the data's classes as text, the named ones, and where the first are among those."""
    own = [str(label) for label in data.plain_classes]
    if class_features.labels is None:
        if len(class_features.features) != len(own):
            raise InputError(
                f"{class_features.source} has {len(class_features.features)} rows and no labels, "
                f"and {data.source} has {len(own)} classes. Label the rows, or give one a class, "
                "in sorted order."
            )
        return own, own, list(range(len(own)))
    named = [str(label) for label in FeatureSet.from_contents(class_features).plain_classes]
    # Numbered classes may be named by their numbers, or by what the file says they stand for.
    titles = [data.class_title(index) for index in range(len(own))]
    best = min((own, titles), key=lambda labels: _positions(labels, named).count(None))
    positions = _positions(best, named)
    if set(positions) == {None}:
        raise InputError(
            f"{class_features.source} has none of the labels of {data.source}: it has "
            f"{named[0]!r} and the like, not {own[0]!r}. Use the same labels in both."
        )
    return best, named, positions


def check_names(found: Contents, class_features: Contents) -> None:
    """Does as `check_comparable`, but texts do not pass through the images' preprocessing."""
    if class_features.provenance:
        preprocessing = (found.provenance or {}).get("preprocessing")
        provenance = class_features.provenance | {"preprocessing": preprocessing}
        class_features = dataclasses.replace(class_features, provenance=provenance)
    check_comparable(found, class_features)


def with_class_features(data: FeatureSet, class_features: Contents) -> FeatureSet:
    """Gives the classes of some data their features. Those of other classes are left out."""
    check_names(data.contents, class_features)
    _, _, positions = _match(data, class_features)
    known = [index for index, position in enumerate(positions) if position is not None]
    rows = class_features.features[[positions[index] for index in known]]
    found = data.contents
    if unused := len(class_features.features) - len(known):
        found = found.with_notes(
            f"{unused} classes of {class_features.source} have no rows, so do not compete."
        )
    return FeatureSet.from_contents(found, Contents(features=rows, labels=data.classes[known]))


def _without_examples(class_features: Contents) -> FeatureSet:
    rows, labels = class_features.features, class_features.labels
    if labels is None:
        labels = np.arange(len(rows))
    no_rows = dataclasses.replace(class_features, features=rows[:0], labels=labels[:0])
    return FeatureSet.from_contents(
        no_rows.with_origin(column_roles=()), Contents(features=rows, labels=labels)
    )


def named_supports(support: FeatureSet | None, class_features: Contents) -> FeatureSet:
    """Joins supports, if there are any, and class features. A class needs only one of the two."""
    if support is None or not len(support.features):
        return _without_examples(class_features)
    check_names(support.contents, class_features)
    own, named, positions = _match(support, class_features)
    named = list(named)
    for label, position in zip(own, positions, strict=True):
        if position is not None:
            named[position] = label  # The supports' spelling is kept.
    numbered = support.labels.dtype.kind != "U" and all(map(WHOLE_NUMBER.fullmatch, own + named))
    dtype = int if numbered else str
    labels = np.array(own).astype(dtype)[support.class_index]
    return FeatureSet.from_contents(
        dataclasses.replace(support.contents, labels=labels, class_names=None),
        Contents(features=class_features.features, labels=np.array(named).astype(dtype)),
    )
