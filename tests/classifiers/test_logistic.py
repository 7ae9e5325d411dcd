import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from hubjax.classifiers.logistic import Logistic
from tests.helpers import apply, context, episode, unit


@pytest.mark.parametrize("shots", [[2, 20], [1, 2, 9, 4], [5, 500, 200]], ids=str)
def test_agrees_with_scikit_learn(shots):
    x, labels, _ = episode(shots, [20] * len(shots), noise=2)
    support, query = np.split(unit(x), [len(labels)])
    model = LogisticRegression(C=10, class_weight="balanced", tol=1e-9, max_iter=1000)
    expected = model.fit(support, labels).predict_proba(query)
    result = apply(Logistic(), x, labels, context(len(shots)))
    assert result.diagnostics.converged
    np.testing.assert_allclose(result.probabilities, expected, atol=1e-3)
