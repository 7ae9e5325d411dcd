"""`hubjax evaluate`."""

import contextlib
import importlib
import re
import shlex
import threading
from pathlib import Path

from hubjax import evaluation
from hubjax.cli.flag_sets import READING, CommandLine, FlagSet
from hubjax.cli.inputs import describe_input
from hubjax.cli.progress import print_notes, progress_bar
from hubjax.cli.runtime import Runtime
from hubjax.cli.tables import format_results, format_study
from hubjax.core.parameters import Configurable, parameter
from hubjax.errors import InputError, MissingDataError
from hubjax.evaluation.saving import ResultsFolder
from hubjax.evaluation.settings import Settings
from hubjax.evaluation.study import Study
from hubjax.features import ReadOptions
from hubjax.runtime.processes import is_writer

USAGE = "[--flagfile=FILE] [--flag=value ...]"
EXAMPLES = (
    "--features=digits --embeddings=cl2,nohub_s --shots=5 --episodes=1000",
    "--features=features/mine --protocol=dirichlet --sweep=shots=1,5",
)
MAIN_FLAGS = (
    "features class_features embeddings classifiers protocol ways shots queries "
    "episodes seed sweep tune plugin output_dir precision"
)

_DATA_FLAGS = (
    "base_features",
    "class_features",
    "episode_file",
    "class_prior",
    "tune",
    "published",
)


class Page(Configurable):
    """The page beside the results."""

    report: bool = parameter(default=True, help="Leave report.html there; it takes a few seconds.")


def flag_set() -> FlagSet:
    """Declares the flags."""
    groups = {"Settings of the run:": Settings, READING: ReadOptions, "Where it runs:": Runtime}
    groups["Afterwards:"] = Page
    flags = FlagSet(groups, without=["parameters"], repeatable=["sweep", "tune", "plugin"])
    flags.add_methods()
    return flags


def _how_to_get_data(line: CommandLine) -> str:
    kept = [argument for argument in line.arguments if not argument.startswith("--features=")]
    cleared = [f"--{name}=" for name in _DATA_FLAGS if line.values.get(name)]
    return (
        "hubjax ships no benchmark features. Make them from the published images and checkpoints "
        "with `hubjax extract --images=DIR --backbone=NAME --weights=FILE --output_dir=DIR`. Your "
        "own features can be an .npz with the arrays `features` and `labels`.\n"
        "To run the same settings on the built-in digits instead:\n"
        f"  {line.program} {shlex.join([*kept, *cleared, '--features=digits'])}"
    )


def _claim(stack: contextlib.ExitStack, study: Study) -> ResultsFolder | None:
    """Claims the folder to save to. If the user chose none, a failure is only a note."""
    if (chosen := study.settings.output_dir) is not None:
        return stack.enter_context(evaluation.claim_folder(chosen, study))
    data_name = re.sub(r"[^\w-]+", "_", Path(str(study.settings.features)).resolve().stem)
    try:
        folder = Path("results", f"{data_name}-{study.fingerprint[:8]}")
        return stack.enter_context(evaluation.claim_folder(folder, study))
    except InputError as error:
        print_notes([f"nothing will be saved. {error}"])
        return None


def _describe_start(folder: ResultsFolder | None) -> None:
    if folder and folder.unfinished.exists():
        print(f"Resuming the unfinished run in {folder.path}", flush=True)
    elif folder and folder.saved and folder.saved.reused and not folder.is_finished:
        print(f"Reusing {folder.saved.reused} of the rows in {folder.path}", flush=True)


def _leave_page(folder: Path) -> None:
    from hubjax.reports import write_report  # matplotlib is slow to import.

    try:
        print(f"Report: {write_report([folder], folder, formats=['html'])[0]}")
    except InputError as error:
        print_notes([f"The results are saved, but not their page. {error}"])


def run(line: CommandLine) -> None:
    """Evaluates, prints the table and saves the results."""
    keywords = line.values_for(Settings) | {"parameters": line.parameters}
    keywords |= {name: None for name in _DATA_FLAGS if keywords.get(name) == ""}
    line.build(Runtime).start()
    try:
        study = evaluation.make_study(**keywords)
    except MissingDataError as error:
        raise InputError(f"{error}\n{_how_to_get_data(line)}") from None
    if not is_writer():
        evaluation.run(study)
        return
    with contextlib.ExitStack() as stack:
        folder = _claim(stack, study)
        if (found := study.plans[0].protocol.data.contents).taken:
            print(f"Read {describe_input(found)}")
        print(format_study(study), flush=True)
        _describe_start(folder)
        finished = bool(folder and folder.is_finished)
        needs_page = folder and not (finished and (folder.path / "report.html").exists())
        if needs_page := needs_page and line.build(Page).report:
            # matplotlib loads while the devices compute.
            threading.Thread(target=importlib.import_module, args=["hubjax.reports"]).start()
        with (
            contextlib.nullcontext()
            if finished
            else progress_bar(study.episodes, "episodes") as bar
        ):
            results = evaluation.run(study, None if bar is None else bar.update, folder)
        try:
            print(f"\n{format_results(results)}", flush=True)
        finally:
            if folder:
                folder.save(results)
        if folder:
            print(f"\n{'Read from' if finished else 'Saved to'} {folder.path}", flush=True)
            if needs_page:
                _leave_page(folder.path)
