"""Makes SciPy's sparse matrices dense, from memory or from the arrays of `save_npz`."""

import math
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from hubjax.errors import InputError
from hubjax.files.reading import damaged, parsing
from hubjax.runtime.machine import host_bytes


def _check_dense_size(shape: tuple[int, ...], dtype: np.dtype, what: str) -> None:
    if (size := math.prod(shape) * max(dtype.itemsize, 4)) > host_bytes() // 2:
        raise InputError(
            f"{what}: a sparse matrix of shape {shape} takes {size / 2**30:.3g} GiB when dense, "
            "more than half of this machine's memory. Reduce its dimensions first, for example "
            "with scikit-learn's TruncatedSVD."
        )


def densify(values: Any, what: str) -> Any:
    """Makes a sparse matrix dense, if memory allows, and returns anything else as it is."""
    sparse = sys.modules.get("scipy.sparse")  # Slow to import, and loaded if `values` is sparse.
    if sparse is None or not sparse.issparse(values):
        return values
    _check_dense_size(values.shape, values.dtype, what)
    return values.toarray()


def is_saved_sparse(stored: Any) -> bool:
    """Tells whether named arrays are those of `scipy.sparse.save_npz`."""
    return isinstance(stored, Mapping) and all(k in stored for k in ("format", "shape", "data"))


def read_sparse(stored: Mapping[str, np.ndarray], path: Path) -> np.ndarray:
    """Returns the dense form of what `scipy.sparse.save_npz` wrote."""
    from scipy import sparse

    with parsing(path):
        layout, data = stored["format"].astype(str).item(), stored["data"]
        shape = tuple(int(size) for size in stored["shape"])
        _check_dense_size(shape, data.dtype, str(path))
        if layout in ("csr", "csc", "bsr"):
            parts = (data, stored["indices"], stored["indptr"])
            matrix = getattr(sparse, f"{layout}_array")(parts, shape=shape)
            # SciPy would write wherever a bad index points.
            matrix.check_format(full_check=True)
            if (np.diff(matrix.indptr) < 0).any():
                raise damaged(path, "its rows are out of order")
        elif layout == "coo":
            places = stored["coords"] if "coords" in stored else (stored["row"], stored["col"])
            matrix = sparse.coo_array((data, tuple(places)), shape=shape)
        elif layout == "dia":
            matrix = sparse.dia_array((data, stored["offsets"]), shape=shape)
        else:
            raise InputError(f"{path} has the sparse format {layout!r}. Save it as CSR.")
        return np.asarray(matrix.toarray())
