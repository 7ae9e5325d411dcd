"""Stand-ins for what NumPy names in its pickles. NumPy's own would trust the declared sizes."""

import math
import re
from typing import Any

import numpy as np

from hubjax.files.safe_pickle import AllowList


class _Dtype:
    """A type of numbers, text or objects. For any other, `dtype` is None."""

    def __init__(self, code: Any, *_: Any) -> None:
        self.dtype: np.dtype | None = None
        if isinstance(code, str) and re.fullmatch(r"[biufUSO]\d{1,6}", code):
            self.dtype = np.dtype("O" if code[0] == "O" else code)

    def __setstate__(self, state: Any) -> None:
        if self.dtype is not None:
            self.dtype = self.dtype.newbyteorder(state[1])


def _as_bytes(data: Any) -> bytes | bytearray:
    if not isinstance(data, str | bytes | bytearray):
        raise ValueError("an array has no data")
    return data.encode("latin1") if isinstance(data, str) else data  # Python 2 wrote text.


def _array(
    data: Any, kind: Any, shape: Any, order: Any = "C", axes: Any = None
) -> np.ndarray | None:
    if not isinstance(kind, _Dtype) or kind.dtype is None:
        return None
    if not kind.dtype.hasobject:
        flat = np.frombuffer(_as_bytes(data), kind.dtype)
    elif isinstance(data, list) and all(isinstance(item, str | int | float) for item in data):
        flat = np.array(data, object)
    else:
        return None
    if not all(isinstance(size, int) for size in shape) or math.prod(shape) != len(flat):
        raise ValueError("an array's shape does not fit its data")
    if axes is not None:
        return flat.reshape(shape).transpose(axes)
    return flat.reshape(shape, order=order)


class PickledArray:
    """An array that a pickle first creates and then fills. Of an unread type, it has no values."""

    def __init__(self, *_: Any) -> None:
        self.values: np.ndarray | None = np.zeros(0)

    def __setstate__(self, state: Any) -> None:
        shape, kind, fortran, data = state[-4:]
        self.values = _array(data, kind, shape, "F" if fortran else "C")


def _from_buffer(*arguments: Any) -> PickledArray:
    # A bare ndarray would let the stream call NumPy's own __setstate__.
    array = PickledArray()
    array.values = _array(*arguments)
    return array


def _scalar(kind: Any, data: Any) -> Any:
    array = _from_buffer(data, kind, ())
    return array if array.values is None else array.values.item()


def _from_jax(_function: Any, _arguments: Any, state: Any, *_: Any) -> PickledArray:
    array = PickledArray()
    array.__setstate__(state)
    return array


class _Dictionary(dict[Any, Any]):
    def __setstate__(self, state: Any) -> None:
        """Drops the module metadata that PyTorch attaches to a state dict."""


def _encode(text: Any, encoding: str) -> bytes | bytearray:
    if encoding != "latin1":
        raise ValueError(f"it uses the encoding {encoding!r}")
    return _as_bytes(text)


ARRAY_NAMES: AllowList = {
    "collections.OrderedDict": lambda pairs=(): _Dictionary(pairs),
    "collections.defaultdict": lambda *_: _Dictionary(),
    "_codecs.encode": _encode,
    "jax._src.array._reconstruct_array": _from_jax,
    "numpy.dtype": _Dtype,
    "numpy.ndarray": PickledArray,
    **{f"{module}.list": list for module in ("builtins", "__builtin__")},
    **{f"{module}.bytes": lambda: b"" for module in ("builtins", "__builtin__")},
    **{
        f"numpy.{core}.{name}": function
        for core in ("core", "_core")
        for name, function in (
            ("multiarray._reconstruct", PickledArray),
            ("multiarray.scalar", _scalar),
            ("numeric._frombuffer", _from_buffer),
        )
    },
}
