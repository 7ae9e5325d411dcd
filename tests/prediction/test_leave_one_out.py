"""One run of `anchored` gives the answers and the checks, and keeps what needs no label."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from hubjax import InputError, TransductiveClassifier
from hubjax.prediction import leave_one_out
from hubjax.prediction.model import Model, distinct_rows
from hubjax.prediction.near_copies import independent_examples
from tests.helpers import episode


def task(shots=(8, 8, 8), queries=(30, 30, 30), seed=0):
    x, labels, truth = episode(list(shots), list(queries), 64, seed=seed, noise=2.2)
    return x[: len(labels)], labels, x[len(labels) :], truth


@pytest.fixture
def runs(monkeypatch):
    """The names of the compiled functions that are called."""
    called, run = [], Model.run

    def recorded(self, function, *arguments, **options):
        called.append(function.__name__)
        return run(self, function, *arguments, **options)

    monkeypatch.setattr(Model, "run", recorded)
    monkeypatch.setattr(leave_one_out, "_latest", [])
    return called


def test_it_answers_as_the_plain_pipeline_does():
    support, labels, query, _ = task()
    model = TransductiveClassifier().fit(support, labels)
    expected = model.model_.classify(query)
    np.testing.assert_allclose(model.predict_proba(query), expected.probabilities, atol=2e-3)
    np.testing.assert_allclose(model.novelty(query), expected.novelty, atol=2e-2)


def test_the_checks_need_no_further_run(runs):
    support, labels, query, _ = task()
    model = TransductiveClassifier(unknown=-1).fit(support, labels)
    model.predict(query), model.predict_set(query), model.estimate_accuracy(query)
    model.doubtful_supports(query)
    assert runs == ["embed", "_measure", "_infer"]


def test_one_more_label_reuses_the_geometry_and_changes_no_answer(runs):
    support, labels, query, truth = task()
    TransductiveClassifier().fit(support, labels).predict(query)

    def after_one_more():
        model = TransductiveClassifier().fit(np.r_[support, query[:1]], np.r_[labels, truth[:1]])
        return model.predict_proba(query[1:])

    reused = after_one_more()
    assert runs.count("_measure") == 1
    leave_one_out._latest.clear()
    np.testing.assert_array_equal(after_one_more(), reused)
    TransductiveClassifier().fit(support, labels).predict(query[::-1] + 0.1)
    assert runs.count("_measure") == 3


def test_800_copies_of_an_item_change_no_other_answer():
    support, labels, query, _ = task()
    model = TransductiveClassifier().fit(support, labels)
    found = model.predict_proba(np.r_[query, np.tile(query[0], (800, 1))])
    np.testing.assert_array_equal(found[:90], model.predict_proba(query))


@pytest.mark.parametrize("classifier", ["anchored", "simpleshot"])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_near_copies_of_the_examples_do_not_bend_the_rates(classifier):
    rejected, covered = [], []
    for seed in range(6):
        support, labels, query, truth = task(seed=seed)
        noise = np.random.default_rng(seed).normal(size=(2, *support.shape))
        tripled = np.vstack([support, *(support + 0.1 * noise)])
        model = TransductiveClassifier(classifier=classifier, unknown=-1)
        model.fit(tripled, np.tile(labels, 3))
        rejected.append(np.mean(model.predict(query) == -1))
        covered.append(model.predict_set(query)[np.arange(90), truth].mean())
    assert np.mean(rejected) < 0.12
    assert np.mean(covered) > 0.83


def test_only_near_copies_with_the_same_label_are_left_out():
    support, labels, query, _ = task()
    others = np.flatnonzero(labels != labels[1])[:1]
    points = np.vstack([support, support[:2] + 0.01, query])
    independent = independent_examples(points, np.r_[labels, labels[0], labels[others]])
    assert np.flatnonzero(~independent).tolist() == [24]


@settings(derandomize=True, max_examples=30, deadline=None)
@given(arrays(np.float32, st.tuples(st.integers(1, 12), st.just(2)), elements=st.integers(1, 3)))
def test_distinct_rows_are_numpys(rows):
    firsts, places = distinct_rows(rows)
    assert sorted(firsts) == sorted(np.unique(rows, axis=0, return_index=True)[1])
    np.testing.assert_array_equal(rows[firsts][places], rows)


def test_a_tight_class_is_not_taken_for_copies():
    support, labels, query, truth = task()
    x, y = np.r_[support, query], np.r_[labels, truth]
    x[y == 0] = 0.05 * x[y == 0] + support[labels == 0].mean(0)
    assert independent_examples(x, labels).all()
    assert independent_examples(x[:24], labels).all()


def test_examples_that_are_all_copies_are_too_few_to_reject_by():
    support, labels, query, _ = task(shots=(1, 1, 1))
    copies = np.tile(support, (8, 1)) + 0.01 * np.random.default_rng(0).normal(size=(24, 64))
    model = TransductiveClassifier(unknown=-1).fit(copies, np.tile(labels, 8))
    with pytest.raises(InputError, match="there are 0, not counting copies"):
        model.predict(query)


def test_an_embedding_that_uses_the_labels_is_run_without_the_held_out_examples():
    support, labels, _, _ = task()
    assert leave_one_out.has_closed_form(TransductiveClassifier("cl2").fit(support, labels).model_)
    model = TransductiveClassifier("nohub_s").fit(support, labels).model_
    assert not leave_one_out.has_closed_form(model)


def test_an_item_that_equals_a_mislabelled_example_gets_its_label():
    support, labels, query, _ = task()
    labels[0] = (labels[0] + 1) % 3
    model, items = TransductiveClassifier().fit(support, labels), np.r_[support[:1], query]
    assert model.predict(items)[0] == labels[0]
    assert not np.delete(model.predict_set(items)[0], labels[0]).any()


def test_suggestions_are_not_spent_on_copies():
    support, labels, query, _ = task()
    query[30:86] = query[0]
    picked = TransductiveClassifier().fit(support, labels).suggest(query, 10)
    assert len(np.unique(query[picked], axis=0)) == 10


def test_the_estimate_counts_the_rows_that_are_wrongly_rejected():
    support, labels, query, truth = task(queries=(80, 80, 80))
    model = TransductiveClassifier(unknown=-1, reject_rate=0.3).fit(support, labels)
    found, accuracy = model.estimate_accuracy(query), model.score(query, truth)
    assert found.low <= accuracy <= found.high < 0.95
