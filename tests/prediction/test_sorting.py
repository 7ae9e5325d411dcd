import contextlib
import itertools
import os
import shutil
from pathlib import Path

import pytest

from hubjax import InputError
from hubjax.files.writing import locked
from hubjax.prediction.sorting import sort_images

LABELS = ["cat", "Cat", "..", "../up", "/abs", "a/b", "a_b", "CON", ".hidden", " ", "x" * 999, "\0"]
SORTED, PHOTOS = Path("sorted"), Path("photos")

pytestmark = pytest.mark.parametrize("link", [True, False], ids=["link", "copy"])


@pytest.fixture(autouse=True)
def photos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for i in range(len(LABELS)):
        (PHOTOS / str(i)).mkdir(parents=True)
        (PHOTOS / str(i) / "same.jpg").write_text(f"image {i}")


def sort(labels, link, root=PHOTOS):
    """Labels the first photos; None leaves one out."""
    named = {root / f"{i}/same.jpg": label for i, label in enumerate(labels) if label is not None}
    return sort_images(SORTED, named, [root], link=link)


def contents(folder=SORTED):
    return {p.relative_to(folder).as_posix(): p.read_text() for p in folder.glob("[!.]*/*")}


def classes():
    return sorted((text, name.partition("/")[0]) for name, text in contents().items())


def test_any_labels_get_a_visible_folder_each_and_nothing_else_changes(link):
    sort(LABELS, link)
    assert sorted(contents().values()) == sorted(contents(PHOTOS).values())
    assert len({name.casefold() for name in contents()}) == len(LABELS)
    assert sorted(Path().iterdir()) == [PHOTOS, SORTED]
    (first,) = (name for name, text in contents().items() if text == "image 0")
    assert (PHOTOS / "0/same.jpg").samefile(SORTED / first) == link


def test_a_second_run_follows_the_labels_and_keeps_what_is_not_its_own(link):
    (SORTED / "cat").mkdir(parents=True)
    (SORTED / "cat/same.jpg").write_text("mine")
    assert sort(["cat"] * 3, link) == (3, 0)
    assert sort(["cat"] * 3, link) == (0, 0)
    (SORTED / "cat/same (4).jpg").unlink()
    (SORTED / "cat/same (4).jpg").write_text("retouched")
    sort(["cat", "dog", "dog"], link)
    assert contents() == {
        "cat/same.jpg": "mine",
        "cat/same (2).jpg": "image 0",
        "cat/same (4).jpg": "retouched",
        "dog/same.jpg": "image 1",
        "dog/same (2).jpg": "image 2",
    }


def test_another_spelling_or_a_renamed_folder_adds_nothing(link):
    sort(["cat", "dog", "dog"], link)
    before = contents()
    Path("alias").symlink_to(PHOTOS)
    for spelling in (Path("photos/../photos"), Path("alias"), PHOTOS.absolute()):
        assert sort(["cat", "dog", "dog"], link, spelling) == (0, 0)
    assert sort(["cat", "dog", "dog"], link, PHOTOS.rename("renamed")) == (0, 0)
    assert contents() == before
    sort(["cat", "cat", "dog"], link, Path("renamed").rename("again"))
    assert classes() == [("image 0", "cat"), ("image 1", "cat"), ("image 2", "dog")]


def test_deleted_and_replaced_images_leave_their_classes_and_are_not_lost(link):
    sort(["cat", "dog", "dog", "dog"], link)
    shutil.rmtree(PHOTOS / "1")
    (PHOTOS / "2/same.jpg").unlink()
    (PHOTOS / "2/same.jpg").write_text("another image")
    assert sort(["cat", None, "cat"], link) == (1, 2)
    assert classes() == [("another image", "cat"), ("image 0", "cat"), ("image 3", "dog")]
    assert sorted(contents(SORTED / ".removed").values()) == ["image 1", "image 2"]


def test_the_images_of_an_unplugged_drive_stay_even_if_another_has_one_of_them(link):
    sort(["cat", "dog"], link)
    shutil.copytree(PHOTOS / "0", "other/0")
    shutil.rmtree(PHOTOS)
    PHOTOS.mkdir()  # The drive's mount point.
    assert sort(["cat"], link, Path("other")) == (0, 0)
    assert classes() == [("image 0", "cat"), ("image 1", "dog")]


def test_deleting_one_of_two_equal_images_keeps_the_others_copy(link):
    sort(["cat", "dog"], link)
    other = Path(shutil.copytree(PHOTOS, "other"))
    assert sort(["cat", "dog"], link, other) == (0, 0)
    shutil.rmtree(other / "0")
    assert sort([None, "dog"], link, other) == (0, 0)


def test_a_lost_record_adds_nothing_and_labels_are_still_followed(link):
    sort(["cat", "cat", "dog"], link)
    (SORTED / ".sorted.json").unlink()
    assert sort(["cat", "cat", "dog"], link) == (0, 0)
    sort(["cat", "dog", "dog"], link)
    assert classes() == [("image 0", "cat"), ("image 1", "dog"), ("image 2", "dog")]


@contextlib.contextmanager
def dying_after(count, monkeypatch):
    """After so many changes of the folder, all others fail, even those of any cleaning up."""
    calls = itertools.count()

    def failing(function):
        def call(*arguments, **keywords):
            if next(calls) >= count:
                raise KeyboardInterrupt
            return function(*arguments, **keywords)

        return call

    with monkeypatch.context() as patch, contextlib.suppress(KeyboardInterrupt):
        for name in ("link", "rename", "replace"):
            patch.setattr(os, name, failing(getattr(os, name)))
        yield


@pytest.mark.parametrize("count", range(6))
def test_a_kill_at_any_moment_leaves_each_image_once_after_a_rerun(link, count, monkeypatch):
    sort(["cat", "cat"], link)
    with dying_after(count, monkeypatch):
        sort(["dog", "cat", "cat", "dog"], link)
    sort(["fox", "dog", "dog", "cat"], link)
    assert [label for _, label in classes()] == ["fox", "dog", "dog", "cat"]


def test_two_runs_cannot_sort_at_once(link):
    with locked(SORTED, "--sort_into"), pytest.raises(InputError, match="Another run"):
        sort(["cat"], link)
    assert contents() == {}
