"""Progress and notes, on standard error."""

import sys
from collections.abc import Iterable
from typing import Any

import tqdm


def printable(value: object) -> str:
    """Users' text with its control characters spelled out, so that it cannot drive a terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(value))


def progress_bar(total: int, unit: str, **options: Any) -> tqdm.tqdm:
    """A live bar on a terminal; a line now and then in a log file."""
    interval = 0.1 if sys.stderr.isatty() else 30
    return tqdm.tqdm(total=total, unit=f" {unit}", mininterval=interval, **options)


def print_notes(notes: Iterable[str]) -> None:
    """Prints each distinct note, clear of any bar."""
    for note in dict.fromkeys(notes):
        tqdm.tqdm.write(f"Note: {printable(note)}", sys.stderr)
