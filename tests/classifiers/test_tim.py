import numpy as np
import pytest
from scipy.special import softmax

from hubjax import Classifier
from hubjax.core.context import Task
from tests.helpers import apply, context, episode, unit

X, LABELS, _ = episode([2] * 4, [12, 8, 6, 6], noise=2.0)


def probabilities(w):
    logits = -7.5 * ((unit(X)[:, None] - w) ** 2).sum(-1)
    return softmax(logits - logits.real.max(1, keepdims=True), axis=1)


def shannon(p):
    return -np.sum(p * np.log(p), -1)


def tsallis(p):
    return (1 - np.sum(p**5, -1)) / 4  # The order for two shots.


@pytest.mark.parametrize(
    ("name", "entropy", "weight"), [("tim", shannon, 0.1), ("alpha_tim", tsallis, 1)]
)
def test_takes_adams_steps_on_the_papers_loss_in_float64(name, entropy, weight):
    def loss(w):
        support, query = np.split(probabilities(w), [8])
        cross_entropy = -np.log(support[np.arange(8), LABELS]).mean()
        return weight * (cross_entropy + entropy(query).mean()) - entropy(query.mean(0))

    start = w = unit(X)[:8].reshape(4, 2, -1).mean(1)
    nudges, first, second = 1e-20j * np.eye(w.size).reshape(-1, *w.shape), 0, 0
    for t in range(1, 11):
        # Complex steps give derivatives that are exact to rounding.
        gradient = np.reshape([loss(w + nudge).imag for nudge in nudges], w.shape) * 1e20
        first, second = 0.9 * first + 0.1 * gradient, 0.999 * second + 0.001 * gradient**2
        w = w - 0.01 * first / (1 - 0.9**t) / (np.sqrt(second / (1 - 0.999**t)) + 1e-8)
    method = Classifier.named(name, steps=10, learning_rate=0.01)
    found = apply(method, unit(X), LABELS, context(4))
    np.testing.assert_allclose(found.probabilities, probabilities(w)[8:], atol=1e-3)
    assert abs(probabilities(w) - probabilities(start)).max() > 0.1


def test_the_order_that_it_picks_is_reported():
    task = Task(ways=5, supports=25, queries=75, dimensions=8, base_rows=0)
    assert Classifier.named("alpha_tim").settings_for(task)["alpha"] == 7
