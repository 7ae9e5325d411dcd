"""Label files, class names, corrections and image lists take every format of table."""

import pandas as pd
import pytest

from hubjax import load_features
from hubjax.features.class_names import read_class_names
from hubjax.images.splits import ImageSource
from hubjax.prediction.corrections import read_corrections

FILES, LABELS = ["a.jpg", "b.jpg", "c.jpg"], ["кошка", "sea lion", "собака"]
FRAME = pd.DataFrame({"file": FILES, "label": LABELS})
WRITERS = {
    "csv": lambda frame, path: frame.to_csv(path, index=False, encoding="cp1251"),
    "tsv": lambda frame, path: frame.to_csv(path, index=False, sep="\t"),
    "xlsx": lambda frame, path: frame.to_excel(path, index=False),
    "parquet": lambda frame, path: frame.to_parquet(path),
    "jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
}


@pytest.fixture(params=WRITERS)
def save(request, tmp_path):
    def save(stem, frame=FRAME):
        path = tmp_path / f"{stem}.{request.param}"
        WRITERS[request.param](frame, path)
        return path

    return save


@pytest.mark.parametrize("frame", [FRAME[::-1], FRAME[["label"]]], ids=["by name", "in order"])
def test_labels_beside_features(save, tmp_path, frame):
    (tmp_path / "birds.csv").write_text("id,x\na,.5\nb,.7\nc,.1\n")
    save("birds_labels", frame)
    assert load_features(tmp_path / "birds.csv").labels.tolist() == LABELS


def test_class_names(save):
    table = save("classes", pd.DataFrame({"label": [0, 1, 2], "name": LABELS}))
    assert read_class_names(str(table)) == LABELS


def test_corrections(save):
    found = read_corrections([save("fixes")], FILES, [], [])
    assert list(found.items.items()) == list(zip(FILES, LABELS, strict=True))


@pytest.mark.parametrize(("stem", "split"), [("val", "val"), ("metadata", "test")])
def test_image_lists(save, tmp_path, stem, split):
    for name in FILES:
        (tmp_path / name).touch()
    save(stem)
    images = ImageSource(images=str(tmp_path)).splits()[split]
    assert (images.names, images.labels) == (FILES, LABELS)


def test_a_data_frame_serves_too():
    assert read_class_names(FRAME) == LABELS
    found = read_corrections([FRAME.set_index("file").rename_axis(None)], FILES, [], [])
    assert found.items["b.jpg"] == "sea lion"
