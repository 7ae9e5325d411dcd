import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from hubjax.images.augmentation import augment, random_box
from hubjax.images.decoding import CorruptImageError, open_rgb
from hubjax.images.preprocessing import Preprocessing

GREY = np.arange(240, dtype=np.uint8).reshape(12, 20)
RGB = np.dstack([GREY] * 3)


@pytest.mark.parametrize(
    ("name", "image"),
    [
        ("grey.png", Image.fromarray(GREY)),
        ("palette.gif", Image.fromarray(GREY).convert("P")),
        ("cmyk.tif", Image.fromarray(RGB).convert("CMYK")),
        ("alpha.png", Image.fromarray(RGB).convert("RGBA")),
        ("grey_alpha.png", Image.fromarray(GREY).convert("LA")),
        ("sixteen.png", Image.fromarray(GREY.astype(np.uint16) * 257)),
        ("big_endian.tif", Image.fromarray((GREY.astype(np.uint16) * 257).astype(">u2"))),
        ("float.tif", Image.fromarray(GREY / np.float32(255))),
    ],
)
def test_every_mode_gives_the_same_picture(tmp_path, name, image):
    image.save(tmp_path / name)
    np.testing.assert_array_equal(open_rgb(tmp_path / name), RGB)


def test_rotation_is_undone_and_transparency_is_white(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6  # Turn it clockwise to view it.
    Image.fromarray(np.rot90(RGB)).save(tmp_path / "turned.png", exif=exif)
    np.testing.assert_array_equal(open_rgb(tmp_path / "turned.png"), RGB)
    Image.new("RGBA", (2, 2), (9, 9, 9, 0)).save(tmp_path / "clear.png")
    assert np.min(open_rgb(tmp_path / "clear.png")) == 255


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "gif", "webp"])
@pytest.mark.filterwarnings("ignore")
def test_damage_raises_only_our_error(tmp_path, suffix):
    path, rng, refused = tmp_path / f"x.{suffix}", np.random.default_rng(0), 0
    Image.fromarray(RGB).save(path)
    whole = np.fromfile(path, np.uint8)
    for _ in range(60):
        data = whole[: rng.choice([len(whole), rng.integers(1, len(whole))])].copy()
        data[rng.integers(len(data))] = rng.integers(256)
        data.tofile(path)
        try:
            assert open_rgb(path).mode == "RGB"
        except CorruptImageError as error:
            refused += str(path) in str(error)
    assert refused > 10


@pytest.mark.parametrize(
    "suffix", ["jpg", "png", "bmp", "gif", "tif", "webp", "ppm", "avif", "jp2"]
)
def test_every_format_is_known_by_its_content_and_not_by_a_scrap_of_it(tmp_path, suffix):
    Image.fromarray(RGB).save(tmp_path / f"x.{suffix}")
    path = (tmp_path / f"x.{suffix}").rename(tmp_path / "misnamed.png")
    assert np.abs(np.array(open_rgb(path), int) - RGB).mean() < 4
    for length in (3, 1, 0):
        path.write_bytes(path.read_bytes()[:length])
        with pytest.raises(CorruptImageError):
            open_rgb(path)


def test_postscript_is_not_interpreted(tmp_path):
    Image.fromarray(RGB).save(tmp_path / "x.jpg", "EPS")
    with pytest.raises(CorruptImageError, match="not an image"):
        open_rgb(tmp_path / "x.jpg")


@pytest.mark.parametrize(("odd_margin", "left"), [("even", 2), ("down", 1)])
def test_the_centre_crop_rounds_as_its_library(odd_margin, left):
    wide = np.dstack([np.tile(np.arange(19, dtype=np.uint8), (16, 1))] * 3)
    crop = Preprocessing(resize=16, crop=16, odd_margin=odd_margin)(Image.fromarray(wide))
    np.testing.assert_array_equal(crop, wide[:, left : left + 16])


@given(st.integers(1, 3000), st.integers(1, 60), st.integers(0, 99))
def test_any_shape_gives_a_crop_from_within(width, height, seed):
    rng, image = np.random.default_rng(seed), Image.new("RGB", (width, height), "white")
    left, top, right, bottom = random_box(width, height, rng)
    assert 0 <= left < right <= width
    assert 0 <= top < bottom <= height
    assert Preprocessing()(image).min() == augment(image, 16, 0.0, rng).min() == 255


def test_random_boxes_span_the_published_ranges():
    rng = np.random.default_rng(0)
    boxes = np.array([random_box(1000, 1000, rng) for _ in range(2000)])
    across, down = (boxes[:, 2:] - boxes[:, :2]).T / 1000
    np.testing.assert_allclose(np.quantile(across * down, [0, 1]), [0.08, 1], rtol=0.05)
    np.testing.assert_allclose(np.quantile(across / down, [0, 1]), [3 / 4, 4 / 3], atol=0.01)
