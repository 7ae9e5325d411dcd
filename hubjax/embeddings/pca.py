"""Projection on principal components."""

from typing import Literal

from jax import Array

from hubjax.core.context import NO_BASE, BaseStatistic, Context, Task
from hubjax.core.methods import Embedding
from hubjax.core.parameters import parameter
from hubjax.core.records import Embedded
from hubjax.math.geometry import matmul, principal_coordinates


class PCA(Embedding, name="pca"):
    """Keeps the leading principal components, without whitening or normalising."""

    dimensions: int = parameter(
        default=64, at_least=1, help="How many components, if the features have as many."
    )
    basis: Literal["base", "episode"] = parameter(
        default="base", help="The components of the base features, or of the centred episode."
    )

    def __call__(self, x: Array, support_labels: Array, context: Context) -> Embedded:
        if self.basis == "base" and context.base.components is not None:
            return Embedded(matmul(x, context.base.components[:, : self.dimensions]))
        return Embedded(principal_coordinates(x - x.mean(0), self.dimensions))

    def base_statistics(self) -> tuple[BaseStatistic, ...]:
        return ("components",) if self.basis == "base" else ()

    def notes(self, task: Task) -> list[str]:
        if self.basis == "base" and not task.has_base:
            return [f"{NO_BASE}, so it uses each episode's own components."]
        return []
