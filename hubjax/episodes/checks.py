"""Checks episodes that hubjax did not draw itself: those of a file, or of a user's protocol."""

import numpy as np

from hubjax.errors import InputError
from hubjax.features import FeatureSet


def checked_rows(values: object, what: str, data: FeatureSet, *, may_be_empty: bool) -> np.ndarray:
    """Returns (E, m) row indices into the data, or raises an error that begins with `what`."""
    try:
        rows = np.asarray(values)
    except ValueError:
        raise InputError(f"{what} must have as many rows in every episode.") from None
    if may_be_empty and rows.ndim == 2 and not rows.shape[1]:
        return rows.astype(np.int32)
    if rows.ndim != 2 or rows.size == 0 or rows.dtype.kind not in "iu":
        raise InputError(
            f"{what} must be whole row indices with a line per episode, not {rows.dtype} of "
            f"shape {rows.shape}."
        )
    if rows.min() < 0 or rows.max() >= len(data.labels):
        raise InputError(
            f"{what} has rows from {rows.min()} to {rows.max()}, but {data.source} has "
            f"{len(data.labels)} rows. Use the features that the episodes were made for."
        )
    return rows.astype(np.int32, copy=False)


def episode_problem(
    data: FeatureSet,
    support: np.ndarray,
    query: np.ndarray,
    classes: np.ndarray | None,
    *,
    ways: int,
    open_set: bool,
) -> str | None:
    """Says what is wrong with one episode, as the rest of "Episode 3 ..."; None if it is sound.

    Args:
        data: The features that the rows index.
        support: (n_S,) rows.
        query: (n_Q,) rows.
        classes: The episode's (K,) classes, or None if they are those of the supports.
        ways: How many classes every episode must have.
        open_set: Whether every episode must have outliers; if not, none may.
    """
    supported = set(data.class_index[support].tolist())
    known = supported if classes is None else set(classes.tolist())
    queried = set(data.class_index[query].tolist())
    if shared := set(support.tolist()).intersection(query.tolist()):
        return f"has row {min(shared)} among both its supports and its queries"
    if len(known) != ways:
        return f"has {len(known)} classes among its supports; episode 0 has {ways}"
    if len(known) < 2:
        return "has only one class among its supports"
    if unlisted := supported - known:
        return f"has a support of class {data.name_class(min(unlisted))}, which does not compete"
    outliers = queried - known
    if outliers and not open_set:
        name = data.name_class(min(outliers))
        return f"has a query of class {name}, which has no support, and open_set is not True"
    if open_set and not (outliers and queried & known):
        return f"has no {'inlier' if outliers else 'outlier'}, although open_set is True"
    return None
