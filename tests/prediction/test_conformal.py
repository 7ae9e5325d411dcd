import pickle

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from hubjax import InputError, TransductiveClassifier
from hubjax.prediction.conformal import novelty_scores, p_values
from hubjax.prediction.folds import Fold
from hubjax.prediction.model import Answers
from tests.helpers import episode

SHOTS, QUERIES = [10, 10, 10, 0], [50, 20, 10, 20]
X, LABELS, TRUTH = episode(SHOTS, QUERIES, 64)


def test_p_values_are_ranks_among_the_supports_when_scores_ignore_the_rest():
    novelty, labels = np.random.default_rng(0).permutation(19) + 1.0, np.arange(19) % 2
    items = Answers(None, None, np.array([0.5, 9.5, 19, 19.5]))
    folds = [
        Fold(rows, Answers(None, None, novelty[rows]), items)
        for rows in np.array_split(np.arange(19), 5)
    ]
    found = p_values(folds, labels, 1e9 * np.bincount(labels), novelty_scores)
    np.testing.assert_allclose(found[:, 0], np.array([19.5, 10.5, 1.5, 0.5]) / 20, rtol=1e-6)


def test_rates_are_met_on_average_and_foreign_rows_stand_out():
    rejected, covered, aurocs = [], [], []
    for seed in range(25):
        x, labels, truth = episode(SHOTS, QUERIES, 64, seed=seed, noise=2.2)
        model = TransductiveClassifier(unknown=-1, reject_rate=0.2).fit(x[:30], labels)
        known = truth < 3
        rejected.append(np.mean(model.predict(x[30:])[known] == -1))
        covered.append(model.predict_set(x[30:], 0.9)[known, truth[known]].mean())
        aurocs.append(roc_auc_score(~known, model.novelty(x[30:])))
    assert np.mean(rejected) == pytest.approx(0.2, abs=0.05)
    assert np.mean(covered) == pytest.approx(0.9, abs=0.03)
    assert np.mean(aurocs) > 0.8


@pytest.mark.parametrize("unknown", [-1, "none of these"])
@pytest.mark.parametrize("names", [[3, 4, 5], ["a", "b", "c"]])
def test_labels_keep_their_types_beside_the_unknown_one_also_after_pickling(names, unknown):
    model = TransductiveClassifier(unknown=unknown).fit(X[:30], np.array(names)[LABELS])
    found = pickle.loads(pickle.dumps(model)).predict(X[30:]).tolist()
    assert np.mean([a == [*names, unknown][c] for a, c in zip(found, TRUTH, strict=True)]) > 0.85
    assert set(found) == {*names, unknown}


def test_what_cannot_be_done_is_refused():
    with pytest.raises(InputError, match="unknown=2 is a class"):
        TransductiveClassifier(unknown=2).fit(X[:30], LABELS)
    with pytest.raises(InputError, match=r"Too few examples for reject_rate=0\.05.*there are 0"):
        TransductiveClassifier(unknown=-1).fit(X[:30:10], LABELS[::10])
    model = TransductiveClassifier().fit(X[:30], LABELS)
    with pytest.raises(InputError, match=r"coverage=0\.99: it takes 99 .* there are 30"):
        model.predict_set(X[30:], coverage=0.99)
    with pytest.raises(InputError, match="between 0 and 1"):
        model.predict_set(X[30:], coverage=90)
