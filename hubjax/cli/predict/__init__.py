"""`hubjax predict`."""

import dataclasses
import os
from pathlib import Path

from hubjax.cli.flag_sets import READING, CommandLine, FlagSet
from hubjax.cli.inputs import describe_input
from hubjax.cli.plugins import OWN_METHODS, Plugins
from hubjax.cli.predict.request import Inputs, Outputs
from hubjax.cli.predict.sources import Source, Sources, find_sources
from hubjax.cli.predict.summary import summarise
from hubjax.cli.predict.writing import check_outputs, save, save_table
from hubjax.cli.progress import print_notes
from hubjax.cli.runtime import Cache
from hubjax.errors import InputError
from hubjax.extraction.cached import ImageCache, thumbnails
from hubjax.extraction.choice import DEFAULT_BACKBONE, DEFAULT_FOR_NAMES, Naming, NetworkChoice
from hubjax.features import Contents, FeatureSet, ReadOptions, load_base
from hubjax.features.class_features import named_supports
from hubjax.files.paths import user_path
from hubjax.files.store import Store
from hubjax.images.image_set import ImageSet
from hubjax.prediction.corrected import CorrectedTask, apply_corrections
from hubjax.prediction.page import Pictures
from hubjax.prediction.review import Review, review
from hubjax.prediction.saved_models import Model, load_model, model_bytes
from hubjax.prediction.sorting import sort_images
from hubjax.prediction.task import Predictor, PredictorSettings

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
    groups = {"The task:": Inputs, "Class names:": Naming, "The results:": Outputs}
    groups |= {"The methods:": PredictorSettings, OWN_METHODS: Plugins}
    groups |= {network: NetworkChoice, READING: ReadOptions}
    groups |= {"The cache of images:": ImageCache, "Where it runs:": Cache}
    flags = FlagSet(
        groups,
        without=["parameters"],
        repeatable=["corrections", "prompt", "plugin"],
        positional=True,
    )
    flags.add_methods()
    return flags


def _settings(line: CommandLine, saved: Model | None) -> PredictorSettings:
    """The flags' settings, over those of a saved model."""
    given = line.values_for(PredictorSettings)
    given |= {name: None for name in ("class_prior", "unknown") if given.get(name) == ""}
    earlier = saved.settings if saved else PredictorSettings()
    parameters = {**(earlier.parameters or {}), **line.parameters}
    settings = dataclasses.replace(earlier, parameters=parameters, **given)
    settings.pipeline()  # A typo should not wait for the images.
    return settings


def _describe(support: FeatureSet | None, query: Contents | None, task: CorrectedTask) -> None:
    if support and len(support.features):
        print(f"Supports  {describe_input(support.contents)}")
    if support and support.named.any():
        print(f"Names     for {support.named.sum():,} of the {len(support.classes):,} classes")
    if query:
        asked = dataclasses.replace(query, features=task.queries)
        print(f"Queries   {describe_input(asked, classes=False)}")
    if task.given or task.relabelled:
        known = support.plain_classes if support else []
        labels = task.support.plain_classes if task.support else []
        new = ", ".join(repr(label) for label in labels if str(label) not in map(str, known))
        counts = f"{len(task.given):,} of the queries and {len(task.relabelled):,} of the supports"
        print(f"Corrected {counts}" + (f"; new classes: {new}" if new else ""))
    print(flush=True)
    print_notes(
        note for part in (support and support.contents, query) if part for note in part.origin.notes
    )


def _pictures(source: Source, names: list[str | int], store: Store) -> Pictures:
    if not isinstance(source, ImageSet):
        return {}
    return thumbnails(ImageSet(source.root, list(map(str, names))), store)


def _write(
    found: Review, predictor: Predictor | None, outputs: Outputs, sources: Sources, store: Store
) -> None:
    """Writes the table and the summary, then any page and sorted images."""
    task, count = found.task, f"{len(found.rows):,}"
    save_table(output := user_path(outputs.output), found)
    done = f"Labelled {count} with {predictor.pipeline.name}" if predictor else f"Listed {count}"
    print(f"{summarise(found)}{done}: {output}", flush=True)
    if outputs.page:
        doubtful = [name for row, name, _ in found.doubtful_supports() if row not in task.query_of]
        pictures = _pictures(sources.query, task.names, store)
        page = found.page(pictures, _pictures(sources.support, doubtful, store))
        save(user_path(outputs.page), page.encode(), "--page")
        print(f"Check them on {outputs.page}")
    if outputs.sort_into and isinstance(sources.query, ImageSet):
        rows = [row for row in found.rows if row.label is not None]
        paths = [sources.query.root / str(row.name) for row in rows]
        labels, link = [str(row.label) for row in rows], outputs.sort_as == "link"
        added = sort_images(user_path(outputs.sort_into), paths, labels, link)
        print(f"Sorted {len(rows):,} images into {outputs.sort_into}; {added:,} are new there")


def _list_inputs(line: CommandLine, saved: Model | None) -> Sources:
    """Finds the inputs, and checks that the outputs can be made from them and written."""
    inputs, outputs, options = line.build(Inputs), line.build(Outputs), line.build(ReadOptions)
    queries = [*filter(None, [inputs.query]), *line.positional]
    named = [inputs.support, *queries, inputs.base_features, options.labels]
    # A long list of names is no valid path, which only this test takes calmly.
    if os.path.isfile(classes := line.values.get("classes", "")):  # noqa: PTH113
        named.append(classes)
    named_paths = [*map(user_path, filter(None, named)), *line.flagfiles]
    check_outputs(outputs, named_paths)
    only_supports = bool(outputs.save_model)
    sources = find_sources(
        inputs, queries, options, saved and saved.support, only_supports=only_supports
    )
    has_classes = sources.support or sources.names or line.build(Naming).class_names
    can_start = has_classes or inputs.corrections or outputs.suggest
    if not can_start or not (sources.query or (has_classes and only_supports)):
        raise InputError(
            f"Give both --support and --query: {line.program} {USAGE}. With no labels yet, "
            "name the --classes, or let --suggest=20 pick the first rows to label."
        )
    if outputs.sort_into and not isinstance(sources.query, ImageSet):
        raise InputError("--sort_into needs images as --query, and these are features.")
    # Corrections may be an earlier output, and a model may be saved again: both are kept.
    replaceable = dataclasses.replace(outputs, save_model=None) if saved else outputs
    check_outputs(replaceable, list(sources.files()))
    return sources


def _model(
    task: CorrectedTask, settings: PredictorSettings, sources: Sources, saved: Model | None
) -> Model | None:
    if not task.support:
        return None
    if saved:
        base = load_base(sources.base, task.support) if sources.base else saved.base
        return saved._replace(settings=settings, support=task.support, base=base)
    return Model(settings, task.support, load_base(sources.base, task.support))


def _predictor(model: Model | None, outputs: Outputs) -> Predictor | None:
    """None while there are fewer than two classes, if suggestions are all that is wanted."""
    if outputs.suggest and not outputs.save_model and (not model or len(model.support.classes) < 2):
        return None
    if not model:
        raise InputError("No row has a label. Label examples of two classes or more.")
    return model.predictor()


def run(line: CommandLine) -> None:
    """Labels the queries, and writes the table and whatever else was asked for."""
    inputs, outputs, cache = line.build(Inputs), line.build(Outputs), line.build(ImageCache)
    if cache.clear_cache:
        cache.clear()
        print(f"Cleared {cache.path}" if cache.path else "There is no cache to clear.")
        if not (inputs.support or inputs.query or inputs.model or line.positional):
            return
    if inputs.support and inputs.model:
        raise InputError("Give --support or --model, not both. --corrections adds to a model.")
    naming = line.build(Naming)
    if inputs.class_features and naming.classes:
        raise InputError("Give --classes or --class_features, not both.")
    saved = load_model(user_path(inputs.model)) if inputs.model else None
    settings, sources = _settings(line, saved), _list_inputs(line, saved)
    files: list[Path] = [user_path(path) for path in inputs.corrections or () if path]
    saved_classes = saved.support.plain_classes if saved else []
    corrections = sources.corrections(
        files, [settings.unknown, *naming.class_names, *saved_classes]
    )
    if naming.prompts != Naming().prompts and not naming.class_names:
        print_notes(["There are no --classes, so --prompt has no effect."])
    line.build(Cache).start()

    encodes = naming.class_names or any(isinstance(part, ImageSet) for part in sources)
    with (cache if encodes else ImageCache(cache_dir="")).open() as store:
        encoder = sources.encoder(line.build(NetworkChoice), naming, store)
        added = set(corrections.queries.values()) - {str(settings.unknown)}
        saved_texts = [label for label in saved_classes if isinstance(label, str)]
        names = sources.class_features(encoder, naming, [*saved_texts, *sorted(added)])
        labelled, query = sources.features(encoder, skip_corrupt=inputs.skip_corrupt)
        saved_class_features = saved.support.labelled_class_features if saved else None
        support = FeatureSet.from_contents(labelled, saved_class_features) if labelled else None
        support = named_supports(support, names) if names else support
        task = apply_corrections(support, query, corrections, settings.unknown)
        _describe(support, query, task)
        model = _model(task, settings, sources, saved)
        predictor = _predictor(model, outputs)
        if query:
            print_notes(predictor.notes(task.queries) if predictor else [])
            found = review(
                task, predictor, settings.unknown, suggestions=outputs.suggest, check=outputs.check
            )
            _write(found, predictor, outputs, sources, store)
        if model and outputs.save_model:
            save(user_path(outputs.save_model), model_bytes(model), "--save_model")
            print(f"Saved the model as {outputs.save_model}")
