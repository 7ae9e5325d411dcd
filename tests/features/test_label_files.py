import numpy as np
import pytest

from hubjax import InputError, load_features
from hubjax.features import ReadOptions, load_base, read_contents


@pytest.fixture
def labels_for(tmp_path):
    def read(row_names, text):
        np.savez(tmp_path / "x.npz", features=np.eye(len(row_names)), names=row_names)
        (tmp_path / "x_labels.csv").write_text(text)
        return load_features(tmp_path / "x.npz").labels.tolist()

    return read


def test_a_heading_above_untitled_labels_costs_no_row(labels_for):
    assert labels_for(list("uvw"), "Birds,\nu,owl\nv,tit\nw,tit\n") == ["owl", "tit", "tit"]


def test_a_label_may_be_a_usual_title(labels_for):
    assert labels_for(list("uv"), "u,target\nv,other\nw,other\n") == ["target", "other"]


def test_the_whole_path_outranks_the_file_name(labels_for):
    text = "file,label\nz/1.png,tit\na/1.png,owl\nold/2.jpg,jay\n"
    assert labels_for(["a/1.png", "a/2.png"], text) == ["owl", "jay"]


def test_a_name_that_could_mean_two_rows_labels_neither(labels_for):
    with pytest.raises(InputError, match=r"none for row 'b/1\.png'"):
        labels_for(["a/1.png", "b/1.png"], "file,label\na/1.png,owl\n1.png,tit\n")


def test_base_features_take_the_labels_beside_them(tmp_path):
    np.save(tmp_path / "base.npy", np.eye(3))
    (tmp_path / "base_labels.txt").write_text("owl\ntit\nowl\n")
    read_first = read_contents(tmp_path / "base.npy", "train", ReadOptions(), labelled=False)
    for source in (tmp_path / "base.npy", read_first):
        assert load_base(source).classes.tolist() == [0, 1, 0]
    (tmp_path / "base_labels.txt").write_text("owl\ntit\n")
    with pytest.raises(InputError, match=r"2 labels.*3 rows"):
        load_base(tmp_path / "base.npy")
