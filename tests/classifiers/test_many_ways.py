"""Tasks on which the authors' programs collapse: many classes, or points far from the origin."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from hubjax import Classifier, Context
from tests.helpers import apply, episode, unit

METHODS = {
    "bdcspn": Classifier.named("bdcspn"),
    "laplacianshot": Classifier.named("laplacianshot", variant="original"),
    "ptmap": Classifier.named("ptmap", tolerance=1e-3),
    "siamese": Classifier.named("siamese"),
    "protolp": Classifier.named("protolp", steps=20),
}


def lead_on_nearest_support(name, z, truth):
    """Accuracy minus the nearest support's, where row k is the one support of class k."""
    ways = len(z) - len(truth)
    found = apply(METHODS[name], z, np.arange(ways), Context(ways=ways)).probabilities
    nearest = cdist(z[ways:], z[:ways]).argmin(1)
    return np.mean(found.argmax(1) == truth) - np.mean(nearest == truth)


@pytest.mark.parametrize("name", METHODS)
def test_many_uncentred_classes_do_not_collapse(name):
    x, _, truth = episode([1] * 30, [8] * 30, 64, noise=1.2)
    assert lead_on_nearest_support(name, unit(x + 3), truth) > 0


@pytest.mark.parametrize("name", ["bdcspn", "laplacianshot", "ptmap"])
def test_clip_features_of_100_aircraft_do_not_collapse(name, shared):
    with np.load(shared / "features/domains/aircraft_clip_b16/test.npz") as data:
        features, labels = data["features"].astype(np.float32), data["labels"]
    rows = np.array([np.flatnonzero(labels == k)[:11] for k in range(100)]).T.ravel()
    assert lead_on_nearest_support(name, unit(features[rows]), labels[rows[100:]]) > -0.01


def test_only_rectified_original_laplacianshot_has_a_new_revision():
    assert METHODS["laplacianshot"].revision == 2
    assert Classifier.named("laplacianshot", variant="original", rectify=False).revision == 1
    assert Classifier.named("laplacianshot").revision == 1
