"""Class features, from the files to the methods, in `evaluate` and in the estimator."""

import numpy as np
import pytest

import hubjax
from hubjax import FeatureSet, InputError, TransductiveClassifier
from hubjax.episodes import Protocol
from tests.helpers import named_episode, unit

_, _, X, TRUTH, T = named_episode([0] * 8, [30, 70, 40, 40, 40, 12, 12, 40], 32)
WORDS = np.array(list("hbcdefga"))
DATA, NAMES = FeatureSet(X, WORDS[TRUTH]), FeatureSet(T, WORDS)
FEW = {"class_features": NAMES, "classifiers": "zero_shot", "episodes": 3, "queries": 4}


@pytest.mark.parametrize("protocol", Protocol.registered())
def test_without_supports_every_protocol_picks_the_nearest_name_on_offer(protocol, tmp_path):
    sizes = {"ways": 3, "outlier_ways": 2} if protocol == "open" else {}
    sizes |= {"episodes": 1} if protocol == "whole" else {}
    settings = {**FEW, **sizes, "save_predictions": True}
    with pytest.warns(UserWarning, match="no effect") if protocol == "whole" else np.errstate():
        found = hubjax.evaluate(DATA, protocol=protocol, shots=0, output_dir=tmp_path, **settings)
    (predicted,) = found.predictions.values()
    for rows, labels in zip(np.load(tmp_path / "episodes.npz")["query"], predicted, strict=True):
        offered = np.flatnonzero(np.isin(WORDS, labels))
        assert labels.tolist() == WORDS[offered[(X[rows] @ T[offered].T).argmax(1)]].tolist()
    assert found.rows[0].accuracy > 60
    replayed = hubjax.evaluate(
        DATA, episode_file=tmp_path / "episodes.npz", class_features=NAMES, classifiers="zero_shot"
    )
    assert replayed.rows[0].accuracy == found.rows[0].accuracy


def test_a_range_of_classes_is_drawn_for_each_batch_and_small_classes_are_drawn_again():
    sizes = {"shots": 0, "effective_ways": "1-4", "total_queries": 64}
    batch = Protocol.named("effective", data=DATA, **sizes).batch(range(200))
    assert {len(set(rows)) for rows in batch.rows} == {64}
    present = [set(TRUTH[rows]) for rows in batch.rows]
    assert set(map(len, present)) == {1, 2, 3, 4}
    assert {min(classes) for classes in present if len(classes) == 1} == {1}
    later = Protocol.named("effective", data=DATA, **sizes).batch(range(150, 200))
    np.testing.assert_array_equal(later.rows, batch.rows[150:])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"class_features": FeatureSet(T[1:], WORDS[1:])}, "'h' .* neither supports nor class"),
        ({"class_features": FeatureSet(T[:, 1:], WORDS)}, "31 dimensions"),
        ({"class_features": FeatureSet(T, np.arange(8))}, "none of the labels"),
        ({"embeddings": "nohub"}, "class features cannot follow"),
        ({"classifiers": "simpleshot"}, "needs supports of every class"),
        ({"class_features": None, "shots": 1}, "needs class features"),
    ],
)
def test_bad_input(change, message):
    with pytest.raises(InputError, match=message):
        hubjax.evaluate(DATA, **{**FEW, "shots": 0, **change})


def test_rows_of_one_label_are_averaged_as_directions_and_a_model_keeps_them(tmp_path):
    other = unit(T + 0.05 * np.random.default_rng(0).normal(size=T.shape))
    rows = {word: [9 * T[k], other[k]] for k, word in enumerate(WORDS)}
    model = TransductiveClassifier("l2", "zero_shot", class_features=rows).fit()
    model.save(tmp_path / "model")
    expected = WORDS[(X @ unit(T + other).T).argmax(1)]
    for each in (model, TransductiveClassifier.load(tmp_path / "model")):
        np.testing.assert_array_equal(each.predict(X), expected)


def test_anchored_joins_names_and_supports_where_a_class_has_only_one_of_them():
    alone = TransductiveClassifier(class_features=NAMES).fit().score(X, DATA.labels)
    assert alone > np.mean((X @ T.T).argmax(1) == TRUTH) + 0.05
    shots = np.r_[np.flatnonzero(TRUTH == 0)[:3], np.flatnonzero(TRUTH == 1)[:3]]
    model = TransductiveClassifier(class_features=FeatureSet(T[1:], WORDS[1:]))
    right = model.fit(X[shots], DATA.labels[shots]).predict(X) == DATA.labels
    assert min(right[TRUTH == 0].mean(), right[TRUTH > 1].mean()) > 0.8


def test_anchored_does_not_depend_on_the_names_scale():
    """Names that share most of their direction have cosines in a far narrower band."""
    x, far = np.pad(X, ((0, 0), (0, 1))), np.c_[T, np.full(8, 10)]
    wide, narrow = (
        TransductiveClassifier(class_features=FeatureSet(names, WORDS)).fit().predict_proba(x)
        for names in (np.pad(T, ((0, 0), (0, 1))), far)
    )
    np.testing.assert_allclose(narrow, wide, atol=0.02)
