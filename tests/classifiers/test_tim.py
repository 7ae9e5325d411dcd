import jax
import jax.numpy as jnp
import numpy as np
import optax

from hubjax import Classifier
from hubjax.core.context import Task
from tests.helpers import apply, context, episode, unit


def test_the_closed_form_gradient_takes_the_steps_of_autodiff_on_the_papers_loss():
    x, labels, _ = episode([2] * 4, [12, 8, 6, 6], noise=2.0)
    z = unit(x).astype(np.float32)

    def probabilities(w):
        return jax.nn.softmax(-7.5 * ((z[:, None] - w) ** 2).sum(-1))

    def loss(w):
        support, query = jnp.split(probabilities(w), [8])
        marginal = -jnp.sum(query.mean(0) * jnp.log(query.mean(0)))
        conditional = -jnp.sum(query * jnp.log(query), 1).mean()
        return -0.1 * jnp.log(support[np.arange(8), labels]).mean() - marginal + 0.1 * conditional

    start = w = z[:8].reshape(4, 2, -1).mean(1)
    adam, gradient = optax.adam(0.01), jax.jit(jax.grad(loss))
    moments = adam.init(w)
    for _ in range(10):
        change, moments = adam.update(gradient(w), moments)
        w = w + change
    found = apply(Classifier.named("tim", steps=10, learning_rate=0.01), z, labels, context(4))
    np.testing.assert_allclose(found.probabilities, probabilities(w)[8:], atol=1e-3)
    assert abs(probabilities(w) - probabilities(start)).max() > 0.1


def test_the_order_that_it_picks_is_reported():
    task = Task(ways=5, supports=25, queries=75, dimensions=8, base_rows=0)
    assert Classifier.named("alpha_tim").settings_for(task)["alpha"] == 7
