import jax
import jax.numpy as jnp
import numpy as np
import pytest

from hubjax.math.loops import iterate, record


def test_each_episode_stops_on_its_own_test_or_at_the_bound():
    def halve(i, state):
        value = state[0] / 2
        return (value, record(state[1], i, value)), value < 1

    run = jax.jit(jax.vmap(lambda start: iterate(halve, (start, jnp.zeros(3)), 3)))
    (_, history), steps, converged = run(np.float32([1, 4, 64]))
    np.testing.assert_array_equal(history, [[0.5, 0.5, 0.5], [2, 1, 0.5], [32, 16, 8]])
    assert (steps.tolist(), converged.tolist()) == ([1, 3, 3], [True, True, False])


@pytest.mark.parametrize("order", ["grad of vmap", "vmap of grad", "grad of two vmaps"])
def test_each_episode_has_the_gradient_of_the_steps_that_it_took(order):
    def result(start):
        # A step after the stop would take the root of a negative number.
        def step(_, value):
            return jnp.sqrt(value) - 1.5, value < 2

        return iterate(step, start, 3)[0]

    def plain(value):
        for _ in range(3):
            value, converged = np.sqrt(value) - 1.5, value < 2
            if converged:
                break
        return value

    starts = np.float32([1, 9, 100, 400])
    slopes = {
        "grad of vmap": jax.grad(lambda x: jax.vmap(result)(x).sum()),
        "vmap of grad": jax.vmap(jax.grad(result)),
        "grad of two vmaps": jax.grad(lambda x: jax.vmap(jax.vmap(result))(x.reshape(2, 2)).sum()),
    }[order]
    expected = [(plain(x + 1e-5) - plain(x - 1e-5)) / 2e-5 for x in starts.tolist()]
    np.testing.assert_allclose(jax.jit(slopes)(starts), expected, rtol=1e-4)
