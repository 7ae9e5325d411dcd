"""`hubjax evaluate`."""

import contextlib
import re
import shlex
from pathlib import Path

from hubjax import evaluation
from hubjax.cli.flag_sets import READING, CommandLine, FlagSet
from hubjax.cli.progress import print_notes, progress_bar
from hubjax.cli.runtime import Runtime
from hubjax.cli.tables import format_results, format_study
from hubjax.core.parameters import Configurable, parameter
from hubjax.errors import InputError, MissingDataError
from hubjax.evaluation import Settings, Study
from hubjax.features import ReadOptions
from hubjax.files.paths import user_path
from hubjax.runtime.processes import is_writer

SUMMARY = "Compare embeddings and classifiers over many few-shot episodes."
USAGE = "[--flagfile=FILE] [--flag=value ...]"

_DATA_FLAGS = ("base_features", "episode_file", "class_prior", "tune", "published")


class Page(Configurable):
    """The page beside the results."""

    report: bool = parameter(default=True, help="Leave report.html there; it takes a few seconds.")


def flag_set() -> FlagSet:
    """The command's flags."""
    groups = {"Settings of the run:": Settings, READING: ReadOptions, "Where it runs:": Runtime}
    groups["Afterwards:"] = Page
    flags = FlagSet(groups, without=["parameters"], repeatable=["sweep", "tune"])
    flags.add_methods()
    return flags


def _how_to_get_data(settings: Settings, line: CommandLine) -> str:
    kept = [argument for argument in line.arguments if not argument.startswith("--features=")]
    cleared = [f"--{name}=" for name in _DATA_FLAGS if getattr(settings, name)]
    return (
        "hubjax ships no benchmark features. For the published settings, `hubjax extract` makes "
        "them from the published images and checkpoints; docs/backbones.md has the steps, and "
        "WORKSPACE.md the folders. Your own features can be an .npz with the arrays `features` "
        "and `labels`.\n"
        "To run the same settings on the built-in digits instead:\n"
        f"  {line.program} {shlex.join([*kept, *cleared, '--features=digits'])}"
    )


def _claim(stack: contextlib.ExitStack, study: Study) -> tuple[Path | None, Path | None]:
    """The folder to save to and its place for unfinished work, or else None twice."""
    if (chosen := study.settings.output_dir) == "":
        return None, None
    data_name = re.sub(r"[^\w-]+", "_", Path(str(study.settings.features)).resolve().stem)
    folder = user_path(chosen or Path("results", f"{data_name}-{study.fingerprint[:8]}"))
    try:
        return folder, stack.enter_context(evaluation.claimed(folder, study))
    except InputError as error:
        if chosen:
            raise
        print_notes([f"nothing will be saved. {error}"])
        return None, None


def _leave_page(folder: Path) -> None:
    from hubjax.reports import write_report  # matplotlib is slow to import.

    try:
        print(f"Report: {write_report([folder], folder, formats=['html'])[0]}")
    except InputError as error:
        print_notes([f"The results are saved, but not their page. {error}"])


def run(line: CommandLine) -> None:
    """Evaluates, prints the table and saves the results."""
    cleared = {name: None for name in _DATA_FLAGS if line.values.get(name) == ""}
    settings = line.build(Settings, parameters=line.parameters, **cleared)
    line.build(Runtime).start()
    try:
        study = evaluation.make_study(settings)
    except MissingDataError as error:
        raise InputError(f"{error}\n{_how_to_get_data(settings, line)}") from None
    if not is_writer():
        evaluation.run(study)
        return
    with contextlib.ExitStack() as stack:
        folder, unfinished = _claim(stack, study)
        print(format_study(study), flush=True)
        if unfinished and unfinished.exists():
            print(f"Resuming the unfinished run in {folder}", flush=True)
        with progress_bar(study.episodes, "episodes") as bar:
            results = evaluation.run(study, bar.update, unfinished)
        try:
            print(f"\n{format_results(results)}", flush=True)
        finally:
            if folder:
                evaluation.save_results(folder, study, results)
        if folder:
            print(f"\nSaved to {folder}", flush=True)
            if line.build(Page).report:
                _leave_page(folder)
