"""Every format of table gives its columns the same roles."""

import json

import numpy as np
import pandas as pd
import pytest

from hubjax import InputError, load_features
from hubjax.features import ReadOptions, read_contents
from hubjax.features.partly_labelled import split_by_label

X = np.random.default_rng(0).normal(size=(8, 3)).round(3)
LABELS, FILES = list("aabbccab"), [f"photo {letter}.JPG" for letter in "stuvwxyz"]
NUMBERS = pd.DataFrame(X, columns=list("uvw"))


@pytest.fixture(params=["csv", "xlsx", "parquet", "jsonl", "frame"])
def saved(request, tmp_path):
    def save(frame):
        path = tmp_path / f"table.{request.param}"
        if request.param == "jsonl":
            path.write_text("\n".join(map(json.dumps, frame.to_dict("records"))))
        elif request.param != "frame":
            getattr(frame, f"to_{request.param.replace('xlsx', 'excel')}")(path, index=False)
        return frame if request.param == "frame" else path

    return save


def test_vectors_written_as_text_are_the_features(saved):
    frame = pd.DataFrame({"uid": range(70, 78), "v": map(str, X.tolist()), "label": LABELS})
    data = load_features(saved(frame))
    np.testing.assert_allclose(data.features, X, rtol=1e-6)
    assert list(data.contents.row_names) == list(range(70, 78))


def test_a_vector_that_was_printed_in_part_is_refused(saved):
    frame = pd.DataFrame({"v": ["[0.5 1.5 ... 2.5]"] * 8, "label": LABELS})
    with pytest.raises(InputError, match="cut short"):
        load_features(saved(frame))


def test_file_names_are_not_labels(saved):
    with pytest.raises(InputError, match=r"no labels\. Its column 4 \('picture'\) names the rows"):
        load_features(saved(NUMBERS.assign(picture=FILES)))


def test_spellings_of_a_number_are_one_label(saved):
    data = load_features(saved(NUMBERS.assign(label=["1", "1.0", "2", "2.0"] * 2)))
    assert data.class_index.tolist() == [0, 0, 1, 1] * 2


def test_true_and_false_are_a_feature_unless_nothing_else_could_be_the_labels(saved):
    frame = NUMBERS.assign(tall=X[:, 0] > 0)
    found = load_features(saved(frame.assign(label=LABELS))).features
    np.testing.assert_allclose(found, np.c_[X, X[:, 0] > 0], rtol=1e-6)
    alone = load_features(saved(frame))
    assert (alone.features.shape, alone.class_index.tolist()) == (X.shape, list(X[:, 0] > 0))


@pytest.mark.parametrize("labels", [["a", None, "b", "a"] * 2, [3, None, 5, 3] * 2])
def test_rows_with_blank_labels_are_the_queries(saved, labels):
    table = saved(NUMBERS.assign(label=labels))
    support, query = split_by_label(read_contents(table, "", ReadOptions(), labelled=True))
    assert support.labels.tolist() == [label for label in labels if label]
    assert query.row_names.tolist() == [1, 5]
    with pytest.raises(InputError, match=r"(?i)(line [23]|row 1) .*has no label"):
        load_features(table)


def test_labels_in_a_second_file_are_joined_by_name(saved, tmp_path):
    pd.DataFrame({"file": FILES, "label": LABELS})[::-1].to_csv(tmp_path / "y.csv", index=False)
    data = load_features(saved(NUMBERS.assign(file=FILES)), labels=str(tmp_path / "y.csv"))
    assert data.labels.tolist() == LABELS


def test_blank_labels_in_one_shard_of_two(tmp_path):
    frame = NUMBERS.assign(label=[*LABELS[:6], None, "a"])
    for number, rows in enumerate((frame[:4], frame[4:])):
        rows.to_parquet(tmp_path / f"part-{number}.parquet", index=False)
    support, query = split_by_label(read_contents(tmp_path, "test", ReadOptions(), labelled=True))
    assert (len(support.labels), query.row_names.tolist()) == (7, [6])


def test_a_matrix_and_its_labels_under_any_names(tmp_path):
    np.savez(tmp_path / "a.npz", y=LABELS, X=X)
    assert load_features(tmp_path / "a.npz").labels.tolist() == LABELS
    assert load_features({"x": X, "y": X[:2]}).classes.tolist() == ["x", "y"]
