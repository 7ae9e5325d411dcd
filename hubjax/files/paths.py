"""Paths as users type them."""

import os
from pathlib import Path


def user_path(path: str | os.PathLike[str]) -> Path:
    """Expands `~`, which shells leave alone in `--flag=~/x`. An unknown `~name` stays as it is."""
    return Path(os.path.expanduser(path))  # noqa: PTH111
