import numpy as np
import pytest
from scipy import stats

from hubjax.statistics import estimate


def test_the_interval_leaves_out_and_counts_undefined_values():
    values = np.random.default_rng(0).normal(size=50)
    expected = (values.mean(), 1.96 * stats.sem(values, ddof=0), 2)
    assert estimate(np.r_[values, np.nan, np.nan]) == pytest.approx(expected)


def test_too_few_values():
    assert estimate(np.array([3.0])) == (3.0, None, 0)
    assert estimate(np.array([np.nan])) == (None, None, 1)
