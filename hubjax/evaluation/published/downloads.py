"""The images, lists and checkpoints from which the papers made their features.

Their places under `data/` are those that the flag files of the published settings name.
"""

import dataclasses
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

_TIM = "https://www.icloud.com/iclouddrive/0f3PFO3rJK0fk0nkCe8sDKAiQ#TIM"
_S2M2 = "https://drive.google.com/open?id=1S-t56H8YWzMn3sjemBcwMtGuuUxZnvb_"
_LAPLACIANSHOT = "https://drive.google.com/file/d/1CG8ny7hD8i4GgjZN-Q1fU_i3smC4G6bG/view"
_LAPLACIANSHOT_CODE = "https://github.com/imtiazziko/LaplacianShot"


class Download(NamedTuple):
    """A file or folder: where it belongs, what it is, and where its authors publish it."""

    path: str
    what: str
    url: str


class DataSet(NamedTuple):
    """A benchmark, with the number of classes and, where it is known, of images in `test`."""

    title: str
    images: Download
    lists: Download
    test_classes: int
    test_images: int | None


def _lists(name: str) -> Download:
    return Download(
        f"data/split/{name}", f"the lists in split/{name}", "https://github.com/mboudiaf/TIM"
    )


_DATA_SETS = {
    "mini": DataSet(
        "mini-ImageNet",
        Download("data/mini_imagenet", "the images of mini-ImageNet", _TIM),
        _lists("mini"),
        test_classes=20,
        test_images=12_000,
    ),
    "tiered": DataSet(
        "tiered-ImageNet",
        Download("data/tiered_imagenet/data", "the images of tiered-ImageNet", _TIM),
        _lists("tiered"),
        test_classes=160,
        test_images=206_209,
    ),
    "cub": DataSet(
        "CUB",
        Download(
            "data/cub/CUB_200_2011/images",
            "the images of CUB-200-2011",
            "https://data.caltech.edu/records/20098",
        ),
        _lists("cub"),
        test_classes=50,
        test_images=2_952,
    ),
    "inat": DataSet(
        "iNat",
        Download("data/iNat/setup", "iNat 2017, after iNat_setup.py", _LAPLACIANSHOT_CODE),
        Download("data/split/inatural", "the lists of inatural_split.py", _LAPLACIANSHOT_CODE),
        test_classes=227,
        test_images=None,
    ),
}


@dataclasses.dataclass(frozen=True)
class Recipe:
    """How a paper made one set of features. `name` is what `--published` calls them."""

    name: str
    data: DataSet
    backbone: str
    weights: Download
    resize: int = 96
    crop: int = 84
    keep_aspect: bool = True

    @property
    def downloads(self) -> tuple[Download, ...]:
        """All that must be fetched."""
        return self.data.images, self.data.lists, self.weights

    def produced(self, features: Mapping[str, Any]) -> bool:
        """Tells from a test split's summary whether it was extracted by this recipe.

        No checksums of the downloads are published, so their places and sizes must stand in.
        """
        provenance = features["provenance"] or {}
        sizes = provenance.get("preprocessing") or {}
        images = Path(str(provenance.get("images")))
        return (
            images.is_relative_to(Path(self.data.images.path).resolve())
            and Path(str(provenance.get("weights_path"))).resolve()
            == Path(self.weights.path).resolve()
            and provenance.get("backbone") == self.backbone
            and all(sizes.get(k) == getattr(self, k) for k in ("resize", "crop", "keep_aspect"))
            and features["classes"] == self.data.test_classes
            and self.data.test_images in (None, features["rows"])
        )


def _laplacianshot_weights(folder: str, title: str, file: str = "model_best.pth.tar") -> Download:
    path = f"data/laplacianshot/{folder}/softmax/resnet18/{file}"
    return Download(path, f"LaplacianShot's ResNet-18 for {title}", _LAPLACIANSHOT)


def recipes() -> Iterator[Recipe]:
    """Yields one for each set of features that a flag file names."""
    for name in ("mini", "tiered", "cub"):
        data = _DATA_SETS[name]
        path = f"data/checkpoints/{name}/softmax/resnet18/model_best.pth.tar"
        resnet = Download(path, f"TIM's ResNet-18 for {data.title}", _TIM)
        path = f"data/s2m2/{name}/wrn_s2m2.ckpt"
        wide = Download(path, f"S2M2's WRN-28-10 for {data.title}", _S2M2)
        yield Recipe(f"nohub/{name}_resnet18", data, "resnet18", resnet)
        yield Recipe(f"nohub/{name}_wrn", data, "wrn28_10_s2m2", wide)
        own = _laplacianshot_weights(name, data.title)
        yield Recipe(f"laplacianshot/{name}_resnet18", data, "resnet18", own)
    of_mini = _laplacianshot_weights("mini", "mini-ImageNet")
    yield Recipe("laplacianshot/cub_from_mini_resnet18", _DATA_SETS["cub"], "resnet18", of_mini)
    of_inat = _laplacianshot_weights("inatural", "iNat", "checkpoint.pth.tar")
    yield Recipe("laplacianshot/inat_resnet18", _DATA_SETS["inat"], "resnet18", of_inat)


def recognise(features: Mapping[str, Any]) -> str | None:
    """Names the paper's features that a test split's summary describes, if it does."""
    return next((recipe.name for recipe in recipes() if recipe.produced(features)), None)


def download_at(path: str) -> Download | None:
    """Finds what belongs at a path."""
    known = (download for recipe in recipes() for download in recipe.downloads)
    return next((download for download in known if Path(download.path) == Path(path)), None)
