import json

import numpy as np
import pandas as pd
import pytest

from hubjax import Classifier, Embedding, FeatureSet, InputError, TransductiveClassifier
from hubjax.prediction.saved_models import load_model, model_bytes
from tests.helpers import ROOT, base_features, episode

X, LABELS, TRUTH = episode([1, 4, 2], [30, 25, 20])
FRAME = pd.DataFrame(X).add_prefix("f")
BASE = FeatureSet(base_features(), np.arange(600) // 20)


@pytest.mark.parametrize(
    "settings",
    [
        {"unlabelled": 1, "parameters": {"anchored.anchor": np.float32(2)}},
        {"embedding": "cl2", "base_features": BASE},
        {
            "embedding": Embedding.named("l2"),
            "classifier": "ptmap",
            "class_prior": {0: 3, 1: 2, 2: 1},
        },
    ],
)
def test_a_model_comes_back_from_exactly_that_path(tmp_path, settings):
    model = TransductiveClassifier(**settings).fit(FRAME[:7], LABELS)
    model.save(tmp_path / "model")
    assert [path.name for path in tmp_path.iterdir()] == ["model"]
    assert all(array.dtype.kind != "O" for array in np.load(tmp_path / "model").values())
    again = TransductiveClassifier.load(tmp_path / "model")
    np.testing.assert_array_equal(again.predict_proba(FRAME[7:]), model.predict_proba(FRAME[7:]))
    assert again.predict(FRAME[7:]).tolist() == model.predict(FRAME[7:]).tolist()
    assert (again.class_prior, again.unlabelled) == (model.class_prior, model.unlabelled)


def test_what_cannot_be_saved_or_loaded_is_refused(tmp_path):
    class Mine(Classifier):
        def __call__(self, z, support_labels, context): ...

    path = tmp_path / "model.npz"
    with pytest.raises(InputError, match="runs no code"):
        TransductiveClassifier(classifier=Mine()).fit(X[:7], LABELS).save(path)
    TransductiveClassifier().fit(X[:7], LABELS).save(path)
    whole, arrays = path.read_bytes(), dict(np.load(path))
    record = json.loads(arrays["hubjax_model"].item())
    for message, changes in [
        ("Upgrade", {"hubjax_model": json.dumps(record | {"format_version": 3})}),
        ("damaged", {"hubjax_model": "[]"}),
        ("could run code", {"support_labels": np.array(list(LABELS), object)}),
    ]:
        np.savez(path, **arrays | changes)
        with pytest.raises(InputError, match=message):
            TransductiveClassifier.load(path)
    for message, content in (("truncated", whole[:-99]), ("not a model", b"a,b\n")):
        path.write_bytes(content)
        with pytest.raises(InputError, match=message):
            TransductiveClassifier.load(path)


@pytest.mark.parametrize("version", [1, 2])
def test_no_damage_to_the_list_of_entries_passes_unnoticed(tmp_path, version):
    path = tmp_path / "model"
    path.write_bytes((ROOT / "tests/released/c5fb762/named.model").read_bytes())
    if version == 2:
        TransductiveClassifier.load(path).save(path)
    whole, expected = path.read_bytes(), model_bytes(load_model(path))
    refused = 0
    for position in range(whole.index(b"PK\1\2"), len(whole)):
        path.write_bytes(whole[:position] + bytes([whole[position] ^ 64]) + whole[position + 1 :])
        try:
            assert model_bytes(load_model(path)) == expected, position
        except InputError:
            refused += 1
    assert refused > 100
