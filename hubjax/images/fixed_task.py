"""iNat's published task: `repr` has the supports, and `query` the queries."""

import collections
import dataclasses
import os
from pathlib import Path

from hubjax.images.image_set import ImageSet

PARTS = ("repr", "query")


def _keys(images: ImageSet) -> list[tuple[str, str]]:
    """Returns what an image is known by in every part, whichever folder holds it."""
    files = (name.rpartition("/")[2] for name in images.names)
    return list(zip(images.labels or (), files, strict=True))


def _advice(supports: ImageSet, queries: ImageSet) -> str:
    shots, others = collections.Counter(supports.labels), collections.Counter(queries.labels)
    if all(shots[label] == size // 5 for label, size in (shots + others).items()):
        return "`hubjax evaluate --protocol=whole` makes that task again"
    return "they are not a fifth of each class, so --protocol=whole makes another task"


def supports_first(supports: ImageSet, queries: ImageSet, test: ImageSet | None) -> ImageSet | None:
    """Orders the test split as the `whole` protocol needs. Returns None if `test` is another."""
    keys = _keys(supports) + _keys(queries)
    if test is None:
        root = Path(os.path.commonpath([supports.root, queries.root]))
        names = [
            (part.root.relative_to(root) / name).as_posix()
            for part in (supports, queries)
            for name in part.names
        ]
        sources = " and ".join(dict.fromkeys([supports.labelled_by, queries.labelled_by]))
        test = ImageSet(root, names, None, (*supports.notes, *queries.notes), sources)
    else:
        name_of = dict(zip(_keys(test), test.names, strict=True))
        if len(name_of) != len(test) or sorted(keys) != sorted(name_of):
            return None
        names = [name_of[key] for key in keys]
    note = (
        f"The test split is repr and query, with the supports first; {_advice(supports, queries)}."
    )
    labels = [label for label, _ in keys]
    return dataclasses.replace(test, names=names, labels=labels, notes=(*test.notes, note))
