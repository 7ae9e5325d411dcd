import hypothesis
import jax
import numpy as np
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment

from hubjax.math.transport import sinkhorn

solve = jax.jit(sinkhorn, static_argnames="rounds")
TARGETS = np.array([6.0, 4.0, 2.0])


@hypothesis.given(st.integers(0, 999), st.sampled_from([0.0, 1.0, 5.0]), st.integers(1, 8))
def test_each_round_is_that_of_plain_scaling(seed, fixed, rounds):
    logits = np.random.default_rng(seed).normal(0, 3, (3, 12))
    plan = np.exp(logits)
    for _ in range(rounds):
        plan /= plan.sum(0)
        plan *= ((TARGETS + fixed) / (plan.sum(1) + fixed))[:, None]
    found, _ = solve(logits, TARGETS, fixed=fixed, tolerance=0.0, rounds=rounds)
    np.testing.assert_allclose(found, plan, atol=1e-5)


def test_logits_that_underflow_give_the_optimal_assignment():
    cost = np.random.default_rng(0).uniform(1000, 1500, (3, 12))
    slots = np.repeat(np.arange(3), TARGETS.astype(int))
    expected = slots[linear_sum_assignment(cost[slots].T)[1]]
    found, _ = solve(-cost, TARGETS, tolerance=-1.0, rounds=3000)
    np.testing.assert_array_equal(found.argmax(0), expected)


def test_inactive_points_and_empty_classes_get_nothing():
    logits, active = np.random.default_rng(0).normal(size=(3, 12)), np.arange(12) < 7
    found, _ = solve(logits, np.array([4.0, 0.0, 3.0]), active=active, tolerance=1e-6, rounds=100)
    np.testing.assert_allclose(found.sum(1), [4, 0, 3], atol=1e-4)
    np.testing.assert_allclose(found.sum(0), active, atol=1e-4)
