"""Paths as users type them."""

import os
from pathlib import Path


def user_path(path: str | os.PathLike[str]) -> Path:
    """Expands `~`, which shells leave alone in `--flag=~/x`. An unknown `~name` stays as it is."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def cache_folder(chosen: str | None) -> Path:
    """Where caches go: the chosen folder, or else the user's own."""
    return user_path(chosen or f"{os.environ.get('XDG_CACHE_HOME') or '~/.cache'}/hubjax")
