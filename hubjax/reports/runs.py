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
from hubjax.reports.table import Column, Number

ACCURACY = "Accuracy in per cent, with its 95% interval over episodes."


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Run:
    """A folder of `hubjax evaluate`.

    `data` names its data set, and `name` adds its `number` in the report where that is needed.
    """

    name: str
    data: str
    number: int
    folder: Path
    saved: dict[str, Any]
    rows: list[Row]
    ranking: dict[str, Rank]
    tuning: list[Choice]
    diagnostics: Mapping[str, np.ndarray]
    per_episode: Mapping[str, np.ndarray]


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
    def shape(self) -> str:
        """The kind of episode, in a few words."""
        return describe_shape(self.rows[0])

    @property
    def title(self) -> str:
        """The data and the shape."""
        return f"{self.run.name}, {self.shape}"

    def accuracy(self, row: Row) -> Number:
        """A row's accuracy, with that of each episode if the folder has those."""
        key, saved = f"{row.id}/accuracy", self.run.per_episode
        return Number(row.accuracy, row.ci95, (saved[key],) if key in saved else ())

    def column(self, title: str, cells: dict[str, Number], group: str = "", **look: Any) -> Column:
        """Makes a column of figures on these episodes. Unless told, the highest is the best."""
        values = {
            k: v for k, v in self.protocol.items() if v is not None and "sha256" not in str(v)
        }
        count, kind = values.pop("episodes"), values.pop("protocol")
        drawn = f"{count:,} episode{'s' * (count > 1)} of the {kind} protocol"
        about = {"data": self.run.data, "shape": self.shape}
        about["episodes"] = f"{drawn} ({', '.join(f'{k} {v}' for k, v in values.items())})"
        return Column(title, cells, group, **{"best": "high", **look, **about})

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


def describe_shape(row: Row, without: str = "") -> str:
    """Words a row's episodes as `5-way 1-shot dirichlet`, with swept values but for one."""
    protocol, sizes = row.protocol, ("ways", "shots")
    words = [
        f"{protocol[k]}-{k[:-1]}" for k in sizes if protocol.get(k) is not None and k != without
    ]
    words += ["broad"] * (
        protocol.get("broad_outliers", False) and "broad_outliers" not in row.swept
    )
    words += [protocol["protocol"]] * (protocol["protocol"] != "balanced")
    swept = {k: v for k, v in row.swept.items() if "." not in k and k not in (*sizes, without)}
    return make_id(" ".join(words), swept)


def _label(name: str, row: Row) -> str:
    return make_id(name, {k: v for k, v in row.swept.items() if k.startswith(f"{name}.")})


def embedding_label(row: Row) -> str:
    """Names the row's method, with the swept values that are its own."""
    return _label(row.embedding, row)


def classifier_label(row: Row) -> str:
    """Names the row's method, with the swept values that are its own."""
    return _label(row.classifier, row)


def pair_label(row: Row, without: Sequence[str] = ()) -> str:
    """Names the row, without the values that decide the episodes and those that are named."""
    own = {key: value for key, value in row.swept.items() if "." in key and key not in without}
    return make_id(f"{row.embedding}/{row.classifier}", own)


def _data_name(saved: dict[str, Any]) -> str:
    given, source = Path(saved["settings"]["features"]), Path(saved["data"]["source"])
    if given != source and given.name not in ("", ".."):
        return given.name
    stem = source.stem.removesuffix("_features")
    is_generic = stem in ("output", "features") or any(stem in n for n in SPLIT_NAMES.values())
    return (source.parent.name if is_generic else "") or stem


def _arrays(path: Path) -> Mapping[str, np.ndarray]:
    return NpzFile(path) if path.exists() else {}


def _read(folder: Path, number: int) -> Run:
    saved, results = read_summary(folder)
    name, split = _data_name(saved), saved["settings"]["split"]
    name = name if split == "test" else f"{name} {split}"
    return Run(
        name=name,
        data=name,
        number=number,
        folder=folder,
        saved=saved,
        rows=results.rows,
        ranking={rank.embedding_id: rank for rank in results.ranking},
        tuning=results.tuning,
        diagnostics=_arrays(folder / "diagnostics.npz"),
        per_episode=_arrays(folder / "per_episode.npz"),
    )


def panels_of(run: Run) -> list[Panel]:
    """Cuts a run into a panel for each shape."""
    grouped = collections.defaultdict(list)
    for row in run.rows:
        grouped[describe_shape(row)].append(row)
    return [Panel(run, rows) for rows in grouped.values()]


def read_runs(folders: Sequence[Path]) -> list[Run]:
    """Reads the folders, and numbers the runs whose panels would have the same title."""
    distinct = {folder.resolve(): folder for folder in folders}.values()
    runs = [_read(folder, number) for number, folder in enumerate(distinct, 1)]
    titles = collections.Counter(panel.title for run in runs for panel in panels_of(run))
    return [
        dataclasses.replace(run, name=f"{run.name} (run {run.number})")
        if any(titles[panel.title] > 1 for panel in panels_of(run))
        else run
        for run in runs
    ]
