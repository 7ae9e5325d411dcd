"""The settings that choose a backbone. Flax is imported only once one is needed."""

import dataclasses
import functools
from typing import TYPE_CHECKING, Any, Literal, Self

from hubjax.core.parameters import Configurable, parameter
from hubjax.files.paths import user_path
from hubjax.runtime.compiling import PRECISION_HELP, Precision

if TYPE_CHECKING:
    from hubjax.backbones import Backbone
    from hubjax.extraction.extractor import Extractor

DEFAULT_BACKBONE = "facebook/dinov2-small"
BACKBONES = (
    "conv4, resnet18, resnet50, wrn28_10, wrn28_10_s2m2, mobilenet, densenet121, "
    "timm/resnet18.a1_in1k or facebook/dinov2-small"
)

_SIZES = ("resize", "crop", "keep_aspect")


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

    def or_else(self, provenance: dict[str, Any] | None) -> Self:
        """Unless it names a network, chooses the one that made some features, or the default."""
        if self.backbone or self.weights:
            return self
        if not provenance:
            return dataclasses.replace(self, backbone=DEFAULT_BACKBONE)
        sizes = provenance.get("preprocessing") or {}
        unset: Any = {name: sizes.get(name) for name in _SIZES if getattr(self, name) is None}
        weights = str(provenance.get("weights_path") or provenance.get("weights"))
        return dataclasses.replace(
            self,
            backbone=provenance.get("backbone"),
            weights=None if weights.startswith("https://") else weights,
            checkpoint=provenance.get("checkpoint", self.checkpoint),
            **unset,
        )

    @functools.cached_property
    def loaded(self) -> "Backbone":
        """The backbone, with any changes to its preprocessing."""
        from hubjax.backbones import load_backbone

        backbone = load_backbone(self.backbone, self.weights, checkpoint=self.checkpoint)
        changes = {name: getattr(self, name) for name in _SIZES}
        given = {name: value for name, value in changes.items() if value is not None}
        preprocessing = dataclasses.replace(backbone.preprocessing, **given)
        return dataclasses.replace(backbone, preprocessing=preprocessing)

    @property
    def provenance(self) -> dict[str, Any]:
        """What is saved with the features about how they were made."""
        found = {**self.loaded.provenance, "precision": self.precision}
        if (path := user_path(self.weights or self.backbone or "")).exists() and self.loaded.files:
            found |= {"weights_path": str(path.absolute()), "checkpoint": self.checkpoint}
        return found

    @functools.cached_property
    def extractor(self) -> "Extractor":
        """The backbone, on the devices."""
        from hubjax.extraction.extractor import Extractor

        backbone = self.loaded
        return Extractor(backbone.network, backbone.preprocessing, self.batch_size, self.precision)
