"""Decodes text as editors and spreadsheets save it, and makes any text safe to encode."""

import codecs
import re

# Each further encoding makes short text in these more likely to be misread.
_ENCODINGS = (
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"),
    *("cp1252", "cp1251", "cp932", "gb18030"),  # Western, Cyrillic, Shift-JIS and GBK.
)
_BYTE_ORDER_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_NON_ASCII_WORD = re.compile(rb"[A-Za-z]{0,12}[\x80-\xff][\x40-\xff]*")


def _sample(data: bytes) -> bytes:
    """Returns the distinct words that are not ASCII, which alone tell the encodings apart.

    chardet scores only the start of what it is given, and in a table that is mostly numbers.
    """
    if b"\0" in data or data.startswith(_BYTE_ORDER_MARKS):  # These tell the encoding themselves.
        return data
    if data.isascii():
        return b""
    words = _NON_ASCII_WORD.findall(data.translate(None, b"0123456789."))
    # After two Latin words, a lone `piña` no longer scores as well in Cyrillic.
    return b"name label " + b" ".join(dict.fromkeys(words)) + b"\n"


def decode_text(data: bytes) -> str | None:
    """Decodes text in whichever encoding it has. Returns None for what is not text."""
    import chardet

    found = chardet.detect(_sample(data), include_encodings=_ENCODINGS, compat_names=False)
    if found["encoding"] is None:
        return None
    try:
        text = data.decode(found["encoding"])
    except UnicodeDecodeError:
        return None
    return None if "\0" in text else text


def encodable(text: str) -> str:
    """Spells out, with backslashes, the bytes of a file name that are not UTF-8."""
    return text.encode(errors="backslashreplace").decode()
