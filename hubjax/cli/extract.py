"""`hubjax extract`."""

from hubjax.cli.flag_sets import CommandLine, FlagSet
from hubjax.cli.progress import print_notes, printable, showing_batches
from hubjax.cli.runtime import Cache
from hubjax.core.parameters import Configurable, parameter
from hubjax.errors import InputError, unknown_name
from hubjax.extraction.cached import Encoder
from hubjax.extraction.choice import Naming, NetworkChoice
from hubjax.files.paths import user_path
from hubjax.files.store import Store
from hubjax.files.writing import locked
from hubjax.images.image_set import ImageSet
from hubjax.images.splits import ImageSource

USAGE = "--images=DIR --backbone=NAME [--weights=FILE] --output_dir=DIR"
EXAMPLES = (
    "--images=photos/ --backbone=facebook/dinov2-small --output_dir=features/mine",
    "--images=mini/ --weights=model_best.pth.tar --output_dir=features/mini",
)
MAIN_FLAGS = "images backbone weights output_dir splits prompt skip_corrupt precision overwrite"


class Output(Configurable):
    """What to write, and where."""

    output_dir: str | None = parameter(default=None, help="The folder for each SPLIT.npz.")
    splits: str | None = parameter(
        default=None, help="Which of train, val and test, separated by commas. If unset, all."
    )
    overwrite: bool = parameter(
        default=False, help="Replace features of other images, another network or precision."
    )


def flag_set() -> FlagSet:
    """Declares the flags."""
    groups = {"Images:": ImageSource, "Network:": NetworkChoice, "Output:": Output}
    groups["With a text tower, the names for SPLIT_names.npz, if not the labels:"] = Naming
    return FlagSet({**groups, "Where it runs:": Cache}, repeatable=["prompt"])


def _chosen(found: dict[str, ImageSet], wanted: str | None) -> dict[str, ImageSet]:
    names = [name.strip() for name in wanted.split(",")] if wanted else list(found)
    for name in set(names) - found.keys():
        raise unknown_name("split", name, found)
    return {name: found[name] for name in names}


def run(line: CommandLine) -> None:
    """Extracts each split that the output folder lacks."""
    source, output = line.build(ImageSource), line.build(Output)
    naming = line.build(Naming)
    names, prompts, choice = naming.names, naming.prompts, line.build(NetworkChoice)
    choice = choice.or_else(None, names=True) if names else choice
    if not source.images or not output.output_dir:
        raise InputError(f"Give --images and --output_dir: {line.program} {USAGE}")
    found = source.splits()
    splits = _chosen(found, output.splits)
    line.build(Cache).start()
    from hubjax.extraction.feature_folder import FeatureFolder

    backbone, location = choice.loaded, user_path(output.output_dir)
    sizes = f"resize {backbone.preprocessing.resize}, crop {backbone.preprocessing.crop}"
    print(f"Backbone {backbone.name}, weights {backbone.weights}, {sizes}", flush=True)
    folder = FeatureFolder(location, choice.provenance)
    with locked(location, "--output_dir"):
        folder.check_companions(splits, [images.root for images in found.values()])
        options = {"skip_corrupt": source.skip_corrupt, "overwrite": output.overwrite}
        done = [split for split in splits if folder.is_done(split, splits[split], **options)]
        for split, images in splits.items():
            print(printable(f"Read {split}: {images.describe()}"), flush=True)
            print_notes(images.notes)
            labels = names or sorted(set(images.labels or ()))
            if labels and (backbone.text or names or naming.prompt):
                named = Encoder(choice, Store(None, 0)).class_features(labels, prompts)
                path = folder.save_names(split, named, overwrite=output.overwrite)
                print(f"{path}: the features of {len(labels):,} names", flush=True)
            if split in done:
                print(f"{folder.path(split)} is already done.")
                continue
            extractor = choice.extractor
            with showing_batches(images, desc=split) as show:
                skipped = folder.extract(
                    split, images, extractor, skip_corrupt=source.skip_corrupt, progress=show
                )
            kind = f"{len(set(images.labels))} classes" if images.labels else "unlabelled"
            lost = f", {len(skipped):,} skipped" if skipped else ""
            size = f"{len(images) - len(skipped):,} x {extractor.dimensions}"
            print(f"{folder.path(split)}: {size}, {kind}{lost}", flush=True)
