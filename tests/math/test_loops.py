import jax
import jax.numpy as jnp
import numpy as np

from hubjax.math.loops import iterate, record


def test_each_episode_stops_on_its_own_test_or_at_the_bound():
    def halve(i, state):
        value = state[0] / 2
        return (value, record(state[1], i, value)), value < 1

    run = jax.jit(jax.vmap(lambda start: iterate(halve, (start, jnp.zeros(3)), 3)))
    (_, history), steps, converged = run(np.float32([1, 4, 64]))
    np.testing.assert_array_equal(history, [[0.5, 0.5, 0.5], [2, 1, 0.5], [32, 16, 8]])
    assert (steps.tolist(), converged.tolist()) == ([1, 3, 3], [True, True, False])
