"""Splits one set of rows into those that have a label and those that need one."""

import dataclasses

import numpy as np

from hubjax.errors import InputError
from hubjax.features.contents import Contents
from hubjax.features.feature_set import features_of, no_labels_error, row_names_of


def _labels_and_blanks(found: Contents) -> tuple[np.ndarray, np.ndarray]:
    if np.ma.is_masked(found.labels):
        return found.labels.data, np.ma.getmaskarray(found.labels)
    labels = np.ravel(() if found.labels is None else found.labels)
    return labels, np.isin(labels.astype(str), ("", "nan", "None"))


def has_blank_labels(found: Contents) -> bool:
    """Whether a row's label is blank."""
    return bool(_labels_and_blanks(found)[1].any())


def split_by_label(found: Contents) -> tuple[Contents, Contents]:
    """The labelled rows, and those whose label is blank or, if none is blank, -1."""
    features, row_names = features_of(found), np.array(row_names_of(found))
    labels, blank = _labels_and_blanks(found)
    if not len(labels) or (np.ma.is_masked(found.labels) and blank.all()):
        raise no_labels_error(found)
    # Beside a single other class, -1 is itself a class.
    if not blank.any() and len(set(labels.astype(str))) > 2:
        blank = np.isin(labels.astype(str), ("-1", "-1.0"))
    if len(labels) != len(features) or blank.all() or not blank.any():
        raise InputError(
            f"Give both --support and --query, or label only some rows of {found.source}, of two "
            "classes or more, and leave the others' labels blank or -1."
        )
    labelled = dataclasses.replace(
        found, features=features[~blank], labels=labels[~blank], row_names=row_names[~blank]
    )
    unlabelled = dataclasses.replace(
        found, features=features[blank], labels=None, row_names=row_names[blank]
    )
    return labelled, unlabelled.with_origin(column_roles=())
