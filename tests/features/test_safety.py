"""No file runs code, is believed about its size, or raises anything but our own error."""

import io
import os
import pickle
import shutil
import struct
import warnings
import zipfile

import numpy as np
import pandas as pd
import pytest

from hubjax import InputError, load_features

LEGACY_HEADER = b"".join(
    pickle.dumps(part, 2) for part in (0x1950A86A20F9469CFC6C, 1001, {"little_endian": True})
)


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
    legacy = LEGACY_HEADER + payload
    (tmp_path / "old_features.pt").write_bytes(legacy)
    (tmp_path / "plain.plk").write_bytes(payload)
    nested = b"\x80\3ctorch.storage\n_load_from_bytes\nB" + struct.pack("<I", len(legacy)) + legacy
    (tmp_path / "nested.plk").write_bytes(nested + b"\x85R.")
    np.savez(tmp_path / "objects.npz", features=[[1.0]], labels=np.array([MakesAFolder(marker)]))
    for path in list(tmp_path.iterdir()):
        with pytest.raises(InputError, match=r"mkdir.*refused|Python objects"):
            load_features(path)
    assert not marker.exists()


def test_a_declared_size_is_not_believed(tmp_path, h5py):
    header = io.BytesIO()
    fields = {"descr": "<f4", "fortran_order": False, "shape": (10**9, 10**6)}
    np.lib.format.write_array_header_1_0(header, fields)
    with zipfile.ZipFile(tmp_path / "huge.npz", "w") as archive:
        for name in ("features.npy", "labels.npy"):
            archive.writestr(name, header.getvalue())
    (tmp_path / "huge.npy").write_bytes(header.getvalue())
    (tmp_path / "bytes.plk").write_bytes(b"\x80\4\x8e" + struct.pack("<Q", 2**45) + b"...")
    (tmp_path / "repeats.plk").write_bytes(pickle.dumps({0: [np.zeros(10**5)] * 10**5}))
    with h5py.File(tmp_path / "sparse.h5", "w") as file:
        file.create_dataset("features", (10**9, 10**3), "f4", chunks=True)
    for path in tmp_path.iterdir():
        with pytest.raises(InputError, match="truncated or damaged"):
            load_features(path)


def test_hdf5_cannot_point_at_other_files(tmp_path, h5py):
    (tmp_path / "private").write_bytes(bytes(8))
    with h5py.File(tmp_path / "outer.h5", "w") as file:
        file.create_dataset("features", (2, 1), "f4", external=[(tmp_path / "private", 0, 8)])
    with pytest.raises(InputError, match="lies in other files"):
        load_features(tmp_path / "outer.h5")


@pytest.mark.parametrize("fault", [TypeError, KeyError, RuntimeError])
@pytest.mark.parametrize("suffix", ["npz", "pkl", "h5", "parquet"])
def test_a_fault_of_ours_is_not_blamed_on_the_file(tmp_path, h5py, monkeypatch, suffix, fault):
    arrays = {"features": np.eye(2), "labels": np.arange(2)}
    np.savez(tmp_path / "x.npz", **arrays)
    (tmp_path / "x.pkl").write_bytes(pickle.dumps(arrays))
    pd.DataFrame({"a": [0.5, 0.2], "label": [0, 1]}).to_parquet(tmp_path / "x.parquet")
    with h5py.File(tmp_path / "x.h5", "w") as file:
        file.update(arrays)

    def broken(*_, **__):
        raise fault("our bug")

    monkeypatch.setattr("hubjax.features.formats.objects._by_name", broken)
    monkeypatch.setattr("hubjax.features.formats.tables.assign_roles", broken)
    with pytest.raises(fault, match="our bug"):
        load_features(tmp_path / f"x.{suffix}")


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ({"format_version": 2}, "Upgrade hubjax"),
        ({"format_version": 0}, "not a whole number from 1"),
        ({"format_version": "1"}, "not a whole number from 1"),
        ({"format_version": [1, 1]}, "not a whole number from 1"),
        ({}, "not a whole number from 1"),
        ({"format_version": 1}, "damaged"),
        ({"format_version": 1, "provenance": "3"}, "provenance is not a JSON object"),
    ],
)
def test_our_own_fields_are_checked(tmp_path, more, message):
    np.savez(tmp_path / "x.npz", features=np.eye(2), labels=[0, 1], hubjax_version="1", **more)
    with pytest.raises(InputError, match=message):
        load_features(tmp_path / "x.npz")


@pytest.mark.parametrize("count", [3, -1, np.nan, [1, 1], "many"])
def test_an_impossible_hdf5_count_is_named(tmp_path, h5py, count):
    with h5py.File(tmp_path / "x.h5", "w") as file:
        file.update({"all_feats": np.eye(2), "all_labels": [0, 1], "count": count})
    with pytest.raises(InputError, match="its count is"):
        load_features(tmp_path / "x.h5")


def damaged_copies(data, count, seed=0):
    """Edits, mostly near the ends, where formats keep their structure."""
    rng = np.random.default_rng(seed)
    for _ in range(count):
        copy, reach = bytearray(data), rng.choice([100, 500, len(data)])
        for position in rng.integers(-reach, reach, rng.integers(1, 5)):
            copy[position] = rng.choice([rng.integers(256), copy[position] ^ 1, 0, 255])
        yield copy


OUR_READERS = [
    "canonical.npz",
    "test_features.npy",
    "nohub_cache/test_features.pt",
    "nohub_cache_legacy/test_features.pt",
    "bfloat16.pt",
    "easy_features.pt11",
    "features.safetensors",
    "ptmap_numpy1_output.plk",
    "simpleshot_output.plk",
    "tim_output.plk",
    "table.csv",
]


@pytest.mark.parametrize("name", OUR_READERS)
def test_damage_raises_only_our_error(shared, tmp_path, name):
    shutil.copyfile(shared / "formats/test_labels.npy", tmp_path / "fuzz_labels")
    warnings.simplefilter("ignore")
    refused = 0
    for data in damaged_copies((shared / "formats" / name).read_bytes(), 100):
        (tmp_path / "fuzz_features").write_bytes(data)
        try:
            assert np.isfinite(load_features(tmp_path / "fuzz_features").features).all()
        except InputError:
            refused += 1
    assert refused


@pytest.mark.parametrize("name", [*OUR_READERS, "closerlook_novel.hdf5", "easyfsl.parquet.gzip"])
def test_a_truncated_file_is_called_so(shared, tmp_path, name, request):
    if name.endswith(".hdf5"):
        request.getfixturevalue("h5py")
    data = (shared / "formats" / name).read_bytes()
    for share in (0.1, 0.5, 0.99):
        (tmp_path / "cut").write_bytes(data[: int(share * len(data))])
        with pytest.raises(InputError, match="truncated"):
            load_features(tmp_path / "cut")
