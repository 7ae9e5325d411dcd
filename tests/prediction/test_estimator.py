import io
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.neighbors import NearestCentroid
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from hubjax import Embedding, FeatureSet, InputError, TransductiveClassifier
from tests.helpers import base_features, episode, unit

X, LABELS, TRUTH = episode([1, 4, 2], [30, 25, 20])
SUPPORT, QUERY = X[:7], X[7:]

CONTRADICTED_BY_TRANSDUCTION = {
    "check_methods_subset_invariance": "a query's answer depends on the other queries",
}


@parametrize_with_checks(
    [TransductiveClassifier()],
    expected_failed_checks=lambda _: CONTRADICTED_BY_TRANSDUCTION,
    xfail_strict=True,
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("names", [["NA", "007", "émeu"], [1000, 7, 2**40]])
def test_labels_come_back_as_given_also_from_a_pickled_clone_in_a_pipeline(names):
    names = np.array(names)
    method = Embedding.named("nohub_s", solver="lowrank")
    pipeline = clone(make_pipeline(StandardScaler(), TransductiveClassifier(method, "simpleshot")))
    pipeline = pickle.loads(pickle.dumps(pipeline.fit(SUPPORT, names[LABELS])))
    found = pipeline.predict(QUERY)
    assert found.dtype == names.dtype
    assert np.mean(found == names[TRUTH]) > 0.95
    np.testing.assert_array_equal(pipeline.classes_[pipeline.predict_proba(QUERY).argmax(1)], found)


def test_cl2_with_simpleshot_is_nearest_centroid_about_the_base_mean():
    x, labels, _ = episode([2, 4, 2], [30, 25, 20], noise=3)
    base = base_features()
    ours = TransductiveClassifier("cl2", "simpleshot", base_features=base).fit(x[:8], labels)
    z = unit(x - base.mean(0))
    expected = NearestCentroid().fit(z[:8], labels).predict(z[8:])
    np.testing.assert_array_equal(ours.predict(x[8:]), expected)


def test_fit_keeps_a_copy_and_column_titles():
    frame = pd.DataFrame(SUPPORT.copy()).add_prefix("f")
    fitted = TransductiveClassifier().fit(frame, LABELS)
    frame.iloc[:] = 0
    assert fitted.score(pd.DataFrame(QUERY).add_prefix("f"), TRUTH) > 0.95
    with pytest.raises(ValueError, match="same order"):
        fitted.predict(frame.iloc[:, ::-1])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"embedding": "nohubs"}, "Did you mean nohub_s"),
        ({"classifier": "all"}, "Give one classifier"),
        ({"parameters": {"laplacianshot.lam": -1}}, "at least 0"),
        ({"class_prior": {0: 1}}, "no weight for 1, 2"),
        ({"base_features": np.ones((3, 5))}, "5 dimensions"),
    ],
)
def test_bad_settings_fail_in_fit(settings, message):
    with pytest.raises(InputError, match=message):
        TransductiveClassifier(**settings).fit(SUPPORT, LABELS)


def test_a_pickle_is_plain_versioned_data():
    base = FeatureSet(base_features(), np.arange(600) // 20)
    fitted = TransductiveClassifier(Embedding.named("cl2"), "simpleshot", base_features=base)
    data = pickle.dumps(fitted.fit(SUPPORT, LABELS))

    class NamesNoPrivateModule(pickle.Unpickler):
        def find_class(self, module, name):
            assert module == "hubjax" or module.startswith("numpy")
            return super().find_class(module, name)

    again = NamesNoPrivateModule(io.BytesIO(data)).load()
    np.testing.assert_array_equal(again.predict_proba(QUERY), fitted.predict_proba(QUERY))
    with pytest.raises(InputError, match=r"format version 2\. Upgrade"):
        again.__setstate__(fitted.__getstate__() | {"format_version": 2})


def test_minus_one_is_a_class_unless_it_is_declared_unlabelled():
    y = np.r_[LABELS, np.full(len(QUERY), -1)]
    with pytest.warns(UserWarning, match="unlabelled=-1"):
        assert TransductiveClassifier().fit(X, y).classes_.tolist() == [-1, 0, 1, 2]
    model = pickle.loads(pickle.dumps(TransductiveClassifier(unlabelled=-1).fit(X, y)))
    plain = TransductiveClassifier().fit(SUPPORT, LABELS)
    np.testing.assert_array_equal(model.transduction_, np.r_[LABELS, plain.predict(QUERY)])
    np.testing.assert_array_equal(model.predict_proba(QUERY[:2]), plain.predict_proba(QUERY)[:2])


@pytest.mark.parametrize("form", [sparse.csr_array, lambda x: x[:, None], lambda x: x[..., None]])
def test_sparse_rows_and_axes_of_length_one_change_nothing(form):
    found = TransductiveClassifier().fit(form(SUPPORT), LABELS).predict_proba(form(QUERY))
    expected = TransductiveClassifier().fit(SUPPORT, LABELS).predict_proba(QUERY)
    np.testing.assert_array_equal(found, expected)


def test_a_query_of_zeros_is_pointed_out():
    with pytest.warns(UserWarning, match=r"Query 6 \(from 0\) is all zeros \(1 in all\)"):
        TransductiveClassifier().fit(SUPPORT, LABELS).predict(QUERY * (np.c_[:75] != 6))
