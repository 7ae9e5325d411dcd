"""The version check that every stored format shares."""

from numbers import Integral

from hubjax.errors import InputError


def check_version(found: object, newest: int, source: object) -> None:
    """Refuses a format version that is later than `newest`, or is not a whole number from 1."""
    if isinstance(found, bool) or not isinstance(found, Integral) or int(found) < 1:
        raise InputError(
            f"{source} is damaged: its format version is {found!r:.40}, not a whole number from 1. "
            "Download or write it again."
        )
    if int(found) > newest:
        raise InputError(f"{source} has format version {found}. Upgrade hubjax to read it.")
