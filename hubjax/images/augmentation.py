"""The augmentation of base training (Wang et al., SimpleShot, 2019)."""

import math

import numpy as np
from PIL import Image, ImageEnhance

from hubjax.images.preprocessing import cropped

_AREAS = (0.08, 1.0)
_WIDEST = 4 / 3
_CROP_TRIES = 10


def random_box(width: int, height: int, rng: np.random.Generator) -> tuple[int, int, int, int]:
    """Draws (left, top, right, bottom): 8% to 100% of the area, with an aspect of 3/4 to 4/3."""
    for _ in range(_CROP_TRIES):
        area, aspect = width * height * rng.uniform(*_AREAS), _WIDEST ** rng.uniform(-1, 1)
        across, down = round(math.sqrt(area * aspect)), round(math.sqrt(area / aspect))
        if 0 < across <= width and 0 < down <= height:
            left, top = int(rng.integers(width - across + 1)), int(rng.integers(height - down + 1))
            return left, top, left + across, top + down
    # No draw fitted, so the image is long and thin. Take its middle.
    across, down = min(width, round(height * _WIDEST)), min(height, round(width * _WIDEST))
    left, top = (width - across) // 2, (height - down) // 2
    return left, top, left + across, top + down


def augment(image: Image.Image, size: int, jitter: float, rng: np.random.Generator) -> np.ndarray:
    """Crops at random, jitters the colours and perhaps mirrors. Returns (size, size, 3) bytes."""
    image = cropped(image, random_box(*image.size, rng))
    image = image.resize((size, size), Image.Resampling.BILINEAR)
    for enhancer in (ImageEnhance.Brightness, ImageEnhance.Contrast, ImageEnhance.Color):
        image = enhancer(image).enhance(rng.uniform(1 - jitter, 1 + jitter))
    return np.asarray(image)[:, :: rng.choice([1, -1])]
