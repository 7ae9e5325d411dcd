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
from hubjax.features.formats.label_cells import WHOLE_NUMBER, bare_letters
from hubjax.features.loading import FeatureSource, is_feature_source, read_contents
from hubjax.files.paths import user_path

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
    _, first, kind = np.unique(means, axis=0, return_index=True, return_inverse=True)
    for twin in np.flatnonzero(first[kind.ravel()] != np.arange(len(means)))[:1]:
        pair = " and ".join(map(data.name_class, (first[kind.ravel()[twin]], twin)))
        raise InputError(f"In {found.source}, {pair} have the same features. Reword one of them.")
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
    """Where each class is among the named ones, if need be without case and spaces."""
    exact = {label: position for position, label in enumerate(named)}
    loose = {bare_letters(label): at for label, at in exact.items() if label not in own}
    return [exact[c] if c in exact else loose.pop(bare_letters(c), None) for c in own]


def _match(data: FeatureSet, names: Contents) -> tuple[list[str], list[str], list[int | None]]:
    """How the data's classes and the named ones are spelt, and where the first are in those."""
    own = list(map(str, data.plain_classes))
    if names.labels is None:
        if len(names.features) != len(own):
            raise InputError(
                f"{names.source} has {len(names.features)} rows and no labels, and {data.source} "
                f"has {len(own)} classes. Label the rows, or give one a class, in sorted order."
            )
        return own, own, list(range(len(own)))
    named = list(map(str, FeatureSet.from_contents(names).plain_classes))
    titles = list(map(data.class_title, range(len(own))))
    spelt = max((own, titles), key=lambda labels: -_positions(labels, named).count(None))
    if set(positions := _positions(spelt, named)) == {None}:
        raise InputError(
            f"{names.source} has none of the labels of {data.source}: it has {named[0]!r} and the "
            f"like, not {own[0]!r}. Use the same labels in both."
        )
    return spelt, named, positions


def check_names(found: Contents, names: Contents) -> None:
    """Does as `check_comparable`, but texts do not pass through the images' preprocessing."""
    sizes = {"preprocessing": (found.provenance or {}).get("preprocessing")}
    check_comparable(
        found, dataclasses.replace(names, provenance=names.provenance and names.provenance | sizes)
    )


def with_class_features(data: FeatureSet, names: Contents) -> FeatureSet:
    """Gives the classes of some data their features. Those of other classes are left out."""
    check_names(data.contents, names)
    positions = _match(data, names)[2]
    known = [c for c, position in enumerate(positions) if position is not None]
    rows, labels = names.features[[positions[c] for c in known]], data.classes[known]
    found = data.contents
    if unused := len(names.features) - len(known):
        found = found.with_notes(
            f"{unused} classes of {names.source} have no rows, so do not compete."
        )
    return FeatureSet.from_contents(found, Contents(features=rows, labels=labels))


def named_supports(support: FeatureSet | None, names: Contents) -> FeatureSet:
    """Joins supports, if there are any, and class features. A class needs only one of the two."""
    if support is None or not len(support.features):
        labels = np.arange(len(names.features)) if names.labels is None else names.labels
        found = dataclasses.replace(names, features=names.features[:0], labels=labels[:0])
        return FeatureSet.from_contents(
            found.with_origin(column_roles=()), dataclasses.replace(names, labels=labels)
        )
    check_names(support.contents, names)
    spelt, named, positions = _match(support, names)
    as_supports = {at: label for label, at in zip(spelt, positions, strict=True) if at is not None}
    named = [as_supports.get(position, label) for position, label in enumerate(named)]
    numbered = support.labels.dtype.kind != "U" and all(map(WHOLE_NUMBER.fullmatch, spelt + named))
    own, labels = (np.array(texts).astype(int if numbered else str) for texts in (spelt, named))
    found = dataclasses.replace(support.contents, labels=own[support.class_index], class_names=None)
    return FeatureSet.from_contents(found, dataclasses.replace(names, labels=labels))
