import io
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import load_wine
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import NearestCentroid
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from hubjax import Classifier, Embedding, FeatureSet, InputError, TransductiveClassifier
from tests.helpers import base_features, episode, unit

X, LABELS, TRUTH = episode([1, 4, 2], [30, 25, 20])
SUPPORT, QUERY = X[:7], X[7:]


@parametrize_with_checks([TransductiveClassifier()])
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
    with pytest.raises(InputError, match=r"format version 3\. Upgrade"):
        again.__setstate__(fitted.__getstate__() | {"format_version": 3})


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
    with pytest.warns(UserWarning, match=r"Item 6 \(from 0\) is all zeros \(1 in all\)"):
        TransductiveClassifier().fit(SUPPORT, LABELS).predict(QUERY * (np.c_[:75] != 6))


def test_a_refit_forgets_what_the_last_fit_inferred():
    frame = pd.DataFrame(X).add_prefix("f")
    model = TransductiveClassifier(unlabelled=-1).fit(frame, np.r_[LABELS, [-1] * 75])
    model.set_params(unlabelled=None).fit(SUPPORT, LABELS)
    assert {"transduction_", "feature_names_in_"}.isdisjoint(vars(model))


@pytest.mark.parametrize("route", ["file", "pickle"])
def test_what_is_stored_is_the_fitted_model_whatever_was_set_since(tmp_path, route):
    model = TransductiveClassifier("l2", "simpleshot").fit(SUPPORT, LABELS)
    expected = model.predict_proba(QUERY)
    model.set_params(embedding="none", classifier__temperature=9.0, unknown=-1)
    if route == "file":
        model.save(tmp_path / "model")
        again = TransductiveClassifier.load(tmp_path / "model")
    else:
        again = pickle.loads(pickle.dumps(model))
    np.testing.assert_array_equal(again.predict_proba(QUERY), expected)
    assert again.predict(QUERY).tolist() == expected.argmax(1).tolist()


@pytest.mark.parametrize("classifier", ["simpleshot", Classifier.named("simpleshot")], ids=type)
def test_a_methods_own_parameters_can_be_searched(classifier):
    model = TransductiveClassifier("l2", classifier)
    grid = {"classifier__temperature": [50.0, 0.05]}
    rows = [(np.arange(7), np.arange(7, len(X)))]
    search = GridSearchCV(model, grid, scoring="neg_log_loss", cv=rows).fit(X, np.r_[LABELS, TRUTH])
    listed = search.best_estimator_.get_params()
    if isinstance(classifier, str):
        assert TransductiveClassifier(**listed).parameters == {"simpleshot.temperature": 0.05}
    else:
        assert listed["classifier__temperature"] == 0.05
    assert search.best_estimator_.model_.methods.classifier.temperature == 0.05
    assert model.get_params() == TransductiveClassifier("l2", classifier).get_params()
    with pytest.raises(InputError, match="Did you mean temperature"):
        model.set_params(classifier__temprature=1)


@pytest.mark.parametrize("unknown", [-7, "none"])
def test_the_score_counts_rejections_and_leaves_out_unlabelled_rows(unknown):
    x, labels, truth = episode([10, 10, 10, 0], [20] * 4, 64)
    model = TransductiveClassifier(unknown=unknown, unlabelled=-1).fit(x[:30], labels)
    marked = [unknown if label == 3 else label for label in truth.tolist()]
    right = np.array([a == b for a, b in zip(model.predict(x[30:]), marked, strict=True)])
    assert right[truth == 3].mean() > 0.8
    assert model.score(x[30:], marked) == model.score(x[30:], truth) == right.mean()
    assert model.score(x[30:], [-1] * 50 + marked[50:]) == right[50:].mean()
    assert model.score(x[30:], marked, np.arange(80) < 9) == right[:9].mean()


@pytest.mark.parametrize("labels", [TRUTH + 0.5, np.array(list("abc"))[TRUTH], TRUTH * np.nan])
def test_labels_of_another_kind_are_not_scored(labels):
    with pytest.raises(ValueError, match=r"continuous|none of the classes|NaN"):
        TransductiveClassifier().fit(SUPPORT, LABELS).score(QUERY, labels)


def test_corrections_may_be_a_data_frame():
    frame = pd.DataFrame({"name": [4], "label": [2]})
    rows = TransductiveClassifier().fit(SUPPORT, LABELS).review(QUERY, corrections=frame).rows
    assert [(row.name, row.label) for row in rows if row.confirmed] == [(4, 2)]


def test_a_methods_notes_come_in_the_users_words():
    with pytest.warns(UserWarning, match="fewer than two items a class"):
        TransductiveClassifier("l2", "laplacianshot").fit(SUPPORT, LABELS).predict(QUERY[:3])


def test_a_subclass_of_anchored_keeps_its_embedding():
    class Mine(Classifier.registered()["anchored"]):
        pass

    x, y = load_wine(return_X_y=True)
    found, expected = (
        TransductiveClassifier(classifier=classifier).fit(x[::12], y[::12]).predict_proba(x)
        for classifier in (Mine(), "anchored")
    )
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_a_hyper_parameter_of_cl2_does_not_select_it():
    model = TransductiveClassifier(parameters={"cl2.centre": "vector"})
    with pytest.warns(UserWarning, match="settings of cl2 have no effect"):
        assert model.fit(SUPPORT, LABELS).model_.methods.name == "auto/anchored"
    fitted = model.set_params(classifier="simpleshot").fit(SUPPORT, LABELS).model_
    assert fitted.methods.embedding == Embedding.named("cl2", centre="vector")
