"""`hubjax evaluate`."""

import re
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

import tqdm

from hubjax import evaluation
from hubjax.cli.flag_sets import FlagSet, wants_help
from hubjax.cli.runtime import Runtime
from hubjax.cli.tables import format_plan, format_results
from hubjax.errors import InputError, MissingDataError
from hubjax.evaluation import Plan, Settings
from hubjax.evaluation.processes import is_writer
from hubjax.parameters import parameters_of

SUMMARY = "Compare embeddings and classifiers over many few-shot episodes."

_DATA_FLAGS = ("base_features", "episode_file", "class_prior")


def _flag_set() -> FlagSet:
    flag_set = FlagSet()
    specs = parameters_of(Settings).values()
    flag_set.add("Settings of the run:", (spec for spec in specs if spec.name != "parameters"))
    flag_set.add("Where it runs:", parameters_of(Runtime).values())
    flag_set.add_methods()
    return flag_set


def _parse(arguments: Sequence[str]) -> tuple[Settings, Runtime]:
    given = _flag_set().parse(arguments)
    parameters = {name: given.pop(name) for name in list(given) if "." in name}
    given.update({name: None for name in _DATA_FLAGS if given.get(name) == ""})
    runtime = {name: given.pop(name) for name in parameters_of(Runtime) if name in given}
    return Settings(**given, parameters=parameters), Runtime(**runtime)


def _how_to_get_data(settings: Settings, arguments: Sequence[str], program: str) -> str:
    kept = [argument for argument in arguments if not argument.startswith("--features=")]
    cleared = [f"--{name}=" for name in _DATA_FLAGS if getattr(settings, name)]
    return (
        "hubjax ships no benchmark features. For the published settings, get the images and "
        "checkpoints that https://github.com/uitml/noHub links to, let that program write its "
        "feature cache, and copy the files here; WORKSPACE.md has the details. Your own features "
        "can be an .npz with the arrays `features` and `labels`.\n"
        "To run the same settings on the built-in digits instead:\n"
        f"  {program} {shlex.join([*kept, *cleared, '--features=digits'])}"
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


def main(arguments: Sequence[str], program: str) -> None:
    """Evaluates, prints the table and saves the results."""
    if wants_help(arguments):
        print(f"{SUMMARY}\n\nUsage: {program} [--flagfile=FILE] [--flag=value ...]\n")
        print(_flag_set().help())
        return
    settings, runtime = _parse(arguments)
    runtime.start()
    try:
        plan = evaluation.make_plan(settings)
    except MissingDataError as error:
        raise InputError(f"{error}\n{_how_to_get_data(settings, arguments, program)}") from None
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
