"""Decodes text as editors and spreadsheets save it."""

import codecs
import json


def decode_text(data: bytes) -> str | None:
    """Decodes UTF-8, UTF-16, UTF-32 or Windows-1252. Returns None for what is not text."""
    from bs4.dammit import UnicodeDammit  # Statistical detectors misread some valid UTF-8.

    if data in (b"", codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
        return ""  # The library would log a false warning.
    # Latin-1 takes any bytes, so the library never goes on to guess at other encodings.
    found = UnicodeDammit(data, user_encodings=[json.detect_encoding(data), "cp1252", "latin-1"])
    text = found.unicode_markup or ""
    return None if found.original_encoding == "latin-1" or "\0" in text else text
