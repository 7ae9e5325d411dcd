import numpy as np
import pytest
from sklearn.neighbors import NearestCentroid

from hubjax import Classifier, Context
from tests.helpers import apply, episode


@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_is_the_nearest_centroid_at_any_scale(scale):
    x, labels, _ = episode([2, 5, 3], [20, 20, 20], noise=3)
    expected = NearestCentroid().fit(x[:10], labels).predict(x[10:])
    found = apply(Classifier.named("simpleshot"), x * scale, labels, Context(ways=3))
    np.testing.assert_array_equal(found.labels, expected)
