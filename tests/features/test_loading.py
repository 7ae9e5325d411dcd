import gzip
import pickle
import shutil
import sys
import zipfile

import numpy as np
import pytest

from hubjax import InputError, evaluate, load_features
from tests.helpers import unit


def test_picks_the_split_and_keeps_the_labels(feature_dir):
    expected, found = np.load(feature_dir / "val.npz"), load_features(feature_dir, "val")
    np.testing.assert_array_equal(found.features, expected["features"])
    np.testing.assert_array_equal(found.labels, expected["labels"])


def test_missing_things_are_named(tmp_path, shared):
    with pytest.raises(InputError, match="nowhere does not exist"):
        load_features(tmp_path / "nowhere")
    with pytest.raises(InputError, match="has no val split"):
        load_features(tmp_path, "val")
    shutil.copy(shared / "formats/nohub_cache/test_features.pt", tmp_path)
    with pytest.raises(InputError, match=r"no labels.*test_labels\.pt"):
        load_features(tmp_path)
    np.savez(tmp_path / "test.npz", X=np.ones((2, 2)), labels=[0, 1], W=np.ones((2, 2)))
    with pytest.raises(InputError, match="test split twice"):
        load_features(tmp_path)
    with pytest.raises(InputError, match="no array named features; it has X, labels"):
        load_features(tmp_path / "test.npz")


@pytest.mark.parametrize(
    "name",
    [
        "canonical.npz",
        "string_labels.npz",
        "test_features.npy",
        "features.safetensors",
        "strided_view.pt",
        "bfloat16.pt",
        "nohub_cache",
        "nohub_cache_legacy",
        "ptmap_output.plk",
        "ptmap_numpy1_output.plk",
        "simpleshot_output.plk",
        "tim_output.plk",
        "closerlook_novel.hdf5",
        "easyfsl.parquet.gzip",
        "table.csv",
    ],
)
def test_reads_what_the_field_publishes_whatever_its_name(shared, tmp_path, name, request):
    if name.endswith(".hdf5"):
        request.getfixturevalue("h5py")
    path = shared / "formats" / name
    if path.is_file() and path.suffix != ".npy":
        path = shutil.copy(path, tmp_path / "output.plk")
    found = load_features(path)
    named = name in ("string_labels.npz", "table.csv", "easyfsl.parquet.gzip")
    expected = np.load(shared / "formats" / ("string_labels.npz" if named else "canonical.npz"))
    rounding = 2**-8 if name == "bfloat16.pt" else 0
    np.testing.assert_allclose(found.features, expected["features"], rtol=rounding)
    assert found.labels.tolist() == expected["labels"].tolist()


X = np.arange(24, dtype=np.float32).reshape(6, 4) ** 0.5
BY_CLASS = {np.int64(7): list(X[:2]), np.int64(3): list(X[2:])}


@pytest.mark.parametrize("protocol", range(6))
def test_pickles_of_every_protocol_keep_the_order_of_their_classes(tmp_path, protocol):
    stored = {**BY_CLASS, np.int64(3): np.asfortranarray(X[2:]).astype(">f8")}
    (tmp_path / "output.plk").write_bytes(pickle.dumps(stored, protocol))
    found = load_features(tmp_path)
    np.testing.assert_array_equal(found.features, X)
    assert found.labels.tolist() == [7, 7, 3, 3, 3, 3]


def test_a_tensor_saved_from_a_gpu(shared, tmp_path):
    with (
        zipfile.ZipFile(shared / "formats/strided_view.pt") as source,
        zipfile.ZipFile(tmp_path / "cuda.pt", "w") as copy,
    ):
        for name in source.namelist():
            copy.writestr(name, source.read(name).replace(b"X\3\0\0\0cpu", b"X\6\0\0\0cuda:0"))
    assert b"cuda:0" in (tmp_path / "cuda.pt").read_bytes()
    expected = np.load(shared / "formats/canonical.npz")["features"]
    np.testing.assert_array_equal(load_features(tmp_path / "cuda.pt").features, expected)


def test_a_stored_base_mean_is_what_cl2_subtracts(tmp_path):
    mean = np.array([3, 1, 4, 1], np.float32)
    for name, stored in (
        ("own", [mean, -1, BY_CLASS, {}]),
        ("mean", [mean, -1]),
        ("bare", BY_CLASS),
    ):
        (tmp_path / name).write_bytes(pickle.dumps(stored))
    for name, base in (("own", None), ("bare", tmp_path / "mean")):
        results = evaluate(
            tmp_path / name,
            base_features=base,
            embeddings="cl2",
            classifiers="simpleshot",
            protocol="whole",
            support_fraction=0.5,
        )
        z = unit(X - mean)
        found = np.sort(results.diagnostics["cl2/gram"], None)
        np.testing.assert_allclose(found, np.sort(z @ z.T, None), atol=1e-5)
        assert results.notes == []
    with pytest.raises(InputError, match="only a base mean"):
        load_features(tmp_path / "mean")


def test_easy_splits_and_padding(shared, tmp_path):
    path, canonical = (
        shared / "formats/easy_features.pt11",
        np.load(shared / "formats/canonical.npz"),
    )
    rows = [canonical["features"][canonical["labels"] == c][:20] for c in (3, 7, 11, 12, 16, 19)]
    with pytest.warns(UserWarning, match="All 6 classes|pads small classes"):
        np.testing.assert_array_equal(load_features(path).features, np.vstack(rows))
    rows[2][15:] = rows[2][14]
    np.save(tmp_path / "padded.npy", rows)
    with pytest.warns(UserWarning, match="has 5 exact repeats"):
        found = load_features(tmp_path / "padded.npy", "val", easy_splits="2,1,3")
    np.testing.assert_array_equal(found.features, rows[2][:15])
    with pytest.warns(UserWarning, match="pads small classes"):
        results = evaluate(path, easy_splits="2,1,3", embeddings="cl2", ways=3, episodes=1)
    assert (results.data["classes"], results.data["base"]["rows"]) == (3, 40)
    with pytest.raises(InputError, match="add up to the 6 classes"):
        load_features(path, easy_splits="64,16,20")


@pytest.mark.parametrize("name", ["novel.npz", "test/output.plk", "novel_features.plk"])
def test_the_fields_names_for_a_split(tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_bytes(pickle.dumps(BY_CLASS))
    (tmp_path / "test.csv").write_text("filename,label\na.jpg,cat\n")
    np.testing.assert_array_equal(load_features(tmp_path).features, X)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"\n<!DOCTYPE html><html><title>Virus scan warning</title>", "an HTML page"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "Git LFS pointer"),
        (gzip.compress(b"1,2,cat"), "compressed. Unpack it"),
        (pickle.dumps(BY_CLASS)[:-40], "truncated"),
        (pickle.dumps({"state_dict": {"module.conv1.weight": X}}), "checkpoint, not features"),
        (pickle.dumps({"conv1.weight": X}), "checkpoint, not features"),
        (pickle.dumps({0: [X[0], X[0, :2]]}), "differ in length"),
        (pickle.dumps("text"), "holds a str"),
        (bytes(range(256)), "neither text nor in a format"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_not_a_feature_file_is_named(tmp_path, content, message):
    (tmp_path / "output.plk").write_bytes(content)
    with pytest.raises(InputError, match=message):
        load_features(tmp_path / "output.plk")


def test_a_real_checkpoint_is_named(shared):
    with pytest.raises(InputError, match="checkpoint, not features"):
        load_features(shared / "backbones/mini_protonet_conv4.tar")


@pytest.mark.parametrize(
    ("name", "module"), [("closerlook_novel.hdf5", "h5py"), ("easyfsl.parquet.gzip", "pyarrow")]
)
def test_a_missing_extra_is_named(shared, monkeypatch, name, module):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(InputError, match=f"pip install {module}.*formats"):
        load_features(shared / "formats" / name)
