"""Saved runs, cut into panels of one data set and one shape of episode."""

import collections
import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hubjax.evaluation.results import Rank, Row
from hubjax.evaluation.saved.summary_file import read_summary
from hubjax.evaluation.tuning import Choice
from hubjax.evaluation.variants import make_id
from hubjax.features.splits import SPLIT_NAMES
from hubjax.files.numpy_files import NpzFile
from hubjax.reports.table import Column, Number

ACCURACY = "Accuracy in per cent, with its 95% interval over episodes."
_SOURCE_DIGITS = 8


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Run:
    """A folder of results from `hubjax evaluate`.

    Attributes:
        name: What the report calls it: `data`, with its `number` if another run has the same.
        data: The name of its data set.
        number: Its position among the report's runs, from 1.
        saved: The content of its results.json.
        rows: Its results. A row keeps a method's revision only if the report has several.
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
        """Returns a row's accuracy, with that of each episode if the folder has those."""
        key, saved = f"{row.id}/accuracy", self.run.per_episode
        return Number(row.accuracy, row.ci95, (saved[key],) if key in saved else ())

    def column(
        self, title: str, cells: dict[str, Number], group: str = "", **options: Any
    ) -> Column:
        """Makes a column of figures on these episodes. By default, the highest is the best."""
        values = {
            k: v for k, v in self.protocol.items() if v is not None and "sha256" not in str(v)
        }
        count, kind = values.pop("episodes"), values.pop("protocol")
        noun = "episodes" if count > 1 else "episode"
        settings = ", ".join(f"{key} {value}" for key, value in values.items())
        episodes = f"{count:,} {noun} of the {kind} protocol ({settings})"
        options.setdefault("best", "high")
        return Column(
            title, cells, group, data=self.run.data, shape=self.shape, episodes=episodes, **options
        )

    def of(self, classifier: str) -> list[Row]:
        """Picks the rows with that classifier."""
        return [row for row in self.rows if row.classifier == classifier]

    def embeddings(self) -> dict[str, Row]:
        """Picks a row for each embedding, by its label."""
        return {embedding_label(row): row for row in self.rows}

    def rank(self, row: Row) -> Rank:
        """Finds the rank of the row's embedding."""
        shape = {key: value for key, value in row.swept.items() if "." not in key}
        return self.run.ranking[make_id(row.embedding, _own_values(row.embedding, row) | shape)]


def describe_shape(row: Row, without: str = "") -> str:
    """Describes a row's episodes, as in `5-way 1-shot dirichlet`, with any swept protocol values.

    `without` names a setting to leave out, such as the one on a figure's axis.
    """
    protocol, sizes = row.protocol, ("ways", "shots")
    words = [
        f"{protocol[k]}-{k[:-1]}" for k in sizes if protocol.get(k) is not None and k != without
    ]
    if protocol.get("broad_outliers") and "broad_outliers" not in row.swept:
        words.append("broad")
    if protocol["protocol"] != "balanced":
        words.append(protocol["protocol"])
    swept = {k: v for k, v in row.swept.items() if "." not in k and k not in (*sizes, without)}
    return make_id(" ".join(words), swept)


def _own_values(name: str, row: Row) -> dict[str, Any]:
    return {key: value for key, value in row.swept.items() if key.startswith(f"{name}.")}


def revision_mark(name: str, revision: str | None) -> dict[str, str]:
    """Gives the part of a label that tells a method from its other revisions in the report."""
    if revision is None:
        return {}
    number, _, source = revision.partition(" sha256:")
    return {f"{name}.revision": f"{number}-{source[:_SOURCE_DIGITS]}" if source else number}


def embedding_label(row: Row) -> str:
    """Names the row's embedding, with the swept values that are its own."""
    mark = revision_mark(row.embedding, row.embedding_revision)
    return make_id(row.embedding, _own_values(row.embedding, row) | mark)


def classifier_label(row: Row) -> str:
    """Names the row's classifier, with the swept values that are its own."""
    mark = revision_mark(row.classifier, row.classifier_revision)
    return make_id(row.classifier, _own_values(row.classifier, row) | mark)


def pair_label(row: Row, without: Sequence[str] = ()) -> str:
    """Names a row by its methods and their swept values, except for those in `without`."""
    own = {key: value for key, value in row.swept.items() if "." in key and key not in without}
    own |= revision_mark(row.embedding, row.embedding_revision)
    own |= revision_mark(row.classifier, row.classifier_revision)
    return make_id(f"{row.embedding}/{row.classifier}", own)


def _revisions(run: Run, row: Row) -> dict[str, tuple[str, str]]:
    """Maps each of a row's two revision fields to its method's label and its revision."""
    of_run = run.saved.get("revisions")
    found = {}
    for kind in ("embedding", "classifier"):
        name, field = getattr(row, kind), f"{kind}_revision"
        revision = getattr(row, field)
        if not revision:
            # Older results record a revision for each method. The oldest, of revision 1, have none.
            revision = of_run.get(name, 1) if isinstance(of_run, dict) else 1
        found[field] = make_id(name, _own_values(name, row)), str(revision)
    return found


def _marking_revisions(runs: Sequence[Run]) -> list[Run]:
    """Leaves a revision on just those rows whose method has several in the report."""
    seen = collections.defaultdict(set)
    for run in runs:
        for row in run.rows:
            for method, revision in _revisions(run, row).values():
                seen[method].add(revision)

    def marked(run: Run, row: Row) -> Row:
        fields: dict[str, Any] = {
            field: revision if len(seen[method]) > 1 else None
            for field, (method, revision) in _revisions(run, row).items()
        }
        return dataclasses.replace(row, **fields)

    return [dataclasses.replace(run, rows=[marked(run, row) for row in run.rows]) for run in runs]


def _data_name(saved: dict[str, Any]) -> str:
    """Names a run's data set after its features' folder or file, avoiding names like `test`."""
    given, source = Path(saved["settings"]["features"]), Path(saved["data"]["source"])
    if given != source and given.name not in ("", ".."):
        return given.name
    stem = source.stem.removesuffix("_features")
    is_generic = stem in ("output", "features") or any(stem in n for n in SPLIT_NAMES.values())
    if is_generic and source.parent.name:
        return source.parent.name
    return stem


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


def by_shape(rows: Sequence[Row]) -> dict[str, list[Row]]:
    """Groups rows by the description of their episodes."""
    grouped = collections.defaultdict(list)
    for row in rows:
        grouped[describe_shape(row)].append(row)
    return grouped


def panels_of(run: Run) -> list[Panel]:
    """Cuts a run into a panel for each shape."""
    return [Panel(run, rows) for rows in by_shape(run.rows).values()]


def read_runs(folders: Sequence[Path]) -> list[Run]:
    """Reads the folders, and numbers the runs whose panels would have the same title."""
    distinct = {folder.resolve(): folder for folder in folders}.values()
    runs = _marking_revisions([_read(folder, number) for number, folder in enumerate(distinct, 1)])
    titles = collections.Counter(panel.title for run in runs for panel in panels_of(run))
    return [
        dataclasses.replace(run, name=f"{run.name} (run {run.number})")
        if any(titles[panel.title] > 1 for panel in panels_of(run))
        else run
        for run in runs
    ]
