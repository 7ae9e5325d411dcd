"""JSON Lines, or a JSON list of the same records: an object for each row."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from hubjax.errors import InputError
from hubjax.files.reading import check_fits_memory
from hubjax.files.text import decode_text
from hubjax.tables.table import Table

# An object's first key, in any encoding. The length that begins a safetensors file can look alike.
# Comments before it are no JSON, but that is then what the error says.
SIGNATURE = (
    rb"(?!.{4}\0{4}\{)(?:\xef\xbb\xbf|\0*\xff\xfe|\0*\xfe\xff)?(?:(?:#|//|```)[^\n]*\n)*"
    rb'[\s\0]*\[?[\s\0]*\{[\s\0]*"'
)

_BYTES_PER_CHARACTER = 12  # The text, its lines, and a Python float for every few characters.
_LAYOUT = 'Write one line such as {"id": "a", "embedding": [0.1, 0.2], "label": "cat"} a row.'


def _parse(text: str, first_line: int, path: Path) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        line = first_line + getattr(error, "lineno", 1) - 1
        cause = getattr(error, "msg", error)
        raise InputError(
            f"Line {line} of {path} is truncated or is not JSON ({cause}). {_LAYOUT}"
        ) from None


def read_json_lines(path: Path) -> Table:
    """Reads records as a table, with a column for each key."""
    check_fits_memory(_BYTES_PER_CHARACTER * path.stat().st_size, path)
    text = decode_text(path.read_bytes())
    if text is None:
        raise InputError(f"{path} begins as JSON, but is not text. Write it again in UTF-8.")
    if text.lstrip().startswith("["):
        lines, records = None, _parse(text, 1, path)
    else:
        numbered = enumerate(text.replace("\r\n", "\n").replace("\r", "\n").split("\n"), 1)
        by_line = {n: _parse(line, n, path) for n, line in numbered if line.strip()}
        lines, records = list(by_line), list(by_line.values())
    for row, record in enumerate(records):
        if not isinstance(record, dict):
            where = f"Line {lines[row]}" if lines else f"Item {row} (counting from 0)"
            raise InputError(f"{where} of {path} is not a JSON object. {_LAYOUT}")
    titles = list(dict.fromkeys(key for record in records for key in record))
    check_fits_memory(8 * len(titles) * len(records), path)
    columns = [np.fromiter((r.get(key) for r in records), object, len(records)) for key in titles]
    return Table(str(path), titles, columns, lines)
