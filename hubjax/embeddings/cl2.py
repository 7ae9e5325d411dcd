"""Centred L2 normalisation (Wang et al., SimpleShot, 2019)."""

from typing import ClassVar, Literal

from jax import Array

from hubjax.core.context import NO_BASE, BaseStatistic, Context, Task
from hubjax.core.methods import Embedding
from hubjax.core.parameters import parameter
from hubjax.core.records import Embedded
from hubjax.math.geometry import normalize


class CL2(Embedding, name="cl2"):
    """Subtracts a mean, then scales to unit length."""

    title: ClassVar[str] = "CL2"
    paper: ClassVar[str] = "wang2019simpleshot"
    keeps_axes: ClassVar[bool] = True

    centre: Literal["base", "episode", "vector"] = parameter(
        default="base",
        help="Subtract the mean of the base features, of the episode, or of each vector's own "
        "coordinates.",
    )

    def __call__(self, x: Array, support_labels: Array, context: Context) -> Embedded:
        if self.centre == "vector":
            return Embedded(normalize(x - x.mean(1, keepdims=True)))
        mean = context.base.mean if self.centre == "base" else None
        return Embedded(normalize(x - (x.mean(0) if mean is None else mean)))

    def embed_classes(self, x: Array, support_labels: Array, context: Context) -> Array:
        """Centres the class features on their own mean, since texts lie apart from images."""
        rows = context.class_features
        assert rows is not None
        if self.centre == "vector":
            return self(rows, support_labels, context).points
        return normalize(rows - rows.mean(0, where=rows.any(1, keepdims=True)))

    def base_statistics(self) -> tuple[BaseStatistic, ...]:
        return ("mean",) if self.centre == "base" else ()

    def notes(self, task: Task) -> list[str]:
        if self.centre == "base" and not (task.has_base or task.stored_mean):
            return [f"{NO_BASE}, so it subtracts each episode's own mean."]
        return []
