"""Opens the formats that hold a tree of dictionaries, lists and arrays."""

import io
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax.numpy as jnp
import numpy as np

from hubjax.files.damage import check_fits_memory, damaged, parsing
from hubjax.files.numpy_files import NpzFile, read_npy
from hubjax.files.pickled_arrays import PickledArray
from hubjax.files.recognition import Format
from hubjax.files.safe_pickle import load_pickle
from hubjax.files.torch_files import TORCH_NAMES, Tensor, read_legacy, read_torch

_SAFETENSORS_TYPES = {
    "BF16": jnp.bfloat16,
    "BOOL": "?",
    **{f"F{8 * size}": f"<f{size}" for size in (2, 4, 8)},
    **{f"{kind}{8 * size}": f"<{kind.lower()}{size}" for kind in "IU" for size in (1, 2, 4, 8)},
}


def _read_pickle(path: Path) -> Any:
    # A tensor in a plain pickle carries its storage as a whole torch.save stream of its own.
    nested = {"torch.storage._load_from_bytes": lambda data: read_legacy(data, path)}
    return load_pickle(io.BytesIO(path.read_bytes()), path, {**TORCH_NAMES, **nested})


def _read_safetensors(path: Path) -> dict[str, np.ndarray]:
    import safetensors

    with parsing(path, safetensors.SafetensorError):
        return {
            name: np.frombuffer(t["data"], _SAFETENSORS_TYPES[t["dtype"]]).reshape(t["shape"])
            for name, t in safetensors.deserialize(path.read_bytes())
        }


OBJECT_READERS: dict[Format, Callable[[Path], Any]] = {
    "npz": NpzFile,
    "npy": read_npy,
    "torch": read_torch,
    "pickle": _read_pickle,
    "safetensors": _read_safetensors,
}


def read_object(path: Path, kind: Format) -> Any:
    """What a file of one of `OBJECT_READERS`' formats holds. `as_array` gives its arrays."""
    check_fits_memory(path.stat().st_size, path)
    return OBJECT_READERS[kind](path)


def is_array(value: Any) -> bool:
    """Whether a stored value is an array or a tensor."""
    return isinstance(value, np.ndarray | Tensor | PickledArray)


def as_array(value: Any, path: Path) -> np.ndarray:
    """A stored array, tensor, number or text as an array that shares the file's bytes."""
    if isinstance(value, Tensor):
        return value.to_array(path)
    if isinstance(value, PickledArray):
        return value.values
    if not isinstance(value, np.ndarray | np.generic | str | bytes | int | float):
        raise damaged(path, f"it has a {type(value).__name__} in place of an array")
    return np.asarray(value)
