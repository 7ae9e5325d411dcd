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
