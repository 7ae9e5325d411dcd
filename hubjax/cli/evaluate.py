"""`hubjax evaluate`."""

import re
import shlex
import sys
from pathlib import Path

import tqdm

from hubjax import evaluation
from hubjax.cli.flag_sets import READING, FlagSet, Given
from hubjax.cli.runtime import Runtime
from hubjax.cli.tables import format_plan, format_results
from hubjax.errors import InputError, MissingDataError
from hubjax.evaluation import Plan, Settings
from hubjax.evaluation.processes import is_writer
from hubjax.features import Reading

SUMMARY = "Compare embeddings and classifiers over many few-shot episodes."
USAGE = "[--flagfile=FILE] [--flag=value ...]"

_DATA_FLAGS = ("base_features", "episode_file", "class_prior")


def flag_set() -> FlagSet:
    """The command's flags."""
    groups = {"Settings of the run:": Settings, READING: Reading, "Where it runs:": Runtime}
    flags = FlagSet(groups, without=["parameters"])
    flags.add_methods()
    return flags


def _how_to_get_data(settings: Settings, given: Given) -> str:
    kept = [argument for argument in given.arguments if not argument.startswith("--features=")]
    cleared = [f"--{name}=" for name in _DATA_FLAGS if getattr(settings, name)]
    return (
        "hubjax ships no benchmark features. For the published settings, get the images and "
        "checkpoints that https://github.com/uitml/noHub links to, let that program write its "
        "feature cache, and copy the files here; WORKSPACE.md has the details. Your own features "
        "can be an .npz with the arrays `features` and `labels`.\n"
        "To run the same settings on the built-in digits instead:\n"
        f"  {given.program} {shlex.join([*kept, *cleared, '--features=digits'])}"
    )


def _output_dir(plan: Plan) -> Path | None:
    """The folder to save to, known to be usable."""
    if (chosen := plan.settings.output_dir) is not None:
        if chosen:
            evaluation.check_output_dir(chosen, plan)
        return Path(chosen) if chosen else None
    data_name = re.sub(r"[^\w-]+", "_", Path(str(plan.settings.features)).resolve().stem)
    folder = Path("results", f"{data_name}-{plan.fingerprint[:8]}")
    try:
        evaluation.check_output_dir(folder, plan)
    except InputError as error:
        print(f"Note: nothing will be saved. {error}", file=sys.stderr)
        return None
    return folder


def run(given: Given) -> None:
    """Evaluates, prints the table and saves the results."""
    cleared = {name: None for name in _DATA_FLAGS if given.values.get(name) == ""}
    settings = given.build(Settings, parameters=given.parameters, **cleared)
    given.build(Runtime).start()
    try:
        plan = evaluation.make_plan(settings)
    except MissingDataError as error:
        raise InputError(f"{error}\n{_how_to_get_data(settings, given)}") from None
    if not is_writer():
        evaluation.run(plan)
        return
    folder = _output_dir(plan)
    print(format_plan(plan), flush=True)

    # A log file gets a line now and then; a terminal gets a live bar.
    interval = 0.1 if sys.stderr.isatty() else 30
    with tqdm.tqdm(total=plan.sampler.count, unit=" episodes", mininterval=interval) as bar:
        results = evaluation.run(plan, bar.update)
    try:
        print(f"\n{format_results(results)}", flush=True)
    finally:
        if folder is not None:
            evaluation.save_results(folder, plan, results)
    if folder is not None:
        print(f"\nSaved to {folder}")
