"""Runs the code that adds users' methods and protocols, and fingerprints its source."""

import hashlib
import importlib.metadata
import inspect
import os
import sys
import traceback
import types
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from hubjax.errors import InputError
from hubjax.files.paths import user_path
from hubjax.files.reading import read_errors

ENTRY_POINTS = "hubjax.methods"
PLUGIN_HELP = "A Python file with your own methods or protocols. It is run. Repeatable."

_loaded: dict[Path, list[types.ModuleType]] = {}
_installed: list[str] = []


def _fingerprint(files: Iterable[Path]) -> str:
    digests = sorted(hashlib.sha256(file.read_bytes()).digest() for file in files if file.is_file())
    return f"sha256:{hashlib.sha256(b''.join(digests)).hexdigest()}"


def _file(module: object) -> Path:
    return Path(getattr(module, "__dict__", {}).get("__file__") or "")


def _mark(modules: list[types.ModuleType], fingerprint: str) -> int:
    """Gives the fingerprint to the registered kinds of class that these modules define."""
    defined = [
        value
        for module in modules
        for value in vars(module).values()
        if isinstance(value, type) and value.__module__ == module.__name__
        if hasattr(value, "source_fingerprint")
    ]
    for owner in defined:
        owner.source_fingerprint = fingerprint  # type: ignore[attr-defined]
    return len(defined)


def _helpers(plugin: types.ModuleType, imported: Iterable[str]) -> list[types.ModuleType]:
    """The modules that the plugin uses, of those that lie beside it and not in an environment."""
    used = {*map(sys.modules.get, imported), *map(inspect.getmodule, vars(plugin).values())}
    folder = _file(plugin).parent
    return [
        module
        for module in used - {plugin}
        if module and (top := module.__name__.partition(".")[0]) != "hubjax"
        if _file(module) == folder / f"{top}.py" or _file(module).is_relative_to(folder / top)
    ]


def _run(path: Path) -> types.ModuleType:
    """Runs the source itself, since Python's cached bytecode can miss a quick edit."""
    with read_errors(path, "the plugin"):
        source = path.read_bytes()
    module = types.ModuleType(f"hubjax_plugin_{path.stem}")
    module.__file__, sys.modules[module.__name__] = str(path), module
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    try:
        exec(compile(source, path, "exec"), vars(module))
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == str(path)]
        where = f" at line {lines[-1]}" if lines else ""
        reason = f"{type(error).__name__}: {error}".rstrip(".")
        raise InputError(f"The plugin {path} fails{where} with {reason}. Correct it.") from None
    return module


def load_plugin(path: str | os.PathLike[str]) -> types.ModuleType:
    """Runs a Python file, and returns it as a module. Its named classes become available by name.

    Each call runs it afresh, with the modules beside it that it imports, since a checkpoint that
    they read may have changed. Its saved rows are reused while those files stay the same.
    """
    path = user_path(path).resolve()
    if path.suffix != ".py":
        raise InputError(f"The plugin {path} is not a .py file. Pass your method's source.")
    for module in _loaded.get(path, []):
        sys.modules.pop(module.__name__, None)
    before, plugin = set(sys.modules), _run(path)
    modules = [plugin, *_helpers(plugin, set(sys.modules) - before)]
    if not _mark(modules, _fingerprint(map(_file, modules))):
        raise InputError(
            f"The plugin {path} defines no method or protocol. Add a class such as "
            '`class Mine(hubjax.Classifier, name="mine")`.'
        )
    _loaded[path] = modules
    return plugin


def load_plugins(given: Any) -> None:
    """Runs one plugin, or each of a list, or none."""
    paths = given if isinstance(given, list | tuple) else [given]
    for path in paths:
        if path:
            load_plugin(path)


def load_installed_plugins() -> None:
    """Imports, once, what installed packages name under the entry point `hubjax.methods`."""
    if _installed:
        return
    _installed.append(ENTRY_POINTS)  # First, since a plugin may itself ask for the methods.
    for entry in importlib.metadata.entry_points(group=ENTRY_POINTS):
        try:
            entry.load()
        except Exception as error:  # One broken package must not stop every command.
            warnings.warn(f"The plugin {entry.value} is left out: {error!r}.", stacklevel=2)
            continue
        top = entry.module.partition(".")[0]
        folders = getattr(sys.modules[top], "__path__", ())
        files = [file for folder in folders for file in Path(folder).rglob("*.py")]
        modules = [m for name, m in list(sys.modules.items()) if name.partition(".")[0] == top]
        _mark(modules, _fingerprint(files or [_file(sys.modules[top])]))
