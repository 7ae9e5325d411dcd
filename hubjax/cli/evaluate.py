"""`hubjax evaluate`."""

import contextlib
import functools
import importlib
import re
import shlex
import threading
from pathlib import Path
from typing import Any

from hubjax import evaluation
from hubjax.cli.flag_sets import READING, CommandLine, FlagSet
from hubjax.cli.flagfiles import without_flags
from hubjax.cli.inputs import describe_input
from hubjax.cli.progress import print_notes, printable, progress_bar, showing_batches
from hubjax.cli.runtime import Runtime
from hubjax.cli.tables import format_published, format_results, format_study
from hubjax.core.parameters import Configurable, parameter
from hubjax.errors import InputError, MissingDataError
from hubjax.evaluation.from_images import MissingFeatures
from hubjax.evaluation.results import Results
from hubjax.evaluation.saved.folder import ResultsFolder, notes_of
from hubjax.evaluation.settings import Settings
from hubjax.evaluation.study import Study
from hubjax.extraction.choice import BackboneChoice
from hubjax.features import ReadOptions
from hubjax.images.splits import ImageSource
from hubjax.runtime.processes import is_writer

USAGE = "[--flagfile=FILE] [--flag=value ...]"
EXAMPLES = (
    "--features=digits --embeddings=cl2,nohub_s --shots=5 --episodes=1000",
    "--features=features/mine --protocol=dirichlet --sweep=shots=1,5",
    "--images=mini/ --weights=model_best.pth.tar --features=features/mini",
)
MAIN_FLAGS = (
    "features images backbone weights class_features embeddings classifiers protocol ways "
    "shots queries episodes seed sweep tune plugin output_dir precision"
)

_DATA_FLAGS = (
    "base_features",
    "class_features",
    "episode_file",
    "class_prior",
    "tune",
    "published",
)
_EXTRACTION_FLAGS = (*ImageSource.flags(), *BackboneChoice.flags())


class Page(Configurable):
    """The page beside the results."""

    report: bool = parameter(default=True, help="Leave report.html there; it takes a few seconds.")


def flag_set() -> FlagSet:
    """Declares the flags."""
    groups = {
        "Settings of the run:": Settings,
        "The images, if the features are not there yet:": ImageSource,
        "The network that extracts them:": BackboneChoice,
        READING: ReadOptions,
        "Where it runs:": Runtime,
        "Afterwards:": Page,
    }
    flags = FlagSet(
        groups,
        without=["parameters"],
        repeatable=["sweep", "tune", "plugin"],
        # So that a mistyped --features cannot start hours of extraction.
        tied={"features": _EXTRACTION_FLAGS},
    )
    flags.add_methods()
    return flags


def _keywords(line: CommandLine) -> dict[str, Any]:
    """Returns the flags as the settings of `hubjax.evaluate`. An empty path counts as unset."""
    keywords = line.values_for(Settings) | {"parameters": line.parameters}
    return keywords | {name: None for name in _DATA_FLAGS if keywords.get(name) == ""}


def _on_digits(line: CommandLine) -> list[str]:
    """Returns arguments that run now: the user's own on the digits, if those suit them."""
    replaced = ("features", "output_dir", *_EXTRACTION_FLAGS)
    kept = without_flags(line.arguments, replaced)
    cleared = [f"--{name}=" for name in _DATA_FLAGS if line.values.get(name)]
    arguments = [*kept, *cleared, "--features=digits"]
    try:
        evaluation.make_study(**_keywords(flag_set().parse(arguments, line.program)))
    except InputError:
        return ["--features=digits", "--episodes=1000"]
    return arguments


def _how_to_get_data(line: CommandLine) -> str:
    """Says how to get the features that are missing, and what can be run without them."""
    lines = []
    if not line.values.get("images"):
        lines.append(
            "hubjax ships no benchmark features. To extract them, add --images=DIR, "
            "--backbone=NAME and --weights=FILE. Your own can be an .npz with the arrays "
            "`features` and `labels`."
        )
    lines.append("To try it on the built-in digits now:")
    lines.append(f"  {line.program} {shlex.join(_on_digits(line))}")
    return "\n".join(lines)


def _extract(missing: MissingFeatures) -> None:
    """Says what will be extracted and how long that takes, and then does it."""
    for split, images in missing.splits.items():
        print(printable(f"Read {split}: {images.describe()}"), flush=True)
        print_notes(images.notes)
    print(printable(missing.forecast()), flush=True)
    for split in missing.splits:
        missing.extract(split, functools.partial(showing_batches, desc=split))


def _print_results(study: Study, results: Results) -> None:
    print(f"\n{format_results(results)}", flush=True)
    declared = study.settings.published
    if declared and (tables := format_published(results, declared, study.settings.split)):
        print(f"\n{tables}", flush=True)


def _claim(stack: contextlib.ExitStack, study: Study) -> ResultsFolder | None:
    """Claims the folder to save to. If the user chose none, a failure is only a note."""
    if study.settings.output_dir is not None:
        return stack.enter_context(evaluation.claim_folder(study.settings.output_dir, study))
    data_name = re.sub(r"[^\w-]+", "_", Path(str(study.settings.features)).resolve().stem)
    try:
        folder = Path("results", f"{data_name}-{study.fingerprint[:8]}")
        return stack.enter_context(evaluation.claim_folder(folder, study))
    except InputError as error:
        print_notes([f"nothing will be saved. {error}"])
        return None


def _print_start(study: Study, folder: ResultsFolder | None) -> None:
    """Says what will be computed, and what is taken from the folder."""
    contents = study.plans[0].data.features.contents
    if contents.origin.column_roles:
        print(f"Read {describe_input(contents)}")
    print(format_study(study, notes_of(study, folder)), flush=True)
    if folder is None:
        return
    reused = len(folder.saved_work.finished_rows)
    if folder.is_resumed:
        print(f"Resuming the unfinished run in {folder.path}", flush=True)
    elif reused and not folder.is_finished:
        print(f"Reusing {reused} of the rows in {folder.path}", flush=True)


def _run_with_progress(study: Study, folder: ResultsFolder | None) -> Results:
    if folder and folder.is_finished:
        return evaluation.run(study, None, folder)
    with progress_bar(study.episodes, "episodes") as bar:
        return evaluation.run(study, bar.update, folder)


def _lacks_page(folder: ResultsFolder) -> bool:
    return not (folder.is_finished and (folder.path / "report.html").exists())


def _write_page(folder: Path) -> None:
    from hubjax.reports import write_report  # matplotlib is slow to import.

    try:
        print(f"Report: {write_report([folder], folder, formats=['html'])[0]}")
    except InputError as error:
        print_notes([f"The results are saved, but not their page. {error}"])


def run(line: CommandLine) -> None:
    """Evaluates, prints the table and saves the results."""
    line.build(Runtime).start()
    try:
        study = evaluation.make_study(_extract, **_keywords(line))
    except MissingDataError as error:
        raise InputError(f"{error}\n{_how_to_get_data(line)}") from None
    if not is_writer():
        evaluation.run(study)
        return
    with contextlib.ExitStack() as stack:
        folder = _claim(stack, study)
        _print_start(study, folder)
        needs_page = folder is not None and line.build(Page).report and _lacks_page(folder)
        if needs_page:  # matplotlib loads while the devices compute.
            threading.Thread(target=importlib.import_module, args=["hubjax.reports"]).start()
        results = _run_with_progress(study, folder)
        try:
            _print_results(study, results)
        finally:  # A closed pipe must not cost the results.
            if folder:
                folder.save(results)
        if folder:
            print(
                f"\n{'Read from' if folder.is_finished else 'Saved to'} {folder.path}", flush=True
            )
            if needs_page:
                _write_page(folder.path)
