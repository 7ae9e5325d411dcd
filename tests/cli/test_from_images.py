"""`evaluate` extracts the features that it lacks."""

import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest

import hubjax
from hubjax import cli
from hubjax.cli import evaluate
from hubjax.evaluation.published import declarations, downloads
from hubjax.extraction.feature_folder import FeatureFolder, _save
from hubjax.images import loading
from tests.helpers import ROOT, blobs

NETWORK = {"backbone": "conv4", "weights": "random", "resize": 16, "crop": 16}
RUN = {"embeddings": "cl2", "classifiers": "simpleshot", "episodes": 4, "ways": 4, "queries": 7}
HEADLINE = f"--flagfile={ROOT}/experiments/tiered_5shot.flags"


def flags(**values):
    return [f"--{name}={value}" for name, value in values.items()]


def command(**changes):
    values = {"images": "images", "features": "out", **NETWORK, **RUN, **changes}
    return ["evaluate", "--noreport", *flags(**values)]


@pytest.fixture(autouse=True)
def images(image_dir, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return shutil.copytree(image_dir, tmp_path / "images")


@pytest.fixture
def opened(monkeypatch):
    paths, open_rgb = [], loading.open_rgb
    monkeypatch.setattr(loading, "open_rgb", lambda path: paths.append(path) or open_rgb(path))
    return paths


def test_the_rows_are_those_of_extract_and_then_evaluate(capsys, opened):
    assert cli.main(command(output_dir="results")) == 0
    shown = capsys.readouterr().out
    assert shown.index("Extracting 96 images with conv4 into out will take") < shown.index("Method")
    assert cli.main(["extract", "--images=images", "--output_dir=apart", *flags(**NETWORK)]) == 0
    found, expected = hubjax.load_results("results"), hubjax.evaluate("apart", **RUN)
    assert found.data["base"]["fingerprint"] == expected.data["base"]["fingerprint"]
    np.testing.assert_equal(found.per_episode, expected.per_episode)

    opened.clear()
    assert cli.main(command(overwrite=True, images="elsewhere")) == 0
    assert "out/test.npz is used as it is, though it came from" in capsys.readouterr().out
    assert opened == []


def test_an_interrupted_extraction_goes_on_and_is_never_evaluated(capsys, monkeypatch):
    write = FeatureFolder._write

    def interrupted(folder, path, images, *others):
        if images.root.name == "val":
            raise KeyboardInterrupt
        return write(folder, path, images, *others)

    with monkeypatch.context() as patch:
        patch.setattr(FeatureFolder, "_write", interrupted)
        assert cli.main(command()) == 130
    assert [path.name for path in Path("out").glob("*.npz")] == ["train.npz"]
    assert cli.main(command(crop=18, resize=18)) == 2
    assert (
        "out/train.npz is from another network. Choose another --features"
        in capsys.readouterr().err
    )
    with pytest.warns(UserWarning, match="Extracting 32 images"):
        results = hubjax.evaluate("out", images=Path("images"), **NETWORK, **RUN)
    assert results.data["base"]["rows"] == 32


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"features": "digits"}, "give --features=DIR"),
        ({"features": "out.npz"}, "into a folder, not a file"),
        ({"weights": "typo.pth"}, "typo.pth (--weights)"),
        ({"images": "images/test/test 0/0.png"}, "unpack it first"),
        ({"classifiers": "typo"}, "Unknown classifier"),
        ({"base_features": "typo"}, "base features typo do not exist"),
        ({"images": "images/test/test 0"}, "have no labels"),
        ({"images": "images/test", "split": "val"}, "has no val split"),
    ],
)
def test_a_mistake_is_found_before_any_image_is_read(changes, message, capsys, opened):
    assert cli.main(command(**changes)) == 2
    assert message in capsys.readouterr().err
    assert opened == []
    assert not Path("out").exists()


def test_the_users_own_features_do_not_inherit_the_flag_files_images(capsys, opened):
    Path("mine.flags").write_text("\n".join(command()[1:]))
    assert cli.main(["evaluate", "--flagfile=mine.flags", "--features=typo"]) == 2
    assert "typo does not exist" in capsys.readouterr().err
    assert opened == []


def test_naming_the_flag_files_own_features_keeps_its_downloads(capsys):
    assert cli.main(["evaluate", HEADLINE, "--features", "./features/tiered_resnet18/"]) == 2
    assert "data/tiered_imagenet/data (--images)" in capsys.readouterr().err


@pytest.mark.parametrize("more", [["--ways=20"], ["--split=val", "--output_dir", "mine"]])
def test_the_command_that_is_offered_suits_the_digits(more, capsys):
    assert cli.main(["evaluate", HEADLINE, *more]) == 2
    offered = shlex.split(capsys.readouterr().err.splitlines()[-1])[2:]
    line = evaluate.flag_set().parse(offered, "")
    study = hubjax.evaluation.make_study(**line.values_for(evaluate.Settings))
    assert (study.plans[0].protocol.data.source, study.settings.output_dir) == ("digits", None)


@pytest.mark.parametrize("path", sorted(ROOT.glob("experiments/*.flags")), ids=lambda p: p.stem)
def test_a_published_setting_names_its_papers_downloads(path):
    values = evaluate.flag_set().parse([f"--flagfile={path}"], "").values
    if path.stem in ("open_set", "quickstart", "whurs19"):
        assert "images" not in values
        return
    paper = "laplacianshot" if path.stem.startswith("laplacianshot") else "nohub"
    name = f"{paper}/{Path(values['features']).name}"
    recipe = next(recipe for recipe in downloads.recipes() if recipe.name == name)
    assert name in declarations()
    assert [values[flag] for flag in ("images", "split_dir", "weights", "backbone")] == [
        *(download.path for download in recipe.downloads),
        recipe.backbone,
    ]
    assert values.get("crop", 84) == recipe.crop


@pytest.mark.parametrize(
    ("changes", "is_the_papers"),
    [
        ({}, True),
        ({"images": "other/images"}, False),
        ({"weights_path": "other.pth"}, False),
        ({"backbone": "conv4"}, False),
        ({"preprocessing": {"resize": 96, "crop": 80, "keep_aspect": True}}, False),
        ({"rows": 2951}, False),
    ],
)
def test_only_features_from_the_downloads_get_the_papers_figures(changes, is_the_papers, capsys):
    provenance = {
        "images": str(Path("data/cub/CUB_200_2011/images").resolve()),
        "weights_path": "data/checkpoints/cub/softmax/resnet18/model_best.pth.tar",
        "backbone": "resnet18",
        "preprocessing": {"resize": 96, "crop": 84, "keep_aspect": True},
    } | changes
    features, labels = blobs([59] * 49 + [provenance.pop("rows", 2952) - 59 * 49])
    Path("features/cub_resnet18").mkdir(parents=True)
    _save(Path("features/cub_resnet18/test.npz"), provenance, features=features, labels=labels)
    cheap = ["--embeddings=l2", "--classifiers=simpleshot", "--episodes=2", "--noreport"]
    assert cli.main(["evaluate", f"--flagfile={ROOT}/experiments/cub_5shot.flags", *cheap]) == 0
    shown = capsys.readouterr().out
    assert ("Accuracy beside the paper's" in shown) == is_the_papers
    assert ("The paper's figures are not shown" in shown) != is_the_papers
    (saved,) = Path("results").iterdir()
    assert ("nohub/cub_resnet18" in (saved / "results.json").read_text()) == is_the_papers
