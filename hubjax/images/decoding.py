"""Opens an image as upright 8-bit RGB, however it was saved."""

import struct
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from hubjax.errors import InputError

# Raster formats only: Pillow would hand PostScript to an interpreter.
_SUFFIXES = {
    "JPEG": "jpg jpeg jpe jfif",
    "PNG": "png",
    "BMP": "bmp",
    "GIF": "gif",
    "TIFF": "tif tiff",
    "WEBP": "webp",
    "PPM": "ppm pgm pbm pnm",
    "AVIF": "avif",
    "JPEG2000": "jp2",
}
IMAGE_SUFFIXES = frozenset(f".{s}" for suffixes in _SUFFIXES.values() for s in suffixes.split())

_ERRORS = (OSError, SyntaxError, ValueError, EOFError, struct.error, Image.DecompressionBombError)


class CorruptImageError(InputError):
    """An image cannot be read."""

    def skip_or_raise(self, skip_corrupt: bool) -> str:
        """Returns a note that the image is skipped, or raises unless `skip_corrupt`."""
        if not skip_corrupt:
            raise InputError(f"{self} Replace it, or pass --skip_corrupt.") from None
        return f"{self} It is skipped."


def _eight_bits(image: Image.Image) -> Image.Image:
    """Scales 16-bit and floating-point values to 8 bits, where Pillow would clip them."""
    white = 1.0 if image.mode == "F" else 65535
    values = np.asarray(image, np.float64)
    if not 0 <= values.min() <= values.max() <= white:
        raise ValueError(f"its values are not between 0 and {white}")
    return Image.fromarray(np.rint(values * (255 / white)).astype(np.uint8))


def open_rgb(path: Path) -> Image.Image:
    """Opens an image as a viewer shows it. What is transparent becomes white."""
    try:
        with Image.open(path, formats=list(_SUFFIXES)) as stored:
            image = ImageOps.exif_transpose(stored)
        if image.mode[0] in "IF":
            image = _eight_bits(image)
        if image.has_transparency_data:
            white = Image.new("RGBA", image.size, "white")
            image = Image.alpha_composite(white, image.convert("RGBA"))
        return image if image.mode == "RGB" else image.convert("RGB")
    except _ERRORS as error:
        unknown = isinstance(error, UnidentifiedImageError)
        reason = "it is not an image" if unknown else getattr(error, "strerror", None) or error
        raise CorruptImageError(f"Cannot read {path}: {str(reason).rstrip('.')}.") from None
