"""`hubjax predict`."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from hubjax.cli.flag_sets import READING, CommandLine, FlagSet
from hubjax.cli.inputs import describe_input
from hubjax.cli.networks import NetworkChoice
from hubjax.cli.progress import print_notes, printable
from hubjax.cli.runtime import Cache
from hubjax.cli.tables import align
from hubjax.core.parameters import Configurable, parameter
from hubjax.errors import InputError
from hubjax.features import Contents, FeatureSet, ReadOptions, load_base, names_of, read_contents
from hubjax.features.formats.svmlight import same_indices
from hubjax.features.partly_labelled import has_blank_labels, split_by_label
from hubjax.features.splits import split_files
from hubjax.files import spreadsheets
from hubjax.files.paths import user_path
from hubjax.files.writing import replacing, scratch_in
from hubjax.images.image_set import (
    ImageSet,
    class_folders,
    files_under,
    is_image,
    unlabelled_images,
)
from hubjax.images.splits import split_folders
from hubjax.prediction.conformal import Answers
from hubjax.prediction.task import PredictorSettings

USAGE = "--support=PATH [--query=PATH] [--output=predictions.csv] [--flag=value ...]"

_CLASSES_SHOWN = 20
_DEFAULT_BACKBONE = "facebook/dinov2-small"


class Request(Configurable):
    """What to label."""

    support: str | None = parameter(
        default=None, help="The labelled examples: a feature file, or class folders of images."
    )
    query: str | None = parameter(
        default=None,
        help="The examples to label: a feature file, or a folder of images. Labels are not used. "
        "If unset, the rows of --support whose label is blank or -1.",
    )
    output: str = parameter(
        default="predictions.csv",
        help="A .csv, .tsv or .xlsx file. An earlier file of that name is kept under another.",
    )
    base_features: str | None = parameter(
        default=None, help="Features of other classes from the same backbone, if you have any."
    )
    skip_corrupt: bool = parameter(
        default=False, help="Leave out the images that cannot be read, and name them."
    )


def flag_set() -> FlagSet:
    """Declares the flags."""
    network = f"For images, which {_DEFAULT_BACKBONE} reads unless told otherwise:"
    groups = {"The task:": Request, "The methods:": PredictorSettings, network: NetworkChoice}
    groups |= {READING: ReadOptions, "Where it runs:": Cache}
    flags = FlagSet(groups, without=["parameters"])
    flags.add_methods()
    return flags


def _check_output(output: Path, inputs: Sequence[Path]) -> None:
    for source in inputs:
        if output.exists() and source.exists() and output.samefile(source):
            raise InputError(f"{output} is an input. Choose another --output.")
    if output.suffix.lower() not in (".csv", ".tsv", ".txt", ".xlsx") or output.is_dir():
        raise InputError(f"--output must be a .csv, .tsv or .xlsx file, not {output}.")
    with scratch_in(output.parent, "--output"):
        pass


def _save(output: Path, data: bytes) -> None:
    with replacing(output, "--output") as scratch:
        scratch.write_bytes(data)
        if output.exists() and output.read_bytes() not in (b"", data):
            names = (output.with_stem(f"{output.stem}.old{n}") for n in itertools.count(1))
            kept = output.rename(next(name for name in names if not name.exists()))
            print_notes([f"The earlier {output} is now {kept}."])


def _class_labels(support: FeatureSet) -> list[spreadsheets.Cell]:
    return [int(c) if isinstance(c, float) else c for c in support.classes.tolist()]


def _table(
    labels: list[spreadsheets.Cell], query: Contents, found: Answers
) -> Iterator[list[spreadsheets.Cell]]:
    ways = found.probabilities.shape[1]
    yield ["name", "label", *(f"p({label})" for label in labels[:ways])]
    for name, winner, row in zip(names_of(query), found.winners, found.probabilities, strict=True):
        yield [name, labels[winner], *(float(f"{p:.7g}") for p in row)]


def _encode(table: Iterator[list[spreadsheets.Cell]], output: Path) -> bytes:
    if output.suffix.lower() == ".xlsx":
        return spreadsheets.xlsx_bytes(table)
    return spreadsheets.csv_bytes(table, "\t" if output.suffix.lower() == ".tsv" else ",")


def _summary(support: FeatureSet, labels: list[spreadsheets.Cell], winners: np.ndarray) -> str:
    counts, sizes = np.bincount(winners, minlength=len(labels)), [*support.class_sizes, 0]
    shown = np.argsort(-counts, kind="stable")[:_CLASSES_SHOWN]
    columns = {
        "Label": [printable(labels[c]) for c in shown],
        "Supports": [str(sizes[c]) for c in shown],
        "Queries": [str(counts[c]) for c in shown],
    }
    others = len(counts) - len(shown)
    return align(columns) + (f"\n... and {others} more classes" if others else "")


def _holds_images(path: Path) -> bool:
    """Tells a folder of images, which may also hold tables, from one of features."""
    if not path.is_dir():
        return False
    if not (files := split_files(path, "test")):
        return True
    return files[0].suffix.lower() in (".csv", ".tsv") and any(map(is_image, files_under(path)))


def _read_task(
    support: str, query: str | None, request: Request, line: CommandLine
) -> list[Contents]:
    """Reads the supports and the queries. Both are listed before any image is decoded."""
    found: list[Contents | ImageSet] = []
    if not query and _holds_images(user_path(support)):
        raise InputError(f"Give both --support and --query for images: {line.program} {USAGE}")
    for source, labelled in [(support, True), *([(query, False)] if query else [])]:
        if _holds_images(path := user_path(source)):
            if labelled and (splits := split_folders(path)):
                example = next(iter(splits.values()))
                raise InputError(f"{path} holds splits, not classes. Pass --support={example}.")
            found.append(class_folders(path) if labelled else unlabelled_images(path))
        else:
            found.append(read_contents(source, "test", line.build(ReadOptions), labelled=labelled))
    choice = line.build(NetworkChoice)
    if not choice.backbone and not choice.weights:
        choice = line.build(NetworkChoice, backbone=_DEFAULT_BACKBONE)
    elif all(isinstance(part, Contents) for part in found):
        print_notes(["There are no images, so the backbone has no effect."])
    return [
        choice.features_of(part, skip_corrupt=request.skip_corrupt)
        if isinstance(part, ImageSet)
        else part
        for part in found
    ]


def _supports_and_queries(parts: list[Contents]) -> tuple[Contents, Contents]:
    """Splits a file that was given alone, or that was given twice and has blank labels."""
    first, last = parts[0], parts[-1]
    twice = first.files and last.files and first.files[0].samefile(last.files[0])
    if len(parts) == 1 or (twice and has_blank_labels(first)):
        return split_by_label(first)
    return first, last


def run(line: CommandLine) -> None:
    """Labels the queries and writes the table."""
    request, options = line.build(Request), line.build(ReadOptions)
    if not request.support:
        raise InputError(f"Give both --support and --query: {line.program} {USAGE}")
    output = user_path(request.output)
    named = filter(None, (request.support, request.query, request.base_features, options.labels))
    _check_output(output, [*map(user_path, named), *line.flagfiles])
    line.build(Cache).start()

    optional = {name: line.values.get(name) or None for name in ("class_prior", "unknown")}
    settings = line.build(PredictorSettings, parameters=line.parameters, **optional)
    settings.pipeline()  # A typo should not wait for the images.
    if request.base_features and not user_path(request.base_features).exists():
        raise InputError(f"{request.base_features} does not exist. Correct --base_features.")
    if options.labels and _holds_images(user_path(request.support)):
        raise InputError("--labels goes with a feature file; images take their folders' names.")
    parts = _read_task(request.support, request.query, request, line)
    labelled, query = _supports_and_queries(same_indices(parts))
    support = FeatureSet.from_contents(labelled)
    queries = support.align(query)
    print(f"Supports  {describe_input(support.contents)}")
    asked = dataclasses.replace(query, features=queries)
    print(f"Queries   {describe_input(asked, classes=False)}\n", flush=True)
    base = load_base(request.base_features or None, support, options)
    _check_output(output, [*support.contents.files, *query.files, *base.files])
    predictor = settings.for_supports(support, base)
    notes = [*support.contents.notes, *query.notes, *predictor.notes(queries)]
    labels = _class_labels(support) + ([] if settings.unknown is None else [settings.unknown])
    texts = (*labels, *names_of(query))
    fragile = next(filter(spreadsheets.changes_in_csv, texts), None)
    if fragile is not None and output.suffix.lower() != ".xlsx":
        notes.append(
            f"A spreadsheet may show {fragile!r} otherwise. An .xlsx output keeps it exact."
        )
    print_notes(notes)

    found = predictor.label(queries)
    _save(output, _encode(_table(labels, query, found), output))
    print(f"{_summary(support, labels, found.winners)}\n")
    print(f"Labelled {len(queries):,} with {predictor.pipeline.name}: {output}")
