import numpy as np
import pytest

from hubjax import Context, Embedding
from tests.helpers import apply, episode, unit


def plain_ease(x, dimensions=40, lam=100):
    def normalised(weights):
        weights = weights * (1 - np.eye(len(weights)))
        degrees = 1e-4 + weights.sum(1)
        return weights / np.sqrt(np.outer(degrees, degrees))

    u, singular, _ = np.linalg.svd(unit(x), full_matrices=False)
    contrast = lam * normalised(np.ones((len(x), len(x)))) - normalised(abs(u[:, :5] @ u[:, :5].T))
    factor = u * singular
    return unit(factor @ np.linalg.eigh(factor.T @ contrast @ factor)[1][:, :dimensions])


@pytest.mark.parametrize(("features", "lam"), [(24, 100), (90, 100), (90, 0.5), (90, 0)])
def test_matches_a_float64_version(features, lam):
    x, labels, _ = episode([1] * 5, [9] * 5, features)
    z = apply(Embedding.named("ease", dimensions=10, lam=lam), x, labels, Context(ways=5)).points
    expected = plain_ease(x, 10, lam)
    np.testing.assert_allclose(z @ z.T, expected @ expected.T, atol=1e-3)
