import os
import zipfile

import numpy as np
import pandas as pd
import pytest

from hubjax import TransductiveClassifier, cli
from tests.helpers import episode

X, LABELS, TRUTH = episode([1, 4, 2], [30, 25, 20])
NAMES = np.array(["=1+1", "007", "émeu"])
LATER = ["predicted", "confidence", "runner_up", "novelty", "confirmed"]
TASK = ["predict", "--support=support.csv", "--query=query.csv"]


@pytest.fixture(autouse=True)
def tables(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = pd.DataFrame(X).add_prefix("f")
    frame[:7].assign(label=NAMES[LABELS]).to_csv("support.csv", index=False)
    query = frame[7:].assign(file=[f"@{i}.jpg" for i in range(75)], label="")
    query.iloc[:, ::-1].to_csv("query.csv", index=False)


def test_writes_names_labels_and_probabilities_that_no_spreadsheet_runs(capsys):
    assert cli.main(TASK) == 0
    found = pd.read_csv("predictions.csv", dtype={"label": str})
    assert list(found) == ["name", "label", "p(007)", "p(=1+1)", "p(émeu)", *LATER]
    assert found["name"][3] == "'@3.jpg"
    assert np.mean(found["label"] == np.array(["'=1+1", "007", "émeu"])[TRUTH]) > 0.95
    expected = TransductiveClassifier().fit(X[:7], NAMES[LABELS]).predict_proba(X[7:])
    np.testing.assert_allclose(found.iloc[:, 2:5], expected, rtol=1e-6)
    assert "An .xlsx output keeps it exact" in capsys.readouterr().err


def test_a_workbook_keeps_labels_as_text():
    assert cli.main([*TASK, "--output=out/labels.xlsx"]) == 0
    with zipfile.ZipFile("out/labels.xlsx") as book:
        texts, sheet = book.read("xl/sharedStrings.xml"), book.read("xl/worksheets/sheet1.xml")
    assert b"<t>007</t>" in texts
    assert b"<t>=1+1</t>" in texts
    assert b"<f>" not in sheet


def test_unknown_labels_the_rows_that_fit_no_class(capsys):
    x, labels, truth = episode([10, 10, 10, 0], [25, 25, 25, 15], 64)
    np.savez("support.npz", features=x[:30], labels=labels)
    np.save("query.npy", x[30:])
    assert cli.main(["predict", "--support=support.npz", "--query=query.npy", "--unknown=?"]) == 0
    found = pd.read_csv("predictions.csv", dtype={"label": str})
    assert list(found) == ["name", "label", "p(0)", "p(1)", "p(2)", *LATER]
    assert np.mean(found["label"] == np.array(list("012?"))[truth]) > 0.85
    assert set(found["label"][truth == 3]) == {"?"}
    assert cli.main([*TASK, "--unknown=?"]) != 0
    assert "it takes 19 in classes of two or more, and there are 6" in capsys.readouterr().err


def test_one_bare_query_with_sparse_labels(tmp_path):
    np.savez("support.npz", features=X[:7], labels=np.array([-5, 42, 2**40])[LABELS])
    np.save("query.npy", X[7:8])
    assert cli.main(["predict", "--support=support.npz", "--query=query.npy"]) == 0
    line = (tmp_path / "predictions.csv").read_text().splitlines()[1]
    assert line.startswith(f"0,{[-5, 42, 2**40][TRUTH[0]]},")


def test_an_earlier_output_is_kept(tmp_path):
    (tmp_path / "predictions.csv").write_text("corrected by hand")
    assert cli.main(TASK) == cli.main(TASK) == 0
    assert [path.read_text() for path in tmp_path.glob("*.old*")] == ["corrected by hand"]


@pytest.mark.parametrize("link", [None, os.link, os.symlink])
def test_it_never_overwrites_an_input(tmp_path, capsys, link):
    before = (tmp_path / "query.csv").read_bytes()
    if link:
        link("query.csv", "alias.csv")
    assert cli.main([*TASK, f"--output={'alias' if link else './query'}.csv"]) == 2
    assert "is an input" in capsys.readouterr().err
    assert (tmp_path / "query.csv").read_bytes() == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--query="], "Give both --support and --query"),
        (["--support=query.csv"], "Line 2 of query.csv has no label"),
        (["--query=digits"], "have 64 dimensions"),
        (["--embedding=tcpr"], "needs base features"),
        (["--output=support.csv/out.csv"], "a file is in the way"),
    ],
)
def test_bad_requests(capsys, tmp_path, arguments, message):
    assert cli.main([*TASK, *arguments]) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "predictions.csv").exists()


@pytest.mark.parametrize(("blank", "query"), [(None, ""), (None, "all.csv"), (-1, "")])
def test_one_table_has_its_unlabelled_rows_labelled(capsys, blank, query):
    pd.DataFrame(X).assign(label=[*LABELS, *[blank] * 75]).to_csv("all.csv", index=False)
    assert cli.main(["predict", "--support=all.csv", f"--query={query}"]) == 0
    found = pd.read_csv("predictions.csv")
    assert list(found) == ["name", "label", "p(0)", "p(1)", "p(2)", *LATER]
    assert found["name"].tolist() == list(range(7, 82))
    assert np.mean(found["label"] == TRUTH) > 0.95
    read = f"all.csv: 7 rows, {X.shape[1]} dimensions, 3 classes; labels from column"
    assert read in capsys.readouterr().out


def test_an_empty_query_row_is_named_and_the_others_keep_their_numbers(capsys):
    rows = np.insert(X[7:], 2, np.nan, axis=0)
    pd.DataFrame(rows).add_prefix("f").to_csv("query.csv", index=False)
    assert cli.main(TASK) == 0
    assert pd.read_csv("predictions.csv")["name"][:4].tolist() == [0, 1, 3, 4]
    assert "Line 4 of query.csv has only empty cells" in capsys.readouterr().err


def test_a_private_output_stays_private_and_is_never_absent(tmp_path, monkeypatch):
    output = tmp_path / "predictions.csv"
    output.write_text("earlier")
    output.chmod(0o600)
    was_there = []
    for name in ("rename", "replace"):

        def watched(*arguments, move=getattr(os, name)):  # noqa: B008
            move(*arguments)
            was_there.append(output.exists())

        monkeypatch.setattr(os, name, watched)
    assert cli.main([*TASK, "--nocheck"]) == 0
    assert set(was_there) == {True}
    assert [path.stat().st_mode & 0o777 for path in tmp_path.glob("predictions.*")] == [0o600] * 2


def test_corrections_can_be_saved_with_class_features(capsys, tmp_path):
    np.savez("names.npz", features=X[[0, 1, 5]], labels=["ash", "birch", "cedar"])
    (tmp_path / "changes.csv").write_text("name,label\n@0.jpg,elm\n")
    flags = ["--class_features=names.npz", "--save_model=model", "--corrections=changes.csv"]
    assert cli.main(["predict", *flags]) == 2
    assert "Give the items that it corrects as --query" in capsys.readouterr().err
    assert cli.main(["predict", *flags, "--query=query.csv", "--nocheck"]) == 0
    assert TransductiveClassifier.load("model").classes_.tolist() == [
        "ash",
        "birch",
        "cedar",
        "elm",
    ]
