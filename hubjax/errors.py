"""The errors that hubjax raises on purpose."""

import difflib
import importlib
from collections.abc import Iterable
from typing import Any


class InputError(ValueError):
    """A file, array or setting cannot be used. The message names the cause and the fix."""


class MissingDataError(InputError):
    """Features are not at the path where a run looks for them."""


def unknown_name(what: str, name: str, known: Iterable[str]) -> InputError:
    """Returns the error for a name that is not among `known`, with the nearest as a hint."""
    known = list(known)
    nearest = difflib.get_close_matches(name.lower(), known, n=1)
    hint = f" Did you mean {nearest[0]}?" if nearest else ""
    return InputError(f"Unknown {what} {name!r}.{hint} Choose from: {', '.join(known) or 'none'}.")


def import_extra(module: str, reason: str) -> Any:
    """Imports a module of the `formats` extra, or says how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError:
        package = module.partition(".")[0]
        raise InputError(
            f"{reason}, which needs {package}. Run `pip install {package}`, or install hubjax with "
            "its `formats` extra."
        ) from None
