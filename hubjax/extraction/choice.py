"""The flags that choose a backbone. Flax is imported only once one is needed."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from hubjax.cli.progress import print_notes, progress_bar
from hubjax.core.parameters import Configurable, parameter
from hubjax.errors import InputError
from hubjax.features import Contents
from hubjax.images.decoding import SHOWN_WARNINGS, more_warnings
from hubjax.images.image_set import ImageSet
from hubjax.runtime.compiling import PRECISION_HELP, Precision

if TYPE_CHECKING:
    from hubjax.backbones import Backbone
    from hubjax.extraction.extractor import Batch, Extractor

BACKBONES = (
    "conv4, resnet18, resnet50, wrn28_10, wrn28_10_s2m2, mobilenet, densenet121, "
    "timm/resnet18.a1_in1k or facebook/dinov2-small"
)


class NetworkChoice(Configurable):
    """A backbone, its weights and its preprocessing."""

    backbone: str | None = parameter(
        default=None, help=f"One of {BACKBONES}. If unset, the weights tell."
    )
    weights: str | None = parameter(
        default=None,
        help="A checkpoint, a folder with one, a folder of `hubjax train`, or random. The last "
        "two backbones come from Hugging Face if this is unset.",
    )
    checkpoint: Literal["best", "last"] = parameter(
        default="best", help="Which weights of a `hubjax train` folder."
    )
    resize: int | None = parameter(
        default=None, help="The shorter side after resizing. If unset, as the backbone's authors."
    )
    crop: int | None = parameter(default=None, help="The side of the centre crop; likewise.")
    keep_aspect: bool | None = parameter(
        default=None, help="Whether resizing keeps the aspect; likewise."
    )
    batch_size: int | None = parameter(
        default=None, at_least=1, help="Images on each device at a time. If unset, it is sized."
    )
    precision: Precision = parameter(default="exact", help=PRECISION_HELP, added=True)

    @functools.cached_property
    def loaded(self) -> "Backbone":
        """The backbone, with any changes to its preprocessing."""
        from hubjax.backbones import load_backbone

        backbone = load_backbone(self.backbone, self.weights, checkpoint=self.checkpoint)
        changes = {name: getattr(self, name) for name in ("resize", "crop", "keep_aspect")}
        given = {name: value for name, value in changes.items() if value is not None}
        preprocessing = dataclasses.replace(backbone.preprocessing, **given)
        return dataclasses.replace(backbone, preprocessing=preprocessing)

    @property
    def provenance(self) -> dict[str, Any]:
        """What is saved with the features about how they were made."""
        return {**self.loaded.provenance, "precision": self.precision}

    @functools.cached_property
    def extractor(self) -> "Extractor":
        """The backbone, on the devices."""
        from hubjax.extraction.extractor import Extractor

        backbone = self.loaded
        return Extractor(backbone.network, backbone.preprocessing, self.batch_size, self.precision)

    def features_of(self, images: ImageSet, *, skip_corrupt: bool) -> Contents:
        """The images' features, in memory."""
        print_notes(images.notes)
        parts, batches = [], self.extractor.batches(images, skip_corrupt=skip_corrupt)
        with contextlib.closing(batches), showing_batches(images) as show:
            for batch in batches:
                parts.append(batch.features)
                show(batch)
        features = np.vstack(parts)
        if not (kept := ~np.isnan(features[:, 0])).any():
            raise InputError(f"None of the images in {images.root} can be read.")
        return Contents(
            features=features[kept],
            labels=None if images.labels is None else np.array(images.labels)[kept],
            names=np.array(images.names)[kept],
            provenance=self.provenance,
            source=str(images.root),
        )


@contextlib.contextmanager
def showing_batches(images: ImageSet, **options: Any) -> Iterator[Callable[["Batch"], None]]:
    """Yields what advances a bar, and names each corrupt image and the first few dark ones."""
    warned = 0

    def show(batch: "Batch") -> None:
        nonlocal warned
        print_notes([*batch.notes, *batch.warnings[: max(SHOWN_WARNINGS - warned, 0)]])
        warned += len(batch.warnings)
        bar.update(batch.rows.stop - bar.n)

    with progress_bar(len(images), "images", **options) as bar:
        yield show
    print_notes(more_warnings(warned))
