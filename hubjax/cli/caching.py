"""Keeps compiled programs on disk, and replaces those that are damaged."""

import contextlib
import glob
import importlib
import re
import sys
import tempfile
import warnings
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax

from hubjax.files.paths import cache_folder

_UNREADABLE = re.compile(r"Error reading persistent compilation cache entry for '(.+?)': (\w+)")
_DECOMPRESSION_ERRORS = ("error", "ZstdError")


def keep_programs(cache_dir: str | None) -> None:
    """Turns JAX's persistent cache on, or off if `cache_dir` is empty."""
    if cache_dir == "":
        jax.config.update("jax_enable_compilation_cache", False)
        return
    if cache_dir or not jax.config.values["jax_compilation_cache_dir"]:
        try:
            folder = cache_folder(cache_dir)
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # It holds machine code.
            tempfile.TemporaryFile(dir=folder).close()
        except OSError as error:
            print(f"Note: compiled programs will not be kept: {error}", file=sys.stderr)
            return
        jax.config.update("jax_compilation_cache_dir", str(folder))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    warnings.filterwarnings("always", _UNREADABLE.pattern)
    if not isinstance(warnings.showwarning, _DamagedEntryHandler):
        warnings.showwarning = _DamagedEntryHandler(warnings.showwarning)


class _DamagedEntryHandler:
    """Stands in for `warnings.showwarning`, and deletes a cache entry that JAX cannot read.

    JAX never overwrites an entry. It warns before it compiles, so the same run saves a good one.
    """

    def __init__(self, show: Callable[..., None]) -> None:
        self._show = show

    def __call__(self, message: Warning | str, *details: Any, **named: Any) -> None:
        found = _UNREADABLE.match(str(message))
        if not (found and _delete_damaged(*found.groups())):
            self._show(message, *details, **named)


def _delete_damaged(program: str, error: str) -> bool:
    """Deletes a program's damaged entries, and tells whether that was possible."""
    folder = Path(jax.config.values["jax_compilation_cache_dir"])
    try:
        # The warning gives only the program's name, which many entries share. After an error of
        # decompression the damaged ones can be found; after any other, all have to go.
        for entry in folder.glob(f"{glob.escape(program)}-*-cache"):
            if error not in _DECOMPRESSION_ERRORS or not _decompresses(entry):
                entry.unlink(missing_ok=True)
    except OSError:
        return False
    return folder.is_dir()


def _decompresses(entry: Path) -> bool:
    codec: Any = zlib
    for preferred in ("zstandard", "compression.zstd"):  # JAX takes the last that is installed.
        with contextlib.suppress(ImportError):
            codec = importlib.import_module(preferred)
    try:
        return bool(codec.decompress(entry.read_bytes()))
    except Exception:  # Each codec has errors of its own.
        return False
