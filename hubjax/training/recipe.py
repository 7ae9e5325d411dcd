"""What decides a training run. The flags of `hubjax train` come from these fields."""

import dataclasses
from typing import Literal

import optax

from hubjax.core.parameters import Configurable, parameter
from hubjax.errors import InputError
from hubjax.images.preprocessing import LARGEST_SIDE, SMALLEST_SIDE, Preprocessing
from hubjax.runtime.compiling import PRECISION_HELP, Precision

_ENLARGEMENT = 1.15
_RATE_DROP = 0.1


class Recipe(Configurable):
    """The settings of a training run. The defaults are those of LaplacianShot's ResNet-18."""

    backbone: str = parameter(default="resnet18", help="The architecture; as in `hubjax extract`.")
    objective: Literal["cross_entropy", "rotation", "mixup"] = parameter(
        default="cross_entropy", help="Smoothed cross-entropy, or S2M2's first or second stage."
    )
    start_from: str | None = parameter(
        default=None,
        help="A checkpoint, or a folder of `hubjax train`, whose last weights to start from. If "
        "unset: random, or for a backbone from Hugging Face its own.",
    )
    epochs: int = parameter(default=90, at_least=1, help="Passes over the train split.")
    batch_size: int = parameter(default=256, at_least=2, help="Images in a step, on all devices.")
    optimiser: Literal["sgd", "adam"] | None = parameter(
        default=None, help="If unset: sgd with momentum 0.9 for cross_entropy, and adam for S2M2."
    )
    learning_rate: float | None = parameter(
        default=None, above=0, help="If unset: 0.1 for sgd, and 0.001 for adam."
    )
    weight_decay: float | None = parameter(
        default=None, at_least=0, help="On all parameters. If unset: 1e-4 for sgd, and 0 for adam."
    )
    rate_drops: str | None = parameter(
        default=None,
        help="The epochs after which the rate falls tenfold, such as 30,60; if empty, none. If "
        "unset: after 50% and 75% of the steps for sgd, and never for adam.",
    )
    label_smoothing: float = parameter(
        default=0.1, at_least=0, below=1, help="For cross_entropy: the other classes' share."
    )
    mixup_concentration: float = parameter(
        default=2.0, above=0, help="For mixup: λ is drawn from Beta(this, this)."
    )
    image_size: int | None = parameter(
        default=None,
        at_least=SMALLEST_SIDE,
        at_most=LARGEST_SIDE // 2,
        help="The side of the network's input. If unset: the backbone's, mostly 84.",
    )
    augment: bool = parameter(default=True, help="Random crops, colour jitter and flips.")
    jitter: float = parameter(
        default=0.4, at_least=0, at_most=1, help="The range of brightness, contrast and saturation."
    )
    validate_every: int = parameter(
        default=4,
        at_least=0,
        help="Epochs between validations, of which the last epoch has one too. With 0 there are "
        "none, and the last weights count as the best.",
    )
    validation_episodes: int = parameter(default=500, at_least=1, help="One-shot episodes.")
    validation_ways: int = parameter(default=5, at_least=2, help="Classes in each of them.")
    validation_queries: int = parameter(default=15, at_least=1, help="Queries of each class.")
    seed: int = parameter(default=0, at_least=0, below=2**32, help="Seeds everything.")
    precision: Precision = parameter(default="fast", help=PRECISION_HELP)

    def preprocessing(self, usual: Preprocessing) -> Preprocessing:
        """Returns the backbone's `usual` evaluation preprocessing at this recipe's size."""
        if (size := self.image_size or usual.crop) == usual.crop:
            return usual
        return dataclasses.replace(usual, crop=size, resize=int(_ENLARGEMENT * size))

    def schedule(self, steps_per_epoch: int) -> optax.Schedule:
        """Returns the learning rate as a function of the step."""
        if self.rate_drops is None:
            drops = [self.epochs / 2, 3 * self.epochs / 4] if self._is_sgd else []
        else:
            parts = self.rate_drops.split(",") if self.rate_drops else []
            if not all(part.strip().isdecimal() for part in parts):
                raise InputError(f"rate_drops must be epochs like 30,60, not {self.rate_drops!r}.")
            drops = [float(part) for part in parts if int(part) < self.epochs]
        rate = self.learning_rate or (0.1 if self._is_sgd else 1e-3)
        scales = {round(epoch * steps_per_epoch): _RATE_DROP for epoch in drops}
        return optax.piecewise_constant_schedule(rate, scales)

    @property
    def _is_sgd(self) -> bool:
        return self.optimiser == "sgd" if self.optimiser else self.objective == "cross_entropy"

    def transformation(self, steps_per_epoch: int) -> optax.GradientTransformation:
        """Builds the optimiser. As in PyTorch, the weight decay is added to the gradient."""
        rate, usual_decay = self.schedule(steps_per_epoch), 1e-4 if self._is_sgd else 0.0
        decay = usual_decay if self.weight_decay is None else self.weight_decay
        update = optax.sgd(rate, momentum=0.9) if self._is_sgd else optax.adam(rate)
        return optax.chain(optax.add_decayed_weights(decay), update)
