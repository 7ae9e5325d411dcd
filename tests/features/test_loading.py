import io
import os
import pickle
import shutil
import zipfile

import hypothesis
import numpy as np
import pytest
from hypothesis import strategies as st

from hubjax import InputError, load_features


@pytest.mark.parametrize(
    "name", ["nohub_cache", "nohub_cache_legacy", "nohub_cache_legacy/test_features.pt"]
)
def test_reads_the_nohub_cache(shared, name):
    expected, found = (
        np.load(shared / "formats/canonical.npz"),
        load_features(shared / "formats" / name),
    )
    np.testing.assert_array_equal(found.features, expected["features"])
    np.testing.assert_array_equal(found.labels, expected["labels"])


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
    np.savez(tmp_path / "test.npz", X=np.ones((2, 2)), labels=[0, 1])
    with pytest.raises(InputError, match="test split twice"):
        load_features(tmp_path)
    with pytest.raises(InputError, match="no array named features; it has X, labels"):
        load_features(tmp_path / "test.npz")


class MakesAFolder:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


def test_no_code_in_a_file_runs(tmp_path):
    marker = tmp_path / "ran"
    payload = pickle.dumps(MakesAFolder(marker), 2)
    with zipfile.ZipFile(tmp_path / "zip_features.pt", "w") as archive:
        archive.writestr("archive/data.pkl", payload)
    header = (0x1950A86A20F9469CFC6C, 1001, {"little_endian": True})
    legacy = b"".join(pickle.dumps(part, 2) for part in header) + payload
    (tmp_path / "old_features.pt").write_bytes(legacy)
    np.savez(tmp_path / "objects.npz", features=[[1.0]], labels=np.array([MakesAFolder(marker)]))
    for path in list(tmp_path.iterdir()):
        with pytest.raises(InputError, match=r"mkdir.*refused|Python objects"):
            load_features(path)
    assert not marker.exists()


def test_a_declared_size_is_not_believed(tmp_path):
    header = io.BytesIO()
    fields = {"descr": "<f4", "fortran_order": False, "shape": (10**9, 10**6)}
    np.lib.format.write_array_header_1_0(header, fields)
    with zipfile.ZipFile(tmp_path / "huge.npz", "w") as archive:
        for name in ("features.npy", "labels.npy"):
            archive.writestr(name, header.getvalue())
    with pytest.raises(InputError, match="too short for its shape"):
        load_features(tmp_path / "huge.npz")


@pytest.mark.parametrize(
    "name",
    ["canonical.npz", "nohub_cache/test_features.pt", "nohub_cache_legacy/test_features.pt"],
)
@hypothesis.settings(max_examples=150)
@hypothesis.given(
    edits=st.lists(st.tuples(st.integers(-500, 500), st.integers(0, 255)), max_size=4),
    kept=st.none() | st.integers(0, 17000),
)
def test_damage_raises_only_our_error(shared, tmp_path_factory, name, edits, kept):
    folder = tmp_path_factory.getbasetemp()
    data = bytearray((shared / "formats" / name).read_bytes())
    for position, value in edits:
        data[position] = value
    (folder / "fuzz_features.pt").write_bytes(data[:kept])
    shutil.copyfile(shared / "formats/nohub_cache/test_labels.pt", folder / "fuzz_labels.pt")
    try:
        found = load_features(folder / "fuzz_features.pt")
    except InputError:
        return
    assert kept is None
    assert np.isfinite(found.features).all()
