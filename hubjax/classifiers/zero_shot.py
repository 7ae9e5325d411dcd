"""Zero-shot classification (Radford et al., CLIP, ICML 2021)."""

from typing import ClassVar

from jax import Array

from hubjax.classifiers.from_names import FromNames
from hubjax.core.context import Context
from hubjax.core.records import Classified


class ZeroShot(FromNames, name="zero_shot"):
    """Gives each query the class whose features are nearest in angle."""

    title: ClassVar[str] = "Zero-shot"
    paper: ClassVar[str] = "radford2021learning"
    uses_supports: ClassVar[bool] = False

    def __call__(self, z: Array, support_labels: Array, context: Context) -> Classified:
        episode = self.episode(z, support_labels, context)
        return Classified(episode.zero_shot.T, scores=episode.logits.T)
