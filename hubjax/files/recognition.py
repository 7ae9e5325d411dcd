"""Recognises a file's format by its content, and names the usual failed downloads."""

import re
import zipfile
from collections.abc import Mapping
from pathlib import Path

from hubjax.errors import InputError
from hubjax.files.reading import parsing
from hubjax.files.torch_files import LEGACY_MAGIC

_HEAD_BYTES = 1024
_SIGNATURES = {
    "npy": rb"\x93NUMPY",
    # A length, then JSON. It comes before pickle, whose first byte a length can share.
    "safetensors": rb".{4}\0{4}\{",
    "pickle": rb"\x80[\x02-\x05]|\([dl]p\d+\n|ccollections\n|[}\]]q[\0\x01]",
}
_UNPACK = "Unpack it first."
_WRONG_FILES = {
    rb"(?i)(?:\xef\xbb\xbf)?\s*(?:<!--.*?-->\s*|<\?xml.*?>\s*)*<(?:!doctype html|html|head|body)": (
        "an HTML page, as a download link saves when it asks for a confirmation or a login. "
        "Download the file in a browser."
    ),
    rb"version https://git-lfs": "a Git LFS pointer, not the data. Run `git lfs pull`.",
    rb"\x1f\x8b|BZh\d1AY|\xfd7zXZ|7z\xbc\xaf|Rar!\x1a|\x28\xb5\x2f\xfd": f"compressed. {_UNPACK}",
    rb".{257}ustar": f"a tar archive. {_UNPACK}",
    rb"\xd0\xcf\x11\xe0": "an Office document. Save it as CSV.",
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a": "an image. Pass a folder of images to `hubjax extract`.",
}


def _zip_format(path: Path) -> str:
    with parsing(path), zipfile.ZipFile(path) as archive:
        names = archive.namelist()
    if any(name.endswith("/data.pkl") for name in names):
        return "torch"
    if "xl/workbook.xml" in names or "content.xml" in names:
        raise InputError(f"{path} is a spreadsheet. Save it as CSV.")
    if names and not all(name.endswith(".npy") for name in names):
        raise InputError(f"{path} is a zip archive that holds {names[0]!r}. {_UNPACK}")
    return "npz"


def format_of(path: Path, more: Mapping[str, bytes] | None = None) -> str:
    """Returns a file's format, or "text". `more` adds patterns for other formats' first bytes."""
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    if not head:
        raise InputError(f"{path} is empty. Download or write it again.")
    if head.startswith((b"PK\3\4", b"PK\5\6")):
        return _zip_format(path)
    if LEGACY_MAGIC in head[:32]:
        return "legacy_torch"
    for name, signature in {**(more or {}), **_SIGNATURES}.items():
        if re.match(signature, head, re.DOTALL):
            return name
    for signature, description in _WRONG_FILES.items():
        if re.match(signature, head, re.DOTALL):
            raise InputError(f"{path} is {description}")
    return "text"
