"""Files written by `torch.save`, in its zip and its older format, read without PyTorch."""

import dataclasses
import functools
import io
import math
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from hubjax.errors import InputError
from hubjax.files.damage import check_archive, parsing
from hubjax.files.pickled_arrays import ARRAY_NAMES
from hubjax.files.safe_pickle import AllowList, load_pickle

# The older format opens with this number, pickled.
LEGACY_MAGIC = 0x1950A86A20F9469CFC6C.to_bytes(10, "little")

_STORAGE_TYPES = {
    "Double": "<f8",
    "Float": "<f4",
    "Half": "<f2",
    "BFloat16": jnp.bfloat16,
    "Long": "<i8",
    "Int": "<i4",
    "Short": "<i2",
    "Char": "i1",
    "Byte": "u1",
    "Bool": "?",
}


@dataclasses.dataclass(eq=False)  # Hashable, since a tensor can be a dictionary's key.
class _Storage:
    """A flat buffer. The file holds its bytes apart from the pickle that describes it."""

    dtype: np.dtype
    length: int
    data: bytes | memoryview = b""

    def __setstate__(self, state: Any) -> None:
        raise ValueError("it sets the state of a storage")


class Tensor(NamedTuple):
    """A strided view of a storage, as the file describes it; `to_array` checks and reads it."""

    storage: _Storage
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    def to_array(self, path: Path) -> np.ndarray:
        """The tensor's values. `path` is for messages."""
        with parsing(path):
            if not isinstance(self.storage, _Storage):
                raise ValueError("a tensor has no storage")
            dtype = self.storage.dtype
            flat = np.frombuffer(self.storage.data, dtype)
            if min((self.offset, *self.shape, *self.strides)) < 0:
                raise ValueError("a tensor has a negative size")
            if 0 in self.shape:
                return flat[:0].reshape(self.shape)
            spans = zip(self.shape, self.strides, strict=True)
            last = self.offset + sum((size - 1) * stride for size, stride in spans)
            if last >= len(flat) or math.prod(self.shape) > len(flat):
                raise ValueError(f"a tensor of shape {self.shape} does not fit its data")
            strides = [stride * dtype.itemsize for stride in self.strides]
            return np.ndarray(
                self.shape, dtype, flat.view("u1"), self.offset * dtype.itemsize, strides
            )


def _tensor(storage: _Storage, offset: int, shape: Any, strides: Any, *_: Any) -> Tensor:
    return Tensor(storage, offset, tuple(shape), tuple(strides))


TORCH_NAMES: AllowList = {
    **ARRAY_NAMES,
    "torch._utils._rebuild_tensor": _tensor,
    "torch._utils._rebuild_tensor_v2": _tensor,
    "torch._utils._rebuild_parameter": lambda tensor, *_: tensor,
    **{
        f"{module}.{name}Storage": functools.partial(str, name)
        for name in _STORAGE_TYPES
        for module in ("torch", "torch.cuda")
    },
}


def _storage_loader(storages: dict[str, _Storage]) -> Callable[[Any], _Storage]:
    def load(reference: Any) -> _Storage:
        _, storage_type, key, _device, length, *view = reference
        if any(view):
            raise ValueError("it uses the storage views of PyTorch 0.3")
        dtype = np.dtype(_STORAGE_TYPES[storage_type()])
        return storages.setdefault(str(key), _Storage(dtype, int(length)))

    return load


def _read_zip(path: Path) -> Any:
    storages: dict[str, _Storage] = {}
    with zipfile.ZipFile(path) as archive:
        check_archive(archive, path)
        names = archive.namelist()
        root = next(name for name in names if name.endswith("/data.pkl")).removesuffix("data.pkl")
        if f"{root}byteorder" in names and archive.read(f"{root}byteorder") != b"little":
            raise InputError(f"{path} is big-endian. Save it again on this machine, or as .npz.")
        description = io.BytesIO(archive.read(f"{root}data.pkl"))
        value = load_pickle(description, path, TORCH_NAMES, _storage_loader(storages))
        for key, storage in storages.items():
            storage.data = archive.read(f"{root}data/{key}")
    return value


def read_legacy(data: bytes, path: Path) -> Any:
    """Reads the bytes of a file in the format from before PyTorch 1.6."""
    stream, storages = io.BytesIO(data), dict[str, _Storage]()
    _magic, _version, system = (load_pickle(stream, path, {}) for _ in range(3))
    if not isinstance(system, dict) or not system.get("little_endian"):
        raise ValueError("it is not little-endian")
    value = load_pickle(stream, path, TORCH_NAMES, _storage_loader(storages))
    keys = load_pickle(stream, path, {})
    position = stream.tell()
    for key in keys:
        storage = storages[key]
        start = position + 8  # Each storage repeats its length.
        position = start + storage.length * storage.dtype.itemsize
        if not start <= position <= len(data):
            raise ValueError("a tensor's data ends early")
        storage.data = memoryview(data)[start:position]
    return value


def read_torch(path: Path) -> Any:
    """Returns what was saved, with a `Tensor` for each tensor."""
    with parsing(path, StopIteration):
        with path.open("rb") as file:
            is_zip = file.read(2) == b"PK"
        return _read_zip(path) if is_zip else read_legacy(path.read_bytes(), path)
