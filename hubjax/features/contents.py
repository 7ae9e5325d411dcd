"""What a reader finds in a file, and what it can be told where a file is ambiguous."""

import dataclasses
import hashlib
import json
from pathlib import Path
from typing import Any, Literal, NamedTuple

from hubjax.core.parameters import Configurable, parameter


class ReadOptions(Configurable):
    """Options for reading an ambiguous file. What is unset is inferred, or else is an error."""

    label_column: str | None = parameter(
        default=None, help="A table's column of labels, by title or by number from 1."
    )
    name_column: str | None = parameter(
        default=None, help="A table's column of row names; if empty, there is none."
    )
    ignore_columns: str | None = parameter(
        default=None, help="A table's columns to leave out, separated by commas."
    )
    header: bool | None = parameter(default=None, help="Whether a table has a row of titles.")
    delimiter: Literal["comma", "semicolon", "tab", "bar", "space"] | None = parameter(
        default=None, help="What separates a table's cells."
    )
    decimal: Literal["point", "comma"] | None = parameter(
        default=None, help="A table's decimal mark."
    )
    easy_splits: str | None = parameter(
        default=None,
        help="How many of the classes in one of EASY's tensors are train, val and test: 64,16,20.",
    )
    keep_columns: str | None = parameter(
        default=None,
        help="A table's columns that are features whatever they look like, separated by commas.",
        added=True,
    )
    labels: str | None = parameter(
        default=None,
        help="A second file with the labels: names and labels, or a label for each row in order.",
        added=True,
    )


class ReadRequest(NamedTuple):
    """What a format's reader is asked for. `labelled` says whether the caller needs labels."""

    split: str
    options: ReadOptions
    labelled: bool


@dataclasses.dataclass(frozen=True, kw_only=True)
class Contents:
    """Arrays as a file holds them, not yet checked. What it does not hold is None.

    Attributes:
        features: (N, D). None only in a file that holds just a base mean.
        labels: (N,).
        names: (N,) what each row is called.
        class_names: What whole-number labels stand for.
        base_mean: (D,) the mean of the base features.
        columns: The titles of a table's D feature columns.
        provenance: The backbone, weights and preprocessing that made the features.
        source: Where they came from, for messages and saved results.
        files: Every file that was read.
        splits: The splits that the same folder or file offers.
        notes: What the user should know about how it was read.
        no_labels: If there are no labels, why, and how to add them.
        some_labels: (N,) a masked array in place of `labels`, if some rows have none.
        taken: What became of the columns that are not features: "labels from column 3".
        class_features: (M, D) unit rows that stand for whole classes, if any were joined to it.
        class_labels: (M,) those classes, which need not have rows.
    """

    features: Any
    labels: Any = None
    names: Any = None
    class_names: Any = None
    base_mean: Any = None
    columns: tuple[str, ...] = ()
    provenance: dict[str, Any] | None = None
    source: str = ""
    files: tuple[Path, ...] = ()
    splits: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    no_labels: str = "Save them beside the features, under the name `labels`."
    some_labels: Any = None
    taken: tuple[str, ...] = ()
    class_features: Any = None
    class_labels: Any = None


def network_id(provenance: dict[str, Any]) -> str:
    """Hashes the backbone, weights and preprocessing: features are comparable if it is equal."""
    deciding = [provenance.get(key) for key in ("backbone", "weights_fingerprint", "preprocessing")]
    return hashlib.sha256(json.dumps(deciding, sort_keys=True).encode()).hexdigest()[:16]
