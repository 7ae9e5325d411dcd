"""Unpickling that can only build plain containers and the stand-ins that its caller lists."""

import io
import pickle
import pickletools
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from hubjax.errors import InputError
from hubjax.files.reading import parsing

AllowList = Mapping[str, Callable[..., Any]]


class _StandIn:
    """Calls a function for the stream, which can neither reach nor alter that function."""

    __slots__ = ("_function",)

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def __call__(self, *arguments: Any) -> Any:
        return self._function(*arguments)

    def __setstate__(self, state: Any) -> None:
        raise pickle.UnpicklingError("it sets the state of a function")


class Unread(dict[Any, Any]):
    """Takes the place of a class, function or object that is passed over. It keeps only items."""

    name = ""
    __hash__ = object.__hash__  # type: ignore[assignment]  # The original may have been a key.

    def __init__(self, *_: Any, **__: Any) -> None:
        super().__init__()

    def __call__(self, *_: Any) -> "Unread":
        return type(self)()

    def _ignore(self, _: Any) -> None:
        """Drops the state or the elements that the stream gives the object."""

    __setstate__ = append = extend = add = _ignore


class _Unpickler(pickle.Unpickler):
    def __init__(self, data: bytes, path: Path, allowed: AllowList, pass_over: bool) -> None:
        super().__init__(io.BytesIO(data), encoding="latin1")
        self._path, self._allowed, self._pass_over = path, allowed, pass_over

    def find_class(self, module: str, name: str) -> Any:
        if (function := self._allowed.get(f"{module}.{name}")) is None:
            if self._pass_over:
                return type("Unread", (Unread,), {"name": f"{module}.{name}"})
            raise InputError(
                f"{self._path} refers to {f'{module}.{name}'!r}, which is not plain data, so it "
                "was refused and nothing in it ran. Save the features and labels as arrays."
            )
        return _StandIn(function)


def joblib_refusal(path: Path) -> InputError:
    """Says what to do with a file that joblib wrote."""
    return InputError(
        f"{path} is in joblib's format, which cannot be read without running code. If you trust "
        "it, joblib.load it, and save its arrays with numpy.savez(path, features=..., labels=...)."
    )


def _next_pickle(stream: io.BytesIO, path: Path) -> bytes:
    """Cuts one pickle from the stream, having checked every size that it declares."""
    start, total = stream.tell(), len(stream.getbuffer())
    for count, (opcode, argument, _) in enumerate(pickletools.genops(stream)):
        if isinstance(argument, str) and argument.startswith("joblib.numpy_pickle"):
            raise joblib_refusal(path)  # Raw arrays follow, which would look like damage.
        # The unpickler allocates its memo up to any index, and a frame at any length.
        if opcode.name.endswith("PUT") and not 0 <= (argument or 0) <= count:
            raise pickle.UnpicklingError(f"memo index {argument} is out of sequence")
        if opcode.name == "FRAME" and (argument or 0) > total - stream.tell():
            raise pickle.UnpicklingError("a frame runs past the end")
        if opcode.name.startswith("EXT"):
            raise pickle.UnpicklingError("it uses the extension registry")
    return bytes(stream.getbuffer()[start : stream.tell()])


def load_pickle(
    stream: io.BytesIO,
    path: Path,
    allowed: AllowList,
    persistent_load: Callable[[Any], Any] | None = None,
    *,
    pass_over: bool = False,
) -> Any:
    """Reads the next pickle of a stream.

    Args:
        stream: Left just after the pickle.
        path: The file, for messages.
        allowed: What to call in place of each `module.name` that the pickle may mention.
        persistent_load: Resolves references to data stored outside the pickle.
        pass_over: Whether any other name becomes `Unread`, in place of being refused.
    """

    class Unpickler(_Unpickler):
        def persistent_load(self, reference: Any) -> Any:
            if persistent_load is None:
                raise pickle.UnpicklingError("it refers to data outside itself")
            return persistent_load(reference)

    with parsing(path, Exception):  # A damaged pickle can make the unpickler raise anything.
        return Unpickler(_next_pickle(stream, path), path, allowed, pass_over).load()
