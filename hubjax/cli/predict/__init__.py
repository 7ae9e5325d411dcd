"""`hubjax predict`."""

import dataclasses
import os
from pathlib import Path

from hubjax.cli.flag_sets import READING, CommandLine, FlagSet
from hubjax.cli.plugins import OWN_METHODS, Plugins
from hubjax.cli.predict import writing
from hubjax.cli.predict.summary import describe_task
from hubjax.cli.progress import print_notes, showing_batches
from hubjax.cli.runtime import Cache
from hubjax.errors import InputError
from hubjax.extraction.cached import Encoder, ImageCache
from hubjax.extraction.choice import DEFAULT_BACKBONE, DEFAULT_FOR_NAMES, Naming, NetworkChoice
from hubjax.features import ReadOptions
from hubjax.files.paths import user_path
from hubjax.images.image_set import ImageSet
from hubjax.prediction.inputs import Inputs, find_sources
from hubjax.prediction.model import Model
from hubjax.prediction.outputs import Outputs
from hubjax.prediction.reviewing import Review
from hubjax.prediction.settings import ModelSettings
from hubjax.prediction.sources import Sources
from hubjax.prediction.workflow import Workflow

USAGE = "(--classes=NAMES | --support=PATH) --query=PATH [IMAGE ...] [--flag=value ...]"
EXAMPLES = (
    "--classes=cat,dog,wolf --query=photos/ --sort_into=sorted/",
    "--support=examples/ --query=photos/ --page=check.html --suggest=10",
    "--support=examples/ --query=photos/ --corrections=corrections.csv",
    "--support=labelled.csv --query=unlabelled.csv --output=labels.xlsx",
)
MAIN_FLAGS = (
    "classes support query output page suggest corrections unknown sort_into save_model model "
    "prompt class_features backbone classifier skip_corrupt"
)


def flag_set() -> FlagSet:
    """Declares the flags."""
    network = f"For images, read by {DEFAULT_BACKBONE} or, with names, {DEFAULT_FOR_NAMES}:"
    groups = {
        "The task:": Inputs,
        "Class names:": Naming,
        "The results:": Outputs,
        "The methods:": ModelSettings,
        OWN_METHODS: Plugins,
        network: NetworkChoice,
        READING: ReadOptions,
        "The cache of images:": ImageCache,
        "Where it runs:": Cache,
    }
    flags = FlagSet(
        groups,
        without=["parameters"],
        repeatable=["corrections", "prompt", "plugin"],
        positional=True,
    )
    flags.add_methods()
    return flags


def _settings(line: CommandLine, saved: Model | None) -> ModelSettings:
    """Returns the flags' settings, over those of a saved model."""
    given = line.values_for(ModelSettings)
    for name in ("class_prior", "unknown"):
        if given.get(name) == "":  # This is how a saved model's value is unset.
            given[name] = None
    earlier = saved.settings if saved else ModelSettings()
    parameters = {**(earlier.parameters or {}), **line.parameters}
    settings = dataclasses.replace(earlier, parameters=parameters, **given)
    settings.make_methods()  # A typo should not wait for the images.
    return settings


def _named_inputs(line: CommandLine) -> list[Path]:
    """Lists the files and folders on the command line that no output may replace."""
    flags = ("support", "query", "base_features", "labels")
    places = [line.values[flag] for flag in flags if line.values.get(flag)]
    # A long list of class names is no valid path, and Path.is_file would raise an error for it.
    if os.path.isfile(line.values.get("classes", "")):  # noqa: PTH113
        places.append(line.values["classes"])
    return [*map(user_path, places + line.positional), *line.flagfiles]


def _sources(line: CommandLine, outputs: Outputs, saved: Model | None) -> Sources:
    """Finds the inputs, and checks that the outputs can be made from them and written."""
    outputs.check_places(_named_inputs(line))
    sources = find_sources(
        line.build(Inputs),
        line.positional,
        line.build(Naming),
        line.build(ReadOptions),
        saved,
        needs_items=not outputs.save_model,
    )
    can_start = sources.has_classes or sources.correction_files or outputs.suggest
    has_work = sources.items or (sources.has_classes and outputs.save_model)
    if not can_start or not has_work:
        raise InputError(
            f"Give both --support and --query: {line.program} {USAGE}. With no labels yet, "
            "name the --classes, or let --suggest=20 pick the first rows to label."
        )
    if outputs.sort_into and not isinstance(sources.items, ImageSet):
        raise InputError("--sort_into needs images as --query, and these are features.")
    if saved:  # A model may be saved over itself, since the earlier file is kept.
        outputs = dataclasses.replace(outputs, save_model=None)
    outputs.check_places(list(sources.files()))
    return sources


def _print_input_notes(sources: Sources, network: NetworkChoice) -> None:
    if sources.naming.prompts != Naming().prompts and not sources.naming.class_names:
        print_notes(["There are no --classes, so --prompt has no effect."])
    if (network.backbone or network.weights) and not sources.needs_backbone:
        print_notes(["There are no images, so the backbone has no effect."])
    for images in sources.image_sets:
        print_notes(images.notes)


def _print_task(workflow: Workflow) -> None:
    print(describe_task(workflow), flush=True)
    notes = list(workflow.original.examples.contents.origin.notes)
    if workflow.contents:
        notes += workflow.contents.origin.notes
    print_notes(dict.fromkeys(notes))


def run(line: CommandLine) -> None:
    """Labels the items, and writes the table and whatever else was asked for."""
    inputs, outputs = line.build(Inputs), line.build(Outputs)
    network, cache = line.build(NetworkChoice), line.build(ImageCache)
    if cache.clear_cache:
        cache.clear()
        print(f"Cleared {cache.path}" if cache.path else "There is no cache to clear.")
        if not (inputs.support or inputs.query or inputs.model or line.positional):
            return

    saved = inputs.saved_model()
    settings = _settings(line, saved)
    sources = _sources(line, outputs, saved)
    corrections = sources.read_corrections(settings.unknown)
    _print_input_notes(sources, network)
    line.build(Cache).start()

    if not sources.needs_backbone:
        cache = ImageCache(cache_dir="")
    with cache.open() as store:
        encoder = Encoder(sources.backbone(network), store, showing_batches)
        workflow = sources.start(settings, corrections, encoder)
        _print_task(workflow)
        only_suggests = outputs.suggest and not outputs.save_model and not workflow.can_label
        if not only_suggests:
            workflow.check_can_label()

        if sources.items:
            if workflow.can_label:
                print_notes([*workflow.model.notes_on(workflow.items), *workflow.model.notes()])
            review = Review(workflow, suggestions=outputs.suggest, check=outputs.check)
            writing.write_table(review, outputs)
            if outputs.page:
                writing.write_page(review, outputs.page, sources, store)
            if outputs.sort_into:
                link = outputs.sort_as == "link"
                writing.write_sorted(review, outputs.sort_into, sources, link=link)
        if outputs.save_model:
            writing.write_model(workflow.model, outputs.save_model)
