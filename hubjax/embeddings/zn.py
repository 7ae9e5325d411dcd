"""Z-score normalisation (Fei et al., ICCV 2021)."""

from typing import ClassVar

from jax import Array

from hubjax.core.context import Context
from hubjax.core.methods import Embedding
from hubjax.core.records import Embedded
from hubjax.math.geometry import normalize


class ZN(Embedding, name="zn"):
    """Gives the coordinates of each vector mean 0 and standard deviation 1."""

    title: ClassVar[str] = "ZN"
    paper: ClassVar[str] = "fei2021z"
    keeps_axes: ClassVar[bool] = True

    def __call__(self, x: Array, support_labels: Array, context: Context) -> Embedded:
        return Embedded(normalize(x - x.mean(1, keepdims=True)) * (x.shape[1] - 1) ** 0.5)
