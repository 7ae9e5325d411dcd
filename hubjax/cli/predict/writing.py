"""Checks where `hubjax predict` is to write, and writes there without losing anything."""

import itertools
from collections.abc import Iterable, Sequence
from pathlib import Path

from hubjax.cli.predict.request import Outputs
from hubjax.cli.progress import print_notes
from hubjax.errors import InputError
from hubjax.files.paths import user_path
from hubjax.files.writing import replacing, scratch_in
from hubjax.prediction.page import PAGE_MARK
from hubjax.prediction.review import Review
from hubjax.tables import writing

_ENDINGS = {"output": (".csv", ".tsv", ".txt", ".xlsx"), "page": (".html", ".htm")}


def _files(outputs: Outputs) -> dict[str, Path]:
    chosen = {flag: getattr(outputs, flag) for flag in ("output", "page", "save_model")}
    return {flag: user_path(path) for flag, path in chosen.items() if path or flag == "output"}


def check_outputs(outputs: Outputs, inputs: Sequence[Path]) -> None:
    """Fails at once if writing would fail later, or would replace one of the `inputs`."""
    files, present = _files(outputs), [source for source in inputs if source.exists()]
    if len({path.resolve() for path in files.values()}) < len(files):
        raise InputError("Give --output, --page and --save_model a file each.")
    for flag, path in files.items():
        if path.exists() and any(map(path.samefile, present)):
            raise InputError(f"{path} is an input. Choose another --{flag}.")
        if path.is_dir() or path.suffix.lower() not in _ENDINGS.get(flag, [path.suffix.lower()]):
            kind = {"output": "a .csv, .tsv or .xlsx", "page": "an .html"}.get(flag, "a")
            raise InputError(f"--{flag} must be {kind} file, not {path}.")
        with scratch_in(path.parent, f"--{flag}"):
            pass
    if outputs.sort_into:
        folder = user_path(outputs.sort_into).resolve()
        for source in (source.resolve() for source in present):
            if folder.is_relative_to(source) or (source.is_dir() and source.parent == folder):
                raise InputError(
                    f"--sort_into would write among the inputs in {source}, and the next run would "
                    "read those images too. Choose a folder of its own."
                )


def save(path: Path, data: bytes, flag: str) -> None:
    """Writes a file. An earlier one that differs is kept under another name, but for a page."""
    with replacing(path, flag) as scratch:
        scratch.write_bytes(data)
        earlier = path.read_bytes() if path.exists() else b""
        if earlier not in (b"", data) and not (flag == "--page" and PAGE_MARK in earlier[:200]):
            names = (path.with_stem(f"{path.stem}.old{n}") for n in itertools.count(1))
            kept = path.rename(next(name for name in names if not name.exists()))
            print_notes([f"The earlier {path} is now {kept}."])


def _fragile_notes(texts: Iterable[writing.Cell]) -> list[str]:
    if (fragile := next(filter(writing.changes_in_csv, texts), None)) is None:
        return []
    return [f"A spreadsheet may show {fragile!r} otherwise. An .xlsx output keeps it exact."]


def save_table(path: Path, review: Review) -> None:
    """Writes the answers in the format that the file's ending names."""
    if (ending := path.suffix.lower()) == ".xlsx":
        data = writing.xlsx_bytes(review.table())
    else:
        print_notes(_fragile_notes([*review.classes, review.unknown, *review.task.names]))
        data = writing.csv_bytes(review.table(), "\t" if ending == ".tsv" else ",")
    save(path, data, "--output")
