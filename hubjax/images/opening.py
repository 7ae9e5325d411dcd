"""Loads an image file's pixels upright, within a size limit and whatever its EXIF tags hold."""

import contextlib
import functools
import io
import re
from pathlib import Path

from PIL import ExifTags, Image, ImageFile, UnidentifiedImageError

from hubjax.errors import import_extra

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
IMAGE_SUFFIXES = frozenset(
    f".{s}" for s in " ".join([*_SUFFIXES.values(), "heic heif hif"]).split()
)

MAX_PIXELS = 250_000_000
Image.MAX_IMAGE_PIXELS = MAX_PIXELS  # Pillow's own limit is below a phone's 200 megapixels.
_FULL_SIZE_PIXELS = 179_000_000

_HEIF_BRAND = re.compile(rb"ftyp(he[iv].|m[is]f1(?!.*avi[fs]))", re.DOTALL)
_EXIF_MARK = b"Exif\0\0"
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


@functools.cache
def _register_heif() -> None:
    import_extra("pillow_heif", "An image is in the HEIC format").register_heif_opener()


def _open(path: Path) -> ImageFile.ImageFile:
    with path.open("rb") as file:
        head = file.read(64)
    if _HEIF_BRAND.match(head, 4):
        _register_heif()
        return Image.open(path, formats=["HEIF"])
    try:
        return Image.open(path, formats=list(_SUFFIXES))
    except UnidentifiedImageError:
        if (
            not head.startswith(b"\xff\xd8")
            or (at := (data := path.read_bytes()).find(_EXIF_MARK)) < 0
        ):
            raise
    # Pillow disowns a JPEG for some resolution tags, so it gets the tags only once it is open.
    image = Image.open(io.BytesIO(data.replace(_EXIF_MARK, b"Skip\0\0", 1)), formats=["JPEG"])
    image.info["exif"] = data[at : at + 2**16]
    return image


def _turn(image: Image.Image) -> Image.Transpose | None:
    """Only reads the tags: `ImageOps.exif_transpose` also writes them, and fails on odd ones."""
    with contextlib.suppress(Exception):  # Viewers, too, pass over tags that they cannot read.
        return _TURNS.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    return None


def load_upright(path: Path, least_side: int | None = None) -> tuple[Image.Image, bool]:
    """Returns the image in its own mode, and whether the file has 16 bits to a channel.

    Given a `least_side`, a JPEG may be decoded smaller, which is much quicker.
    """
    with _open(path) as stored:
        if (pixels := stored.width * stored.height) > MAX_PIXELS:
            raise Image.DecompressionBombError
        if least_side:
            stored.draft(None, (least_side, least_side))
        elif pixels > _FULL_SIZE_PIXELS:  # A JPEG then decodes in a sixteenth of the memory.
            stored.draft(None, (stored.width // 4, stored.height // 4))
        deep = stored.mode[0] == "I" or (
            stored.format in ("PNG", "TIFF") and any(";16" in str(t[3]) for t in stored.tile)
        )
        stored.load()
        turn = _turn(stored)
        return stored.copy() if turn is None else stored.transpose(turn), deep
