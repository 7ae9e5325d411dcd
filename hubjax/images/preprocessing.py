"""Resizing, cropping and standardising, as each network was evaluated."""

from typing import TYPE_CHECKING, Literal

import numpy as np
from PIL import Image

from hubjax.core.parameters import Configurable, parameter
from hubjax.errors import InputError

if TYPE_CHECKING:  # The processes that decode do without JAX.
    from jax import Array

MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
SMALLEST_SIDE, LARGEST_SIDE = 16, 2048

_MAX_ASPECT = 50


def cropped(image: Image.Image, box: tuple[int, int, int, int]) -> Image.Image:
    """Cuts out (left, top, right, bottom). `Image.crop` would apply Pillow's own size limit."""
    left, top, right, bottom = box
    if box == (0, 0, *image.size):
        return image
    part = Image.new(image.mode, (right - left, bottom - top), None)
    part.paste(image, (-left, -top))
    return part


class Preprocessing(Configurable):
    """A resize and a centre crop. The default is that of noHub, LaplacianShot and TIM."""

    resize: int = parameter(default=96, help="The shorter side after resizing.")
    crop: int = parameter(default=84, help="The side of the centre crop.")
    keep_aspect: bool = parameter(default=True, help="If not, both sides become `resize`.")
    interpolation: Literal["bilinear", "bicubic"] = parameter(
        default="bilinear", help="Pillow's filter, which is antialiased."
    )
    odd_margin: Literal["even", "down"] = parameter(
        default="even", help="How half of an odd margin rounds: as torchvision, or as transformers."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if not SMALLEST_SIDE <= self.crop <= self.resize <= LARGEST_SIDE:
            raise InputError(
                f"crop is {self.crop} and resize is {self.resize}. Choose them so that "
                f"{SMALLEST_SIDE} ≤ crop ≤ resize ≤ {LARGEST_SIDE}."
            )

    def _centre(self, image: Image.Image, width: int, height: int) -> Image.Image:
        """Cuts out the middle of an image."""
        across, down = image.width - width, image.height - height
        if self.odd_margin == "even":
            left, top = round(across / 2), round(down / 2)
        else:
            left, top = across // 2, down // 2
        return cropped(image, (left, top, left + width, top + height))

    def __call__(self, image: Image.Image) -> np.ndarray:
        """Resizes and crops an image to (crop, crop, 3) bytes."""
        width = height = self.resize
        if self.keep_aspect:
            shorter = min(image.size)
            # A thin strip would be enlarged to gigabytes, only to be cropped.
            longest = _MAX_ASPECT * shorter
            image = self._centre(image, min(image.width, longest), min(image.height, longest))
            width, height = (self.resize * side // shorter for side in image.size)
        resized = image.resize((width, height), Image.Resampling[self.interpolation.upper()])
        return np.asarray(self._centre(resized, self.crop, self.crop))


def standardise(pixels: "Array") -> "Array":
    """Standardises (..., 3) bytes with ImageNet's mean and deviation, as float32."""
    mean, deviation = np.array([MEAN, DEVIATION], np.float32)
    return (pixels / np.float32(255) - mean) / deviation
