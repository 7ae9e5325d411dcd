"""Saved runs, cut into panels of one data set and one shape of episode."""

import collections
import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hubjax.evaluation.results import Rank, Row
from hubjax.evaluation.summary_file import read_summary
from hubjax.evaluation.tuning import Choice
from hubjax.evaluation.variants import make_id
from hubjax.features.splits import SPLIT_NAMES
from hubjax.files.numpy_files import NpzFile


@dataclasses.dataclass(frozen=True, kw_only=True)
class Run:
    """A folder of `hubjax evaluate`. `name` tells it from the others in a report."""

    name: str
    folder: Path
    saved: dict[str, Any]
    rows: list[Row]
    ranking: dict[str, Rank]
    tuning: list[Choice]
    diagnostics: Mapping[str, np.ndarray]


@dataclasses.dataclass(frozen=True)
class Panel:
    """The rows of a run that share their episodes."""

    run: Run
    rows: list[Row]

    @property
    def protocol(self) -> dict[str, Any]:
        """What decided the episodes."""
        return self.rows[0].protocol

    @property
    def title(self) -> str:
        """The data and the shape."""
        return f"{self.run.name}, {describe_shape(self.protocol)}"

    def of(self, classifier: str) -> list[Row]:
        """Picks the rows with that classifier."""
        return [row for row in self.rows if row.classifier == classifier]

    def embeddings(self) -> dict[str, Row]:
        """Picks a row for each embedding, by its label."""
        return {embedding_label(row): row for row in self.rows}

    def rank(self, row: Row) -> Rank:
        """Finds the rank of the row's embedding."""
        shape = {key: value for key, value in row.swept.items() if "." not in key}
        return self.run.ranking[make_id(embedding_label(row), shape)]


def describe_shape(protocol: Mapping[str, Any], without: str = "") -> str:
    """Words a shape as `5-way 1-shot dirichlet`, perhaps without the ways or the shots."""
    sizes = (key for key in ("ways", "shots") if protocol[key] is not None and key != without)
    kind = [] if protocol["protocol"] == "balanced" else [protocol["protocol"]]
    kind = ["broad"] * protocol.get("broad_outliers", False) + kind
    return " ".join([*(f"{protocol[key]}-{key[:-1]}" for key in sizes), *kind])


def _label(name: str, row: Row) -> str:
    return make_id(name, {k: v for k, v in row.swept.items() if k.startswith(f"{name}.")})


def embedding_label(row: Row) -> str:
    """Names the row's method, with the swept values that are its own."""
    return _label(row.embedding, row)


def classifier_label(row: Row) -> str:
    """Names the row's method, with the swept values that are its own."""
    return _label(row.classifier, row)


def pair_label(row: Row, without: Sequence[str] = ()) -> str:
    """Names the row, without the ways, the shots and the values that are named."""
    own = {key: value for key, value in row.swept.items() if "." in key and key not in without}
    return make_id(f"{row.embedding}/{row.classifier}", own)


def _data_name(saved: dict[str, Any]) -> str:
    given, source = Path(saved["settings"]["features"]), Path(saved["data"]["source"])
    if given != source and given.name not in ("", ".."):
        return given.name
    stem = source.stem.removesuffix("_features")
    is_generic = stem in ("output", "features") or any(stem in n for n in SPLIT_NAMES.values())
    return (source.parent.name if is_generic else "") or stem


def _read(folder: Path) -> Run:
    saved, results = read_summary(folder)
    name, split = _data_name(saved), saved["settings"]["split"]
    return Run(
        name=name if split == "test" else f"{name} {split}",
        folder=folder,
        saved=saved,
        rows=results.rows,
        ranking={rank.embedding_id: rank for rank in results.ranking},
        tuning=results.tuning,
        diagnostics=NpzFile(arrays) if (arrays := folder / "diagnostics.npz").exists() else {},
    )


def panels_of(run: Run) -> list[Panel]:
    """Cuts a run into a panel for each shape."""
    grouped = collections.defaultdict(list)
    for row in run.rows:
        grouped[describe_shape(row.protocol)].append(row)
    return [Panel(run, rows) for rows in grouped.values()]


def read_runs(folders: Sequence[Path]) -> list[Run]:
    """Reads the folders, and numbers the runs whose panels would have the same title."""
    runs = list(map(_read, {folder.resolve(): folder for folder in folders}.values()))
    titles = collections.Counter(panel.title for run in runs for panel in panels_of(run))
    return [
        dataclasses.replace(run, name=f"{run.name} (run {number})")
        if any(titles[panel.title] > 1 for panel in panels_of(run))
        else run
        for number, run in enumerate(runs, 1)
    ]
