import datetime

import pandas as pd
import pytest

from hubjax import InputError
from hubjax.tables import Layout, read_table
from hubjax.tables.cells import is_number
from hubjax.tables.titles import LABEL_TITLE, ROW_NAME_TITLE

BY_TITLES = Layout(titles=[ROW_NAME_TITLE, LABEL_TITLE])
BY_NUMBERS = Layout(count_values=lambda row: sum(map(is_number, row)), has_comments=True)
ONE_COLUMN = Layout(titles=[LABEL_TITLE], rows=3)


@pytest.fixture
def read(tmp_path):
    def read(text, layout):
        (tmp_path / "table").write_bytes(text.encode())
        return read_table(tmp_path / "table", layout)

    return read


@pytest.mark.parametrize(
    ("text", "layout", "titles", "lines"),
    [
        ("Run,3\n\nFile name,Class\na,b\n", BY_TITLES, ["File name", "Class"], [4]),
        ("rose,cat\n007,dog\n", BY_TITLES, ["", ""], [1, 2]),
        ("id,label\na,b\nid,label\nc,d\n", BY_TITLES, ["id", "label"], [2, 4]),
        ("Birds,,\nu,v,w\n1,2,a\n", BY_NUMBERS, ["u", "v", "w"], [3]),
        ("Birds,,\n1.5,2,a\n# the end\n", BY_NUMBERS, ["", "", ""], [2]),
        ("u,v\nr1,1.5,2\nr2,3,4\n", BY_NUMBERS, ["", "u", "v"], [2, 3]),
        ("# u v\n1.5 2\n", BY_NUMBERS, ["u", "v"], [2]),
        ("target\nother\ntarget\n", ONE_COLUMN, [""], [1, 2, 3]),
        ("kind\ntarget\nother\ntarget\n", ONE_COLUMN._replace(rows=None), [""], [1, 2, 3, 4]),
        ("species\nowl\nowl\nowl\n", ONE_COLUMN, ["species"], [2, 3, 4]),
        ("0\n0\n1\n0\n", ONE_COLUMN._replace(header=True), ["0"], [2, 3, 4]),
    ],
)
def test_the_header_is_found(read, text, layout, titles, lines):
    table = read(text, layout)
    assert (table.titles, table.lines) == (titles, lines)


def test_cells_stay_as_they_were(read, tmp_path):
    table = read('id,label,size\n007,"a\u2028b \n",1.50\nNA,,1e3 \n', BY_TITLES)
    cells = [column.tolist() for column in table.columns]
    assert cells == [["007", "NA"], ["a\u2028b \n", ""], ["1.50", "1e3 "]]
    assert table.row(1) == ["NA", "", "1e3"]

    row = {"id": "007", "label": 1.5, "seen": datetime.date(2020, 1, 2), "tall": True}
    pd.DataFrame([row]).to_excel(tmp_path / "a.xlsx", index=False)
    table = read_table(tmp_path / "a.xlsx", BY_TITLES)
    assert [column[0] for column in table.columns] == list(row.values())


def test_a_workbook_gives_the_sheet_that_has_the_expected_titles(tmp_path):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        pd.DataFrame({"version": [1], "year": [2020]}).to_excel(book, sheet_name="Read me")
        pd.DataFrame({"id": ["a"], "label": ["b"]}).to_excel(book, sheet_name="x", index=False)
    assert read_table(tmp_path / "a.xlsx", BY_TITLES).row(0) == ["a", "b"]


def test_one_long_line_cannot_fill_the_memory(read, monkeypatch):
    monkeypatch.setattr("hubjax.files.reading.host_bytes", lambda: 2**21)
    with pytest.raises(InputError, match="memory"):
        read("1,2\n" * 1000 + "1," * 1000, BY_NUMBERS)


def test_a_longer_row_far_down_keeps_all_its_cells(read):
    table = read("4,2\n" * 300 + "3,4,5\n6,7,8,9\n", BY_NUMBERS)
    assert (table.row(0), table.row(301)) == (["4", "2", "", ""], ["6", "7", "8", "9"])
