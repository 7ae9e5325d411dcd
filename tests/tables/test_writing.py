import errno
import io
import os
import tempfile

import pandas as pd
import pytest

from hubjax.tables.writing import changes_in_csv, csv_bytes, xlsx_bytes


def test_a_negative_number_is_no_formula():
    assert csv_bytes([["-1", "-0.5"]]) == b'"-1","-0.5"\r\n'
    assert not changes_in_csv("-1")


@pytest.mark.parametrize("text", ["=1", "-1+2", "-1e3*A1", "+x", "@x", " -1", "-1\n=2"])
def test_a_formula_is_escaped(text):
    assert csv_bytes([[text]]).decode() == f'"\'{text}"\r\n'


def test_a_workbook_needs_no_room_for_temporary_files(monkeypatch):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(tempfile, "mkstemp", full)
    data = xlsx_bytes([["name", "p"], ["=a", 0.5]])
    assert pd.read_excel(io.BytesIO(data), engine="calamine").to_numpy().tolist() == [["=a", 0.5]]
