import runpy

import jax
import numpy as np
import pytest
from flax import nnx
from safetensors.numpy import save_file

from hubjax.backbones import load_backbone
from hubjax.backbones.catalogue import ARCHITECTURES
from hubjax.backbones.layers import conv
from hubjax.extraction.choice import BACKBONES
from hubjax.extraction.extractor import Extractor
from hubjax.images.image_set import unlabelled_images
from hubjax.images.preprocessing import DEVIATION, MEAN
from hubjax.runtime.kernels.winograd import WinogradConv, with_winograd

NORM_PARTS = ("weight", "bias", "running_mean", "running_var")
run = nnx.jit(lambda network, images: network(images))


def relative_error(found, expected):
    return (np.linalg.norm(found - expected, axis=1) / np.linalg.norm(expected, axis=1)).max()


# These take seconds each to fill with weights and to trace.
LARGE = ("resnet50", "wrn28_10", "wrn28_10_s2m2", "densenet121")


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=pytest.mark.slow) if name in LARGE else name
        for name in BACKBONES.split(", ")
        if name != "resnet12"
    ],
)
def test_matches_the_authors_network(shared, tmp_path, name):
    stand_in = runpy.run_path(shared / "backbones/weights.py")
    save_file(stand_in["state_dict"](name), tmp_path / "model.safetensors")
    found = run(load_backbone(name, tmp_path).network, stand_in["images"]()[:1])
    assert relative_error(found, np.load(shared / "backbones/expected.npz")[name][:1]) < 1e-4


def test_resnet12_follows_its_description_under_feats_names(tmp_path):
    rng, state = np.random.default_rng(0), {"fc.weight": np.ones((64, 640))}

    def layer(x, convolution, norm, width, side=3):
        kernel = rng.normal(size=(width, x.shape[-1], side, side)) / side / x.shape[-1] ** 0.5
        stats = dict(zip(NORM_PARTS, rng.uniform(0.5, 1.5, (4, width)), strict=True))
        state.update({f"{convolution}.weight": kernel} | {f"{norm}.{k}": stats[k] for k in stats})
        padded = np.pad(x, [(side // 2,) * 2] * 2 + [(0, 0)])
        windows = np.lib.stride_tricks.sliding_window_view(padded, (side, side), (0, 1))
        x = np.tensordot(windows, kernel, ((2, 3, 4), (1, 2, 3))) - stats["running_mean"]
        return x / np.sqrt(stats["running_var"] + 1e-5) * stats["weight"] + stats["bias"]

    image = rng.random((32, 32, 3))
    x = (255 * image - [120.39586, 115.59361, 104.54013]) / [70.68188, 68.27635, 72.54506]
    for number, width in enumerate((64, 160, 320, 640), 1):
        at = f"encoder.layer{number}.0"
        shortcut = layer(x, f"{at}.downsample.0", f"{at}.downsample.1", width, 1)
        for i in (1, 2, 3):
            x = layer(x, f"{at}.conv{i}", f"{at}.bn{i}", width) + (i == 3) * shortcut
            x = np.maximum(x, x / 10)
        x = x.reshape(len(x) // 2, 2, -1, 2, width).max((1, 3))
    save_file({k: np.float32(v) for k, v in state.items()}, tmp_path / "model.safetensors")
    found = run(
        load_backbone("resnet12", tmp_path).network, np.float32([(image - MEAN) / DEVIATION])
    )
    assert relative_error(found, x.mean((0, 1))[None]) < 1e-4


@pytest.mark.parametrize("name", [name for name, a in ARCHITECTURES.items() if a.on_hub])
def test_a_pretrained_network_matches_from_the_photos(shared, pretrained, name):
    backbone, photos = pretrained(name), unlabelled_images(shared / "backbones/photos")
    batches = Extractor(backbone.network, backbone.preprocessing).batches(photos)
    found = np.vstack([batch.features for batch in batches])
    # Far stricter than a cosine of 0.999, which is an error of 0.045.
    assert relative_error(found, np.load(shared / "backbones/expected.npz")[name]) < 5e-3


@pytest.mark.parametrize("shape", [(1, 1), (8, 4), (7, 10)])
def test_winograd_is_the_same_convolution(shape):
    rng, layer = np.random.default_rng(0), conv(64, 65, 3, nnx.Rngs(0), bias=True)
    layer.bias[...] = rng.normal(size=65)
    x = rng.normal(size=(2, *shape, 64)).astype(np.float32)
    windows = np.lib.stride_tricks.sliding_window_view(
        np.pad(x.astype(float), ((0, 0), (1, 1), (1, 1), (0, 0))), (3, 3), (1, 2)
    )
    expected = np.einsum("byxcij,ijco->byxo", windows, np.asarray(layer.kernel[...]))
    np.testing.assert_allclose(run(WinogradConv(layer), x), expected + layer.bias[...], atol=2e-4)


def test_winograd_leaves_the_network_itself_alone_and_lowers_elsewhere_without_it():
    network = load_backbone("conv4", "random").network
    assert isinstance(with_winograd(network).conv2[0], WinogradConv)
    assert isinstance(network.conv2[0], nnx.Conv)
    images = jax.ShapeDtypeStruct((2, 32, 32, 3), np.float32)
    exported = jax.export.export(jax.jit(lambda x: network(x)), platforms=["cuda", "tpu"])(images)
    assert exported.out_avals[0].shape == (2, 256)


def test_the_help_names_every_backbone():
    assert BACKBONES.split(", ") == [name for name, a in ARCHITECTURES.items() if not a.on_hub]
