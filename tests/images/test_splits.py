import pytest

from hubjax import InputError
from hubjax.images.splits import ImageSource


@pytest.fixture
def splits_of(tmp_path):
    def make(*names, lists=None, **flags):
        for name in names:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).touch()
        for name, data in (lists or {}).items():
            (tmp_path / name).write_bytes(data)
        return ImageSource(images=str(tmp_path), **flags).splits()

    return make


def test_clutter_is_ignored_and_what_might_matter_is_named(splits_of):
    clutter = [".DS_Store", "base/a/._1.jpg", "base/__MACOSX/a/1.jpg", "base/a/Thumbs.db"]
    found = splits_of(*clutter, "base/a/1.JPG", "base/a/2.heic", "base/x.png", "novel/b/deep/1.png")
    assert {split: (s.names, s.labels) for split, s in found.items()} == {
        "train": (["a/1.JPG"], ["a"]),
        "test": (["b/deep/1.png"], ["b"]),
    }
    assert [note.rpartition(": ")[2] for note in found["train"].notes] == ["a/2.heic.", "x.png."]


def test_a_split_of_another_name_is_named(splits_of):
    (note,) = splits_of("train/a/1.png", "testing/b/1.png")["train"].notes
    assert note.endswith("left out: testing.")


def test_a_class_may_be_called_train(splits_of):
    assert splits_of("train/1.png", "bus/1.png")["test"].labels == ["bus", "train"]


@pytest.mark.parametrize(
    "data",
    [
        b"filename,label\nb.jpg,007\na.jpg,NA\n",
        b"b.jpg,007\na.jpg,NA",
        "Label;File\r\n007;b.jpg\r\n\r\nNA;a.jpg\r\n".encode("utf-16"),
        b"\xef\xbb\xbfMy split\n,filename,label\n0,b.jpg,007\n1,a.jpg,NA\n",
    ],
)
def test_a_list_as_people_save_it(splits_of, tmp_path, data):
    found = splits_of("images/a.jpg", "images/b.jpg", lists={"val.csv": data})["val"]
    assert (found.path(0), found.labels) == (tmp_path / "images/b.jpg", ["007", "NA"])


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"a.jpg,x\nb.jpg\n", "Line 2 .* is not an image's file name and a label"),
        (b"a.jpg,x\nb.jpg,x,y\n", "Line 2 .* put quotes"),
        (b"a.jpg,x\na.jpg,y\n", "lists a.jpg again"),
        (b"a.jpg,x,y\n", "give one column the title `label`"),
        (b"filename,label\n", "names no images"),
        (b"c.jpg,x\n", "lists c.jpg, which is not in"),
    ],
)
def test_a_bad_list_is_explained(splits_of, data, message):
    with pytest.raises(InputError, match=message):
        splits_of("a.jpg", "b.jpg", lists={"test.csv": data})
