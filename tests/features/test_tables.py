import csv
import io

import hypothesis
import numpy as np
import pandas as pd
import pytest
from hypothesis import strategies as st

from hubjax import InputError, load_features

X = np.float32([[0.5, -1.25, 3], [1e-3, 2, 4.5], [7, 0, -0.125], [2.5, 2.5, 1], [6, 1.5, 0]])
LABELS = ["émeu", "NA", "007", "a, b", "émeu"]
FRAME = pd.DataFrame(X, columns=["a", "b", "c"]).assign(label=LABELS)
CLEAN = FRAME.to_csv(index=False)

pytestmark = pytest.mark.filterwarnings("ignore:.*above the table")


def load(folder, content, **options):
    (folder / "table").write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_features(folder / "table", **options)


SAVED = {
    "clean": CLEAN,
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16 with tabs": FRAME.to_csv(index=False, sep="\t").encode("utf-16"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "decimal commas": FRAME.to_csv(index=False, sep=";", decimal=","),
    "quoted decimal commas": FRAME.to_csv(index=False, decimal=","),
    "Excel's hint": "sep=;\n" + FRAME.to_csv(index=False, sep=";"),
    "titles": "Birds, 2026,,\nRun,3,,\n,,,\n" + CLEAN,
    "blank rows": CLEAN.replace("\n", "\n\n,,,\n"),
    "margins": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "index": FRAME.to_csv(),
    "index saved twice": FRAME.reset_index(names="Unnamed: 0").to_csv(),
    "R's index": FRAME.to_csv(index_label=False),
    "label first": FRAME[["label", "a", "b", "c"]].to_csv(index=False),
    "letter case": CLEAN.replace("label", " LABEL "),
    "other title": CLEAN.replace("label", "species"),
    "numbered titles": pd.DataFrame(X).assign(label=LABELS).to_csv(),
    "no header": FRAME.to_csv(index=False, header=False),
    "names": FRAME.assign(id=[9, 4, 7, 1, 2], filename=list("vwxyz")).to_csv(index=False),
    "Parquet": FRAME.to_parquet(),
    "Parquet lists": pd.DataFrame({"embedding": list(X), "class_name": LABELS}).to_parquet(),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_table_as_people_save_it_equals_the_clean_one(tmp_path, form):
    found = load(tmp_path, SAVED[form])
    np.testing.assert_array_equal(found.features, X)
    assert found.labels.tolist() == LABELS


@pytest.mark.parametrize(
    ("content", "message", "options", "first_row"),
    [
        ("1.5,2.5,0\n3.5,4.5,1\n", "no labels.*--label_column", {"label_column": "3"}, [1.5, 2.5]),
        (
            "x,label,class\n1.5,a,0\n",
            "'label'.*'class'.*--label_",
            {"label_column": "class"},
            [1.5],
        ),
        ("x;label\n1,234;a\n", "1,234 could be.*--decimal", {"decimal": "comma"}, [1.234]),
        ("x;label\n1.234;a\n", "1.234 could be.*--decimal", {"decimal": "comma"}, [1234]),
        ("0,1,a\n5,3,b\n", "Line 1.*--noheader", {"header": False, "label_column": "3"}, [0, 1]),
        ("x,u,v\n1.5,a,b\n", "'u'.*'v'.*--ignore_columns", {"ignore_columns": "v"}, [1.5]),
        ("1,.5,a\n2,.7,a\n3,.1,b\n4,.2,b\n", "row numbers.*--name_", {"name_column": "1"}, [0.5]),
    ],
)
def test_doubt_names_the_flag_that_settles_it(tmp_path, content, message, options, first_row):
    with pytest.raises(InputError, match=message):
        load(tmp_path, content)
    np.testing.assert_allclose(load(tmp_path, content, **options).features[0], first_row)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("1,,2,cat", "Line 7.*no value in column 2"),
        ("1,n/a,2,cat", "Line 7.*'n/a', not a finite number"),
        ("1,nan,2,cat", "Line 7.*'nan', not a finite number"),
        ("1,2,3,", "Line 7.*no label"),
        ("1,2,3,cat,4", "Line 7.*5 cells"),
        ('1,"2,5",3,cat', "Line 7.*one decimal mark"),
        ('1,2,3,"cat\n4,5,6,dog', "quotes"),
    ],
)
def test_a_bad_line_is_named(tmp_path, line, message):
    with pytest.raises(InputError, match=message):
        load(tmp_path, CLEAN + line)


def test_a_first_row_without_values_is_not_taken_for_a_title(tmp_path):
    with pytest.raises(InputError, match="Line 2"):
        load(tmp_path, CLEAN.replace("\n", "\n,,,cat\n", 1))


@hypothesis.settings(max_examples=100)
@hypothesis.given(
    labels=st.lists(st.text('aZé09 ,;"=-', min_size=1).map(str.strip).filter(bool), min_size=1),
    delimiter=st.sampled_from(",;\t"),
)
def test_any_labels_survive(tmp_path_factory, labels, delimiter):
    stream = io.StringIO()
    rows = [["x", "y", "label"], *([0.25, i / 2, label] for i, label in enumerate(labels))]
    csv.writer(stream, delimiter=delimiter).writerows(rows)
    found = load(tmp_path_factory.getbasetemp(), stream.getvalue())
    assert list(map(str, found.labels)) == labels
    np.testing.assert_array_equal(found.features, [row[:2] for row in rows[1:]])


IDS = [90417, 1203, 55810, 7, 31999]


@pytest.mark.parametrize("title", ["UUID", "specimenID", "Sample No.", "Unnamed: 0.2", "idx"])
def test_a_title_that_means_an_id_names_the_rows(tmp_path, title):
    found = load(tmp_path, FRAME.assign(**{title: IDS}).to_csv(index=False))
    np.testing.assert_array_equal(found.features, X)
    assert found.contents.row_names.tolist() == IDS


def test_whole_numbers_are_features_unless_they_look_like_ids(tmp_path):
    found = load(tmp_path, FRAME.assign(centroid=[4, 2, 4, 8, 6]).to_csv(index=False))
    assert found.features[:, 3].tolist() == [4, 2, 4, 8, 6]
    table = FRAME.assign(ticket=IDS, file=list("vwxyz")).to_csv(index=False)
    with pytest.raises(InputError, match=r"'ticket'.*IDs.*--keep_columns"):
        load(tmp_path, table, name_column="file")
    assert load(tmp_path, table, keep_columns="ticket").features[:, 3].tolist() == IDS


@pytest.mark.parametrize(
    "write",
    [
        lambda row: str(row.tolist()),
        lambda row: str(list(row)),
        lambda row: np.array2string(row, max_line_width=12),
        lambda row: f"tensor({row.tolist()}, device='cuda:0')",
        lambda row: " ".join(map(str, row)),
        lambda row: ",".join(map(str, row)),
    ],
)
@pytest.mark.parametrize("delimiter", ",;\t")
def test_vectors_written_as_text(tmp_path, write, delimiter):
    frame = pd.DataFrame({"v": list(map(write, X)), "label": LABELS})
    found = load(tmp_path, frame.to_csv(index=False, sep=delimiter))
    np.testing.assert_array_equal(found.features, X)
    assert found.labels.tolist() == LABELS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("v,label\n[1 2],a\n[1 2 3],b\n", "line 3.*3 numbers"),
        ("v,label\n[1 ... 2],a\n", "cut short"),
        ("n,v,label\n3,[1 2],a\n", "'n'.*beside the vectors"),
        ("x,scan\n.5,a.TIF\n.7,b.png\n", "no labels.*'scan'"),
        ("x,label\n.5,1.0\n.7,nan\n", "Line 3.*no label"),
    ],
)
def test_what_would_be_misread_is_refused(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        load(tmp_path, content)


@pytest.mark.parametrize(
    ("cells", "labels"),
    [("4 4.0 -1.00e+01", [4, 4, -10]), ("4 4.0 1.10 1.1", ["4", "4", "1.10", "1.1"])],
)
def test_spellings_of_a_whole_number_are_one_label(tmp_path, cells, labels):
    found = load(tmp_path, "x,label\n" + "".join(f"0.5,{cell}\n" for cell in cells.split()))
    assert found.labels.tolist() == labels


@pytest.mark.parametrize("delimiter", " ,\t")
@pytest.mark.parametrize("header", ["a b c label", "a,b,c,label", "of the third run\na b c label"])
def test_savetxt(tmp_path, delimiter, header):
    rows = np.c_[X, [3, 1, 3, 1, 2]]
    np.savetxt(tmp_path / "t", rows, delimiter=delimiter, header=header, footer="the end")
    found = load_features(tmp_path / "t")
    assert (found.contents.columns, found.labels.tolist()) == (("a", "b", "c"), [3, 1, 3, 1, 2])


def test_a_quoted_cell_may_span_lines(tmp_path):
    names = [f"plot {i}\nwest, 2, by the wall" for i in range(5)]
    found = load(tmp_path, FRAME.assign(name=names).to_csv(index=False))
    assert found.contents.row_names.tolist() == names


@pytest.mark.parametrize(
    ("file", "content"),
    [
        ("birds_labels.txt", "grey owl\nrook\ngrey owl\n"),
        ("birds_labels.txt", "w.png grey owl\nu.png grey owl\nv.png rook\n"),
        ("birds_labels.csv", "label\ngrey owl\nrook\ngrey owl\n"),
        (
            "other.csv",
            "kind,photo\nrook,d/v.png\ntit,d/z.png\ngrey owl,d/w.png\ngrey owl,d/u.png\n",
        ),
    ],
)
def test_labels_in_a_second_file(tmp_path, file, content):
    (tmp_path / "birds.csv").write_text("shot,x\nu.png,.5\nv.png,.7\nw.png,.1\n")
    (tmp_path / file).write_text(content)
    options = {"labels": str(tmp_path / file)} if file == "other.csv" else {}
    found = load_features(tmp_path / "birds.csv", **options)
    assert found.labels.tolist() == ["grey owl", "rook", "grey owl"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a\nb\nc\n", "3 labels.*2 rows"),
        ("id,label\nu,a\n", "none for row 'v'"),
        ("id,label\np,a\nq,b\n", "none of the names"),
        ("id,label\nu,a\nu,b\nv,a\n", "two different labels"),
    ],
)
def test_labels_that_do_not_fit_are_refused(tmp_path, content, message):
    (tmp_path / "table_labels.csv").write_text(content)
    with pytest.raises(InputError, match=message):
        load(tmp_path, "id,x\nu,.5\nv,.7\n")
