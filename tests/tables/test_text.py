import pytest

from hubjax.files.text import decode_text

# Statistical detectors misread the short ones, and those that mix scripts.
TEXTS = ["cat", "café", "--features=猫\n", "label\nкошкаcat,1\n", "a\x01b,1\r\n\x1a", "a\u200bb"]
LABELS = [
    ("cp1252", ["niño"]),
    ("cp1252", ["café"]),
    ("cp1252", ["piña"]),
    ("cp1252", ["“dog”"]),
    ("cp1252", ["hêtre", "niño"]),
    ("cp1252", ["Größe", "émeu", "ação"]),
    ("cp1251", ["кошка", "собака"]),
    ("shift_jis", ["猫", "犬"]),
    ("shift_jis", ["良品", "不良品"]),
    ("gbk", ["合格", "不合格"]),
    ("gbk", ["苹果", "香蕉"]),
    ("utf-8", ["niño", "猫"]),
    ("utf-16-le", ["niño", "猫"]),
    ("utf-16-be", ["niño", "猫"]),
]


@pytest.mark.parametrize("text", TEXTS, ids=range(len(TEXTS)))
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
def test_unicode_is_read_however_short(text, encoding):
    assert decode_text(text.encode(encoding)) == text


@pytest.mark.parametrize("text", TEXTS, ids=range(len(TEXTS)))
def test_western_text_is_read_however_short(text):
    western = text.encode("cp1252", "ignore")
    assert decode_text(western) == western.decode("cp1252")


@pytest.mark.parametrize(("encoding", "labels"), LABELS)
@pytest.mark.parametrize("ascii_rows", [0, 120_000])
def test_a_few_labels_among_numbers_tell_the_encoding(encoding, labels, ascii_rows):
    rows = "".join(f"0.25,0.75,{label}\n" for label in labels * 5)
    text = "x,y,label\n" + "0.1250,0.5000,cat\n" * ascii_rows + rows
    assert decode_text(text.encode(encoding))[-len(rows) :] == rows


def test_other_bytes_are_refused_and_nothing_is_logged(caplog):
    for data in (bytes(range(256)), b"PK\3\4\0\0", "cat".encode("utf-16")[:-1]):
        assert decode_text(data) is None
    assert decode_text(b"") == decode_text("".encode("utf-8-sig")) == ""
    assert not caplog.records
