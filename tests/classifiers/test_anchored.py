import numpy as np
import pytest
from sklearn.covariance import empirical_covariance

import hubjax
from hubjax import Classifier, Embedding
from hubjax.classifiers.anchored.evidence import whitened_cosines
from hubjax.core.context import BaseStatistics
from hubjax.math.nuisance import nuisance_axes
from tests.helpers import apply, blobs, context, episode, unit

ANCHORED = Classifier.named("anchored")


def test_the_whitening_filters_the_spectrum():
    x = blobs([10] * 3)[0].astype(float)
    centred = (x - x.mean(0)) @ (x - x.mean(0)).T
    values, vectors = np.linalg.eigh(centred / np.linalg.norm(centred))
    points = unit(vectors * np.sqrt(np.maximum(1 - (1 - values) ** 8, 0)))
    np.testing.assert_allclose(whitened_cosines(np.float32(centred)), points @ points.T, atol=1e-4)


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


def test_with_too_many_supports_it_says_what_it_does():
    x, labels = blobs([1030] * 2)
    with pytest.warns(UserWarning, match="picks the nearest mean"):
        score = hubjax.TransductiveClassifier().fit(x, labels).score(x[::50], labels[::50])
    assert score > 0.95


@pytest.mark.parametrize("protocol", ["balanced", "dirichlet"])
def test_it_gains_on_real_features(shared, protocol):
    settings = {"embeddings": "cl2", "split": "val", "episodes": 64, "protocol": protocol}
    classifiers = ["simpleshot", "laplacianshot", "anchored"]
    rows = hubjax.evaluate(shared / "features/cub", classifiers=classifiers, **settings).rows
    assert rows[2].accuracy > rows[1].accuracy + 3 > rows[0].accuracy + 3
