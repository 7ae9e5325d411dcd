"""The layouts in which people save arrays, each giving the same features and labels."""

import pickle
import zipfile

import jax.numpy as jnp
import numpy as np
import pytest
from scipy import sparse

from hubjax import FeatureSet, InputError, load_features
from hubjax.features.contents import ReadOptions
from hubjax.features.loading import read_contents

X = np.array([[1, 0, 2], [0, 3, 0], [4, 0, 0], [0, 6, 5]], np.float32)
Y = np.array([1, 0, 2, 1])
ONE_HOT = np.eye(3)[Y]


def check(data):
    np.testing.assert_array_equal(data.features, X, strict=True)
    np.testing.assert_array_equal(data.labels, Y)


def unlabelled(source):
    return read_contents(source, "test", ReadOptions(), labelled=False)


def save_tensor(path, array):
    """Writes what `torch.save` does for a tensor of one of the newer types."""

    def numbers(values):
        return "(" + "".join(f"I{n}\n" for n in values) + "t"

    strides = [step // array.itemsize for step in array.strides]
    description = (
        "ctorch._utils\n_rebuild_tensor_v3\n((Vstorage\nctorch.storage\nUntypedStorage\nV0\nVcpu\n"
        f"I{array.nbytes}\ntQI0\n{numbers(array.shape)}{numbers(strides)}I00\nN"
        f"ctorch\n{array.dtype.name}\ntR."
    )
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("a/data.pkl", description)
        archive.writestr("a/data/0", array.tobytes())


@pytest.mark.parametrize(
    ("features", "labels"),
    [
        (X, ONE_HOT),
        (X[:, None], ONE_HOT.astype(bool)[:, None]),
        (X[..., None, None], Y[:, None, None]),
        (X[None], Y[None]),
    ],
)
def test_extra_axes_and_one_hot_labels(tmp_path, features, labels):
    check(FeatureSet(features, labels))
    np.savez(tmp_path / "named.npz", features=features, labels=labels)
    np.savez(tmp_path / "unnamed.npz", features, labels)
    np.savez(tmp_path / "reversed.npz", labels, features)
    for path in tmp_path.iterdir():
        check(load_features(path))
    np.save(tmp_path / "bare.npy", features)
    np.savez(tmp_path / "bare.npz", features)
    for path in tmp_path.glob("bare.*"):
        np.testing.assert_array_equal(unlabelled(path).features, X, strict=True)
        assert unlabelled(path).labels is None


@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "bsr", "dia"])
def test_sparse_matrices(tmp_path, layout):
    matrix = sparse.coo_matrix(X).asformat(layout)
    check(FeatureSet(matrix, sparse.csr_array(ONE_HOT)))
    check(load_features({"features": matrix, "labels": Y}))
    sparse.save_npz(tmp_path / "test_features.npz", matrix)
    np.save(tmp_path / "test_labels.npy", Y)
    check(load_features(tmp_path))


def test_a_sparse_matrix_is_checked_before_it_is_made_dense(tmp_path):
    huge = sparse.csr_array((4, 10**13))
    sparse.save_npz(tmp_path / "huge.npz", huge)
    for read in (lambda: FeatureSet(huge, Y), lambda: load_features(tmp_path / "huge.npz")):
        with pytest.raises(InputError, match="GiB when dense"):
            read()
    parts = {"data": [1.0], "indices": [7], "indptr": [0, 1]}
    np.savez(tmp_path / "bad.npz", format="csr", shape=(1, 2), **parts)
    with pytest.raises(InputError, match="damaged"):
        load_features(tmp_path / "bad.npz")


def test_rows_and_labels_keyed_by_name(tmp_path):
    rows, labels = dict(zip("dcba", X, strict=True)), {"a": 1, "b": 2, "c": 0, "d": 1}
    (tmp_path / "x.pkl").write_bytes(pickle.dumps({"features": rows, "labels": labels}))
    check(data := load_features(tmp_path / "x.pkl"))
    assert list(data.contents.row_names) == list(unlabelled(rows).row_names) == list("dcba")
    with pytest.raises(InputError, match="no label for 'c'"):
        load_features({"features": rows, "labels": {"d": 1}})


def test_pickled_jax_arrays(tmp_path):
    (tmp_path / "x.pkl").write_bytes(pickle.dumps({"features": jnp.asarray(X), "labels": Y}))
    check(load_features(tmp_path / "x.pkl"))


@pytest.mark.parametrize("dtype", [np.uint16, np.uint64, jnp.float8_e4m3fn, jnp.float8_e5m2])
def test_tip_adapter_caches_in_newer_types(tmp_path, dtype):
    files = {"keys_2shots": X.T, "values_2shots": ONE_HOT, "val_f": X}
    for name, array in files.items():
        save_tensor(tmp_path / f"{name}.pt", array.astype(dtype, order="C"))
    save_tensor(tmp_path / "val_l.pt", Y.astype(np.uint32))
    check(load_features(tmp_path / "keys_2shots.pt"))
    check(load_features(tmp_path / "val_f.pt"))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (pickle.dumps({"features": X * 1j, "labels": Y}), "other than NumPy's real numbers"),
        (pickle.dumps({"features": X, "labels": np.array([{}] * 4)}), "other than NumPy's"),
        (pickle.dumps({"features": [["a"]], "labels": [0]}), "other than numbers"),
        (b"\x80\2cjoblib.numpy_pickle\nNumpyArrayWrapper\n\xff\xff", "joblib's format"),
    ],
    ids=["complex", "objects", "text", "joblib"],
)
def test_a_whole_file_that_is_not_read_is_not_called_damaged(tmp_path, data, message):
    (tmp_path / "x.pkl").write_bytes(data)
    with pytest.raises(InputError, match=message) as error:
        load_features(tmp_path / "x.pkl")
    assert "or damaged" not in str(error.value)
