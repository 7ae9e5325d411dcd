"""`hubjax extract`."""

import functools
from typing import TYPE_CHECKING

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

if TYPE_CHECKING:
    from hubjax.extraction.feature_folder import FeatureFolder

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
    groups = {
        "Images:": ImageSource,
        "Network:": NetworkChoice,
        "Output:": Output,
        "With a text tower, the names for SPLIT_names.npz, if not the labels:": Naming,
        "Where it runs:": Cache,
    }
    return FlagSet(groups, repeatable=["prompt"])


def _chosen_splits(available: dict[str, ImageSet], wanted: str | None) -> dict[str, ImageSet]:
    """Picks the splits that `--splits` lists."""
    if not wanted:
        return available
    splits = [split.strip() for split in wanted.split(",")]
    unknown = [split for split in splits if split not in available]
    if unknown:
        raise unknown_name("split", unknown[0], available)
    return {split: available[split] for split in splits}


def _extract_class_features(
    folder: "FeatureFolder",
    split: str,
    images: ImageSet,
    choice: NetworkChoice,
    naming: Naming,
    *,
    overwrite: bool,
) -> None:
    """Saves the features of a split's class names, if the backbone can or the user asks."""
    class_names = naming.class_names or sorted(set(images.labels or ()))
    is_wanted = choice.loaded.text or naming.class_names or naming.prompt
    if class_names and is_wanted:
        class_features = Encoder(choice, Store(None, 0)).class_features(class_names, naming.prompts)
        path = folder.save_class_features(split, class_features, overwrite=overwrite)
        print(f"{path}: the features of {len(class_names):,} names", flush=True)


def _extract_images(
    folder: "FeatureFolder", split: str, images: ImageSet, choice: NetworkChoice, skip_corrupt: bool
) -> None:
    """Saves the features of a split's images, and says what was written."""
    watch = functools.partial(showing_batches, desc=split)
    extractor = choice.extractor
    skipped = folder.extract(split, images, extractor, skip_corrupt=skip_corrupt, watch=watch)
    facts = [f"{len(images) - len(skipped):,} x {extractor.dimensions}"]
    facts.append(f"{len(set(images.labels))} classes" if images.labels else "unlabelled")
    if skipped:
        facts.append(f"{len(skipped):,} skipped")
    print(f"{folder.path(split)}: {', '.join(facts)}", flush=True)


def run(line: CommandLine) -> None:
    """Extracts each split that the output folder lacks."""
    source, output = line.build(ImageSource), line.build(Output)
    naming, choice = line.build(Naming), line.build(NetworkChoice)
    # Reading them checks both, before the network is loaded.
    class_names, _ = naming.class_names, naming.prompts
    if class_names:
        choice = choice.with_default(needs_text=True)
    if not source.images or not output.output_dir:
        raise InputError(f"Give --images and --output_dir: {line.program} {USAGE}")
    available = source.splits()
    splits = _chosen_splits(available, output.splits)
    line.build(Cache).start()
    from hubjax.extraction.feature_folder import FeatureFolder  # Flax is slow to import.

    backbone, location = choice.loaded, user_path(output.output_dir)
    sizes = f"resize {backbone.preprocessing.resize}, crop {backbone.preprocessing.crop}"
    print(f"Backbone {backbone.name}, weights {backbone.weights}, {sizes}", flush=True)
    folder = FeatureFolder(location, choice.provenance)
    skip_corrupt, overwrite = source.skip_corrupt, output.overwrite
    with locked(location, "--output_dir"):
        # Every conflict with what the folder holds is found before any image is read.
        folder.check_other_splits(splits, [images.root for images in available.values()])
        is_done = {
            split: folder.is_done(split, images, skip_corrupt=skip_corrupt, overwrite=overwrite)
            for split, images in splits.items()
        }
        for split, images in splits.items():
            print(printable(f"Read {split}: {images.describe()}"), flush=True)
            print_notes(images.notes)
            _extract_class_features(folder, split, images, choice, naming, overwrite=overwrite)
            if is_done[split]:
                print(f"{folder.path(split)} is already done.")
            else:
                _extract_images(folder, split, images, choice, skip_corrupt)
