"""Decodes text as editors and spreadsheets save it."""

import json
import math


def decode_text(data: bytes) -> str | None:
    """Decodes UTF-8, UTF-16, UTF-32 or Windows-1252. Returns None for what is not text."""
    from charset_normalizer import from_bytes

    # The library's guess by language misreads short UTF-8, so whatever is valid Unicode wins.
    unicode = json.detect_encoding(data).removesuffix("-sig").replace("-", "_")
    found = from_bytes(
        data,
        steps=1,
        threshold=math.inf,
        cp_isolation=[unicode, "cp1252"],
        preemptive_behaviour=False,
    )
    best = max(found, key=lambda match: unicode in match.could_be_from_charset, default=None)
    return None if best is None or "\0" in str(best) else str(best)
