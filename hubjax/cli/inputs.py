"""The line in which a command says what it read."""

import numpy as np

from hubjax.cli.progress import printable
from hubjax.features import Contents


def _count(number: int, one: str, many: str) -> str:
    return f"{number:,} {one if number == 1 else many}"


def describe_input(found: Contents, *, classes: bool = True) -> str:
    """The source, its sizes, and what became of the columns that are not features."""
    rows, dimensions = np.shape(found.features)[0], np.shape(found.features)[-1]
    sizes = [_count(rows, "row", "rows"), _count(dimensions, "dimension", "dimensions")]
    if classes and found.is_labelled:
        sizes.append(_count(len(np.unique(np.asarray(found.labels, str))), "class", "classes"))
    taken = (
        part if classes else part.replace("labels from", "left out")
        for part in found.origin.column_roles
    )
    return printable("; ".join([f"{found.source}: {', '.join(sizes)}", *taken]))
