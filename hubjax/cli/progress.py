"""Progress and notes, on standard error."""

import contextlib
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

import tqdm

from hubjax.images.decoding import SHOWN_WARNINGS, more_warnings
from hubjax.images.image_set import ImageSet

if TYPE_CHECKING:
    from hubjax.extraction.extractor import Batch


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


@contextlib.contextmanager
def showing_batches(images: ImageSet, **options: Any) -> Iterator[Callable[["Batch"], None]]:
    """Yields what advances a bar, and names each corrupt image and the first few dark ones."""
    warned = 0

    def show(batch: "Batch") -> None:
        nonlocal warned
        print_notes([*batch.notes, *batch.warnings[: max(SHOWN_WARNINGS - warned, 0)]])
        warned += len(batch.warnings)
        bar.update(batch.rows.stop - bar.n)

    with progress_bar(len(images), "images", **options) as bar:
        yield show
    print_notes(more_warnings(warned))
