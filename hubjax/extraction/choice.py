"""The settings that choose a backbone. Flax is imported only once one is needed."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, Self

from hubjax.core.parameters import Configurable, parameter
from hubjax.features.class_names import DEFAULT_PROMPT, prompted, read_class_names
from hubjax.files.paths import user_path
from hubjax.runtime.compiling import PRECISION_HELP, Precision

if TYPE_CHECKING:
    from hubjax.backbones import Backbone
    from hubjax.extraction.extractor import Extractor

DEFAULT_BACKBONE = "facebook/dinov2-small"
DEFAULT_FOR_NAMES = "google/siglip-base-patch16-224"
BACKBONES = "conv4, resnet12, resnet18, resnet50, wrn28_10, wrn28_10_s2m2, mobilenet, densenet121"
_SIZES = ("resize", "crop", "keep_aspect")


class Naming(Configurable):
    """Class names, for a backbone that has a text tower."""

    classes: str | Sequence[str] | None = parameter(
        default=None, help="Class names, separated by commas, or a file with one on each line."
    )
    prompt: Sequence[str] | None = parameter(
        default=None,
        help=f"A text in which {{}} stands for the name; if unset, {DEFAULT_PROMPT!r}. Repeatable: "
        "the prompts are averaged.",
    )

    @functools.cached_property
    def prompts(self) -> list[str]:
        """The prompts, checked."""
        if isinstance(self.prompt, str):
            prompts = [self.prompt]
        else:
            prompts = list(self.prompt or [DEFAULT_PROMPT])
        prompted([], prompts)  # Raises if a prompt has no place for the name.
        return prompts

    @functools.cached_property
    def class_names(self) -> list[str]:
        """The names that `classes` gives; empty if it is unset."""
        if self.classes is None or self.classes == "":
            return []
        return read_class_names(self.classes)


class BackboneChoice(Configurable):
    """A backbone, its weights and its preprocessing."""

    backbone: str | None = parameter(
        default=None,
        help="A SigLIP, CLIP, DINOv2, ViT or timm ResNet, by Hugging Face name or folder. Or, with "
        f"--weights, one of {BACKBONES}. If unset, the weights tell.",
    )
    weights: str | None = parameter(
        default=None,
        help="A checkpoint, a folder with one, a folder of `hubjax train`, or random. If unset, "
        "the model's own.",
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


class NetworkChoice(BackboneChoice):
    """A backbone, and how it is run."""

    batch_size: int | None = parameter(
        default=None, at_least=1, help="Images on each device at a time. If unset, it is sized."
    )
    precision: Precision = parameter(default="exact", help=PRECISION_HELP)

    def with_default(
        self, provenance: dict[str, Any] | None = None, *, needs_text: bool = False
    ) -> Self:
        """Fills in a network, if the user chose none.

        Args:
            provenance: That of features which the new ones must match. Their network is taken.
            needs_text: Whether class names are to be encoded, so that the default backbone must
                have a text tower.
        """
        if self.backbone or self.weights:
            return self
        if not provenance:
            backbone = DEFAULT_FOR_NAMES if needs_text else DEFAULT_BACKBONE
            return dataclasses.replace(self, backbone=backbone)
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
        path = user_path(self.weights or self.backbone or "")
        if path.exists() and self.loaded.files:
            found |= {"weights_path": str(path.absolute()), "checkpoint": self.checkpoint}
        return found

    @functools.cached_property
    def extractor(self) -> "Extractor":
        """The backbone, on the devices."""
        from hubjax.extraction.extractor import Extractor

        backbone = self.loaded
        return Extractor(backbone.network, backbone.preprocessing, self.batch_size, self.precision)
