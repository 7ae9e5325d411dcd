import jax
import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.covariance import empirical_covariance
from sklearn.datasets import load_iris, load_wine
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedShuffleSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import hubjax
from hubjax import Classifier, Embedding
from hubjax.classifiers.anchored.constants import Constants
from hubjax.classifiers.anchored.evidence import gather_evidence
from hubjax.classifiers.anchored.inference import mean_cosines
from hubjax.core.context import BaseStatistics
from hubjax.math.nuisance import nuisance_axes
from tests.helpers import apply, blobs, context, episode, unit

ANCHORED = Classifier.named("anchored")


def whitened_points(x):
    x = x - x.mean(0, dtype=float)
    offset = x[:9].mean(0)
    james_stein = max(1 - np.trace(np.cov(x.T, ddof=0)) * (1 / 9 - 1 / 29) / (offset @ offset), 0)
    z = unit(x - james_stein * offset)
    typical_cosine = np.sqrt((np.sum((z @ z.T) ** 2) - len(z)) / len(z) ** 2)
    values, vectors = np.linalg.eigh(z.T @ z)
    ridge = Constants().ridge * len(z) ** 0.5 / typical_cosine
    return unit(z @ vectors / np.sqrt(values + ridge))


@pytest.mark.parametrize(("dimensions", "in_graph"), [(12, 9), (64, 9), (12, 6), (64, 6)])
def test_cosines_to_the_means_equal_plain_sums_over_whitened_points(dimensions, in_graph):
    x, labels, _ = episode([1, 3, 5], [8, 8, 4], dimensions)
    members = np.random.default_rng(0).random((3, 20), np.float32)

    def measure(x):
        evidence = gather_evidence(x, jax.numpy.ones(29, bool), labels, 3, in_graph, Constants())
        return mean_cosines(evidence, members, 0.07)[:, in_graph:]

    u, weights = whitened_points(x), np.hstack([np.eye(3)[labels].T, members])
    others = 1 - np.eye(29)
    within, pairs = (np.einsum("ki,ij,kj->k", weights, c * others, weights) for c in (u @ u.T, 1))
    pooled = (np.sum(within / (pairs + 5)) + 0.01) / (np.sum(pairs / (pairs + 5)) + 0.1)
    lengths = np.sqrt(np.maximum((within + 5 * pooled) / (pairs + 5), 0) + 0.07)
    expected = [
        [np.average(u @ u[i], weights=own * others[i]) + 0.07 for i in range(9, 29)]
        for own in weights
    ]
    np.testing.assert_allclose(jax.jit(measure)(x), expected / lengths[:, None], atol=2e-4)


@pytest.mark.parametrize(("labelled", "ridge"), [(True, 0.7), (False, 2)])
def test_the_nuisance_axes_are_ridge_whitening(labelled, ridge):
    x, labels = blobs([30] * 6)
    mean, classes = x.mean(0, dtype=float), labels * labelled
    z = unit(x - mean)
    within = np.mean([empirical_covariance(z[classes == c]) for c in set(classes)], 0)
    damped = within + ridge * np.sum(within**2) / np.trace(within) * np.eye(24)
    axes = nuisance_axes(x, mean, labels if labelled else None)
    mapping = np.eye(24) - axes @ axes.T
    found = mapping @ damped @ mapping
    np.testing.assert_allclose(found / found[0, 0], np.eye(24), atol=1e-8)
    assert not nuisance_axes(np.ones((5, 24)), np.ones(24), None).any()


def test_the_base_axes_do_not_reach_points_in_other_coordinates():
    assert Embedding.named("cl2").context_after(context(2)).base.nuisance is not None
    assert Embedding.named("nohub").context_after(context(2)).base.nuisance is None


@pytest.mark.parametrize(
    ("queries", "tasks"),
    [
        ([15] * 5, 20),
        ([45, 20, 7, 3, 0], 20),
        ([75, 0, 0, 0, 0], 20),
        ([2500, 1500, 701, 300, 0], 1),
    ],
)
def test_no_class_shares_put_it_below_simpleshot(queries, tasks):
    right, bare = [], context(5, base=BaseStatistics())
    for seed in range(tasks):
        x, labels, truth = episode([2] * 5, queries, 64, seed=seed, noise=2)
        methods = (ANCHORED, Classifier.named("simpleshot"))
        right.append([apply(m, unit(x - 0.5), labels, bare).labels == truth for m in methods])
    anchored, simpleshot = np.mean(right, (0, 2))
    assert anchored > simpleshot + 0.02


def score(x, labels, truth):
    model = hubjax.TransductiveClassifier().fit(x[: len(labels)], labels)
    return np.mean(model.predict(x[len(labels) :])[: len(truth)] == truth)


@pytest.mark.parametrize("shots", [[5, 500], [100, 300], [3, 1100]], ids=str)
def test_uneven_supports_do_not_put_it_below_the_nearest_mean(shots):
    x, labels, truth = episode(shots, [100, 100], 64, noise=2.5)
    means = [x[: len(labels)][labels == c].mean(0) for c in (0, 1)]
    nearest = cdist(x[len(labels) :], means).argmin(1)
    assert score(x, labels, truth) > np.mean(nearest == truth) - 0.015 > 0.7


def test_with_many_shots_a_class_may_have_two_opposite_clusters():
    x, labels, truth = episode([60] * 2, [50] * 2, 64)
    signs = np.random.default_rng(0).choice([-1, 1], (len(x), 1))
    assert score(x * signs, labels, truth) > 0.95


@pytest.mark.parametrize("dimensions", [8, 64])
def test_one_wild_row_costs_the_others_nothing(dimensions):
    x, labels, truth = episode([3] * 3, [40] * 3, dimensions, noise=0.3 * dimensions**0.5)
    with_wild = np.vstack([x[:-1], 1e6 * x[-1]])
    assert score(with_wild, labels, truth[:-1]) > score(x, labels, truth[:-1]) - 0.02 > 0.7


@pytest.mark.parametrize(
    ("load", "columns"), [(load_iris, slice(None)), (load_wine, slice(None)), (load_iris, [2])]
)
def test_on_a_table_it_keeps_up_with_scaled_logistic_regression(load, columns):
    x, y = load(return_X_y=True)
    rivals = hubjax.TransductiveClassifier(), make_pipeline(StandardScaler(), LogisticRegression())
    splits = StratifiedShuffleSplit(10, train_size=15, test_size=120, random_state=0)
    ours, theirs = (cross_val_score(m, x[:, columns], y, cv=splits).mean() for m in rivals)
    assert ours > theirs - 0.02


@pytest.mark.filterwarnings("ignore:auto. 24 columns")
def test_auto_gives_way_to_cl2_before_other_classifiers(feature_dir):
    methods = {"embeddings": "auto,cl2", "classifiers": "simpleshot,anchored"}
    results = hubjax.evaluate(feature_dir, episodes=8, **methods)
    found = [results.per_episode[f"{row.id}/accuracy"].tolist() for row in results.rows]
    assert [row.embedding for row in results.rows] == ["auto", "auto", "cl2", "cl2"]
    assert found[0] == found[2]
    assert found[1] != found[3]


@pytest.mark.parametrize("protocol", ["balanced", "dirichlet"])
def test_it_gains_on_real_features(shared, protocol):
    settings = {"embeddings": "cl2", "split": "val", "episodes": 64, "protocol": protocol}
    classifiers = ["simpleshot", "laplacianshot", "anchored"]
    rows = hubjax.evaluate(shared / "features/cub", classifiers=classifiers, **settings).rows
    assert rows[2].accuracy > rows[1].accuracy + 3 > rows[0].accuracy + 3
