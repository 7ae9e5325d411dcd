import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import auc, precision_recall_curve, recall_score, roc_auc_score

from hubjax.math.statistics import (
    beats,
    class_counts,
    detection,
    estimate,
    per_class_accuracy,
    ranking_scores,
)
from tests.helpers import half_interval


@pytest.mark.parametrize("count", [2, 5, 10_000])
def test_the_interval_is_students_and_counts_undefined_values(count):
    values = np.random.default_rng(0).normal(size=count)
    expected = (values.mean(), half_interval(values), 2)
    assert estimate(np.r_[values, np.nan, np.nan]) == pytest.approx(expected)


def test_too_few_values():
    assert estimate(np.array([3.0])) == (3.0, None, 0)
    assert estimate(np.array([np.nan])) == (None, None, 1)


def test_ranking_scores_agree_with_scipys_paired_test():
    rng = np.random.default_rng(0)
    shared_difficulty = rng.normal(0, 10, 30)
    accuracies = shared_difficulty + rng.normal(0, 0.3, (9, 6, 1)) + rng.normal(size=(9, 6, 30))
    wins = np.zeros((9, 6))
    for a, b in np.argwhere(~np.eye(9, dtype=bool)):
        test = stats.ttest_rel(accuracies[a], accuracies[b], axis=1, alternative="greater")
        wins[a] += test.pvalue < 0.05
    assert len(np.unique(wins)) > 4
    np.testing.assert_allclose(ranking_scores(accuracies), wins.mean(1))


def test_equal_values_or_a_single_episode_are_no_win():
    values = np.arange(5.0)
    assert not beats(values, values)
    assert not beats(values[:1] + 1, values[:1])
    assert beats(values + 1, values)


def test_per_class_accuracy_skips_classes_without_queries():
    rng = np.random.default_rng(0)
    truth, guess = rng.choice([0, 1, 3], (4, 50), p=[0.6, 0.2, 0.2]), rng.integers(4, size=(4, 50))
    expected = [
        recall_score(t, g, labels=[0, 1, 3], average="macro")
        for t, g in zip(truth, guess, strict=True)
    ]
    hits = class_counts(np.where(truth == guess, truth, 4), 5)[:, :4]
    np.testing.assert_allclose(per_class_accuracy(hits, class_counts(truth, 4)), expected)


@pytest.mark.parametrize("levels", [1, 4, 10**6])
def test_detection_agrees_with_scikit_learn_however_many_scores_tie(levels):
    rng = np.random.default_rng(0)
    is_outlier = rng.permuted(np.arange(40) < np.array([[1], [10], [20], [25], [39]]), axis=1)
    scores = np.floor(levels * rng.random(is_outlier.shape) ** np.where(is_outlier, 0.5, 1))
    found = np.transpose(detection(scores, is_outlier))
    for own, truth, score in zip(found, is_outlier, scores, strict=True):
        precision, recall, _ = precision_recall_curve(truth, score)
        at_90 = precision[recall >= 0.9][-1]
        assert own == pytest.approx([roc_auc_score(truth, score), auc(recall, precision), at_90])


def test_the_interval_of_three_episodes_covers_the_mean_19_times_in_20():
    found = [estimate(values) for values in np.random.default_rng(0).normal(size=(2000, 3))]
    assert np.mean([abs(mean) < ci95 for mean, ci95, _ in found]) == pytest.approx(0.95, abs=0.015)
