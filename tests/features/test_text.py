import pytest

from hubjax.files.text import decode_text

# Statistical detectors misread the short ones, and those that mix scripts.
TEXTS = ["cat", "café", "--features=猫\n", "label\nкошкаcat,1\n", "a\x01b,1\r\n\x1a", "a\u200bb"]


@pytest.mark.parametrize("text", [*TEXTS, "x,1\n" * 10**5 + "é"], ids=range(len(TEXTS) + 1))
def test_every_encoding_gives_the_same_text(text):
    for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"):
        assert decode_text(text.encode(encoding)) == text
    western = text.encode("cp1252", "ignore")
    assert decode_text(western) == western.decode("cp1252")


def test_other_bytes_are_refused_and_nothing_is_logged(caplog):
    for data in ("猫、犬".encode("shift_jis"), b"PK\3\4\0\0", "cat".encode("utf-16")[:-1]):
        assert decode_text(data) is None
    assert decode_text(b"") == decode_text("".encode("utf-8-sig")) == ""
    assert not caplog.records
