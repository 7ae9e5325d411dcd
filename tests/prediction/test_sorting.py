import pytest

from hubjax.prediction.sorting import sort_images

LABELS = ["cat", "Cat", "..", "../up", "/abs", "a/b", "a_b", "CON", ".hidden", " ", "x" * 999, "\0"]


def images(folder, count):
    paths = [folder / "photos" / str(i) / "same.jpg" for i in range(count)]
    for i, path in enumerate(paths):
        path.parent.mkdir(parents=True)
        path.write_text(f"image {i}")
    return paths


def contents(folder):
    return {p.relative_to(folder).as_posix(): p.read_text() for p in folder.glob("*/*")}


@pytest.mark.parametrize("link", [True, False])
def test_any_labels_get_a_visible_folder_each_and_nothing_else_changes(tmp_path, link):
    paths = images(tmp_path, len(LABELS))
    sort_images(tmp_path / "sorted", paths, LABELS, link)
    found = contents(tmp_path / "sorted")
    assert sorted(found.values()) == sorted(path.read_text() for path in paths)
    assert len({name.casefold() for name in found if name[0] != "."}) == len(LABELS)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["photos", "sorted"]
    assert (
        paths[0].samefile(tmp_path / "sorted" / next(n for n, t in found.items() if t == "image 0"))
        == link
    )


def test_a_second_run_follows_the_labels_and_keeps_what_is_not_its_own(tmp_path):
    paths, folder = images(tmp_path, 3), tmp_path / "sorted"
    (folder / "cat").mkdir(parents=True)
    (folder / "cat/same.jpg").write_text("mine")
    assert sort_images(folder, paths, ["cat"] * 3, link=False) == 3
    assert sort_images(folder, paths, ["cat"] * 3, link=False) == 0
    (folder / "cat/same (4).jpg").write_text("retouched")
    sort_images(folder, paths, ["cat", "dog", "dog"], link=False)
    assert contents(folder) == {
        "cat/same.jpg": "mine",
        "cat/same (2).jpg": "image 0",
        "cat/same (4).jpg": "retouched",
        "dog/same.jpg": "image 1",
        "dog/same (2).jpg": "image 2",
    }
