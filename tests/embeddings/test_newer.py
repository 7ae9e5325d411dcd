import numpy as np
import pytest
from scipy.spatial.distance import cdist

from hubjax import Embedding
from tests.helpers import apply, context, episode, unit

X, LABELS, _ = episode([2] * 4, [8] * 4)


def embedded(name, x, **fields):
    return np.asarray(apply(Embedding.named(name, **fields), x, LABELS, context(4)).points)


def centred_apart(z):
    return unit(np.vstack([z[:8] - z[:8].mean(0), z[8:] - z[8:].mean(0)]))


def test_power_as_in_ptmap_and_as_in_protolp():
    roots = unit(np.sqrt(abs(X) + 1e-6))
    np.testing.assert_allclose(embedded("power", abs(X)), centred_apart(roots), atol=1e-5)
    signed = embedded("power", X, signed=True, centre="none")
    np.testing.assert_allclose(signed, np.sign(X) * roots, atol=1e-6)
    projected = roots @ np.linalg.svd(roots)[2][:6].T
    expected = unit(projected - projected.mean(0))
    found = embedded("power", abs(X), centre="episode", dimensions=6)
    np.testing.assert_allclose(found @ found.T, expected @ expected.T, atol=1e-3)


# At 0.002, whole columns of the kernel underflow in float32.
@pytest.mark.parametrize("regularisation", [0.1, 0.002])
@pytest.mark.parametrize("labels", [False, True])
def test_bpa_is_the_scaled_self_transport(labels, regularisation):
    plan = np.exp(-cdist(X, X, "cosine") / regularisation) * (1 - np.eye(40))
    for _ in range(10):
        plan /= plan.sum(1, keepdims=True)
        plan /= plan.sum(0)
    expected = plan / plan.max() + np.eye(40)
    if labels:
        expected[:8, :8] = LABELS[:, None] == LABELS
    found = embedded("bpa", X, labels=labels, regularisation=regularisation)
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_bpa_within_ptmap():
    expected = centred_apart(unit(embedded("bpa", embedded("power", X))))
    np.testing.assert_allclose(embedded("bpa", X, in_ptmap=True), expected, atol=1e-4)
