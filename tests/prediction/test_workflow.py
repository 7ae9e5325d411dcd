"""The workflow computes each thing once, and corrections lead to the next one."""

import numpy as np
import pytest

from hubjax import FeatureSet, TransductiveClassifier, cli
from hubjax.features import BaseSet, Contents
from hubjax.prediction import checks
from hubjax.prediction.corrections import Corrections
from hubjax.prediction.model import Model
from hubjax.prediction.reviewing import Review
from hubjax.prediction.settings import ModelSettings
from hubjax.prediction.workflow import Workflow
from tests.helpers import episode

X, LABELS, TRUTH = episode([10, 10, 10, 0], [25, 25, 25, 15], 64)
EXAMPLES, ITEMS = X[:30], X[30:]


@pytest.fixture
def runs(monkeypatch):
    """The number of rows in each run of the classifier."""
    counts, classify = [], Model.classify

    def counting(model, items, kept=None):
        counts.append(len(items))
        return classify(model, items, kept)

    monkeypatch.setattr(Model, "classify", counting)
    return counts


def test_the_command_classifies_once_and_once_more_for_each_fold(runs, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savez("examples.npz", features=EXAMPLES, labels=LABELS)
    np.save("items.npy", ITEMS)
    task = ["predict", "--support=examples.npz", "--query=items.npy", "--classifier=bdcspn"]
    assert cli.main([*task, "--unknown=none", "--page=page.html"]) == 0
    assert runs == [90] + [96] * 5
    assert cli.main([*task, "--nocheck"]) == 0
    assert runs[6:] == [90]


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_estimator_reuses_its_answers_until_the_items_change(runs):
    model = TransductiveClassifier(classifier="bdcspn", unknown=-1).fit(EXAMPLES, LABELS)
    items = ITEMS.copy()
    labels = model.predict(items)
    model.predict_proba(items)[:] = 0
    for question in (model.predict_set, model.estimate_accuracy, model.doubtful_supports):
        question(items)
    assert len(runs) == 6
    np.testing.assert_allclose(model.predict_proba(items).sum(1), 1)
    items[:] = items[::-1].copy()
    assert model.predict(items).tolist() == labels[::-1].tolist()


def test_corrections_add_up_and_leave_the_earlier_workflow_as_it_was():
    model = Model(ModelSettings(), FeatureSet(EXAMPLES, LABELS), BaseSet())
    first = Workflow(model, Contents(features=ITEMS))
    new = [str(row) for row in np.flatnonzero(TRUTH == 3)[:3]]
    second = first.corrected(Corrections(dict.fromkeys(new, "7"), {}))
    third = second.corrected(Corrections({new[0]: "0"}, {"0": "1"}))

    assert (first.model.classes, second.model.classes) == ([0, 1, 2], [0, 1, 2, 7])
    found = [row.label for row in Review(second, check=False).rows]
    assert np.mean(found == np.array([0, 1, 2, 7])[TRUTH]) > 0.95
    assert third.model.examples.class_sizes.tolist() == [10, 11, 10, 2]
    assert set(third.suggest(90).tolist()) == set(range(90)) - set(map(int, new))
    assert third.model.base is model.base


def test_the_checks_take_plain_arrays():
    labels = np.repeat([0, 1, 2, 3], 10)
    probabilities = 0.96 * np.eye(4)[labels] + 0.01
    probabilities[3] = probabilities[10]
    probabilities[20:] = [0.01, 0.01, 0.49, 0.49]
    arguments = labels, probabilities, np.full(4, 50)
    assert checks.find_mislabelled(*arguments) == [("mislabelled", (3,), (0, 1))]
    assert checks.find_confused(*arguments) == [("confused", (), (2, 3))]
    features = X[:40].copy()
    features[25] = features[4]
    assert checks.find_duplicates(labels, features) == [("duplicate", (25, 4), (2, 0))]
