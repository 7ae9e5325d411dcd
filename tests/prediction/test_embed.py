import numpy as np
import pytest

import hubjax
from tests.helpers import base_features, episode, unit

X, LABELS, TRUTH = episode([1, 4, 2], [30, 25, 20])
NAMES = np.array(["cat", "NA", "émeu"])[LABELS]


def test_takes_text_labels_uneven_supports_and_a_base_array():
    before = X.copy()
    z = hubjax.embed(X[:7], NAMES, X[7:], base_features=base_features())
    np.testing.assert_allclose(np.linalg.norm(z, axis=1), 1, atol=1e-5)
    assert np.mean(LABELS[(z[7:] @ z[:7].T).argmax(1)] == TRUTH) > 0.95
    np.testing.assert_array_equal(X, before)


def test_says_when_it_uses_the_tasks_own_statistics():
    with pytest.warns(UserWarning, match="no base features"):
        z = hubjax.embed(X[:7], NAMES, X[7:], embedding="cl2")
    np.testing.assert_allclose(z, unit(X - X.mean(0)), atol=1e-5)


@pytest.mark.parametrize(
    ("query", "message"), [(X[7], "one row per example"), (X[7:, :5], "5 dimensions.*24")]
)
def test_bad_queries(query, message):
    with pytest.raises(hubjax.InputError, match=message):
        hubjax.embed(X[:7], NAMES, query)
