"""Keeps track of a report's files, so that only they are ever replaced or removed."""

import hashlib
import json
from collections.abc import Collection, Mapping
from pathlib import Path

from hubjax.errors import InputError
from hubjax.files.versions import check_version
from hubjax.files.writing import replacing, write_errors

MANIFEST_FORMAT_VERSION = 1

_MANIFEST = ".report.json"
_FOLDERS = ("", "tables/", "figures/")


def _hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _unedited(folder: Path) -> dict[str, str]:
    """The files of earlier reports that nobody has edited, with their hashes."""
    try:
        saved = json.loads((folder / _MANIFEST).read_bytes())
    except (OSError, ValueError):
        return {}  # Without a list, no file counts as ours.
    if not isinstance(saved, dict):
        return {}
    check_version(saved.get("format_version", 1), MANIFEST_FORMAT_VERSION, folder / _MANIFEST)
    hashes = saved["files"] if isinstance(saved.get("files"), dict) else {}
    present = (f"{sub}{p.name}" for sub in _FOLDERS for p in folder.glob(f"{sub}*") if p.is_file())
    return {
        name: hashes[name]
        for name in present
        if name in hashes and hashes[name] == _hash((folder / name).read_bytes())
    }


def place_files(
    folder: Path, files: Mapping[str, bytes], *, suffixes: Collection[str], overwrite: bool
) -> list[Path]:
    """Writes the files, and removes what earlier reports left with one of these `suffixes`."""
    with write_errors(folder, "--output_dir"):
        ours = _unedited(folder)
        for name, data in files.items():
            foreign = name not in ours and (path := folder / name).exists()
            if foreign and not overwrite and path.read_bytes() != data:
                raise InputError(
                    f"{path} was edited, or is not a report's. Choose another --output_dir, or "
                    "run `hubjax report` with --overwrite."
                )
        try:
            for name in [n for n in ours if n not in files and n.rpartition(".")[2] in suffixes]:
                (folder / name).unlink()
                del ours[name]
            for name, data in files.items():
                with replacing(folder / name, "--output_dir") as scratch:
                    scratch.write_bytes(data)
                ours[name] = _hash(data)
        finally:
            with replacing(folder / _MANIFEST, "--output_dir") as scratch:
                scratch.write_text(
                    json.dumps({"format_version": MANIFEST_FORMAT_VERSION, "files": ours})
                )
    return [folder / name for name in files]


def remove_files(folder: Path) -> None:
    """Removes what reports wrote there and nobody has edited."""
    for name in _unedited(folder):
        (folder / name).unlink()
