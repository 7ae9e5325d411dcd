import jax
import numpy as np
import pytest
from scipy.special import softmax

from hubjax import Context, Embedding, InputError
from hubjax.affinity import joint_probabilities
from hubjax.losses import nohub_loss, nohub_s_loss
from tests.helpers import apply, base_features, close_to, context, episode, unit
from tests.test_affinity import plain_probabilities

X, LABELS, _ = episode([3, 3, 3], [8, 8, 8])


def plain_nohub(x, labels, perplexity, alpha, steps):
    """The published steps in float64; with labels, those of noHub-S."""
    p, scale = plain_probabilities(x, perplexity, labels), np.full((len(x), len(x)), 0.5)
    if labels is not None:
        scale[: len(labels), : len(labels)] *= np.where(labels[:, None] == labels, 0, 5)
    z, first, second = unit(x @ np.linalg.eigh(np.cov(base_features().T))[1]), 0, 0
    for t in range(1, steps + 1):
        q = softmax(np.where(scale > 0, scale * (z @ z.T), -np.inf))
        gradient = 2 * ((1 - alpha) * scale * q - alpha * 0.5 * p) @ z
        first, second = 0.9 * first + 0.1 * gradient, 0.999 * second + 0.001 * gradient**2
        z = unit(z - 0.1 * first / (1 - 0.9**t) / (np.sqrt(second / (1 - 0.999**t)) + 5e-6))
    return z


@pytest.mark.parametrize(
    ("name", "published"), [("nohub", (45, 0.2, 50)), ("nohub_s", (40, 0.3, 150))]
)
def test_the_defaults_match_a_float64_version(name, published):
    x, labels, _ = episode([2] * 5, [15] * 5)
    expected = plain_nohub(x, labels if name == "nohub_s" else None, *published)
    z = np.asarray(apply(Embedding.named(name), x, labels, context(5)).points)
    np.testing.assert_allclose(z @ z.T, expected @ expected.T, atol=1e-3)


@pytest.mark.parametrize("in_similarity", [False, True])
@pytest.mark.parametrize("in_uniformity", [False, True])
def test_each_label_switch_changes_its_own_loss(in_similarity, in_uniformity):
    method = Embedding.named(
        "nohub_s",
        perplexity=10,
        entropy_tolerance=0.1,
        steps=1,
        labels_in_similarity=in_similarity,
        labels_in_uniformity=in_uniformity,
    )
    p = joint_probabilities(X, 10, support_labels=LABELS if in_similarity else None, tolerance=0.1)
    z = unit(X)  # All components are kept, so the start is a rotation of this.
    expected = nohub_s_loss(z, p, LABELS) if in_uniformity else nohub_loss(z, p, alpha=0.3)
    found = apply(method, X, LABELS, context(3, history=True)).diagnostics.history[0]
    assert found == close_to(expected, 1e-5)


def test_the_episode_start_is_centred_and_serves_without_base_features():
    z = apply(Embedding.named("nohub", start="episode", steps=0), X, LABELS, context(3)).points
    centred = unit(X - X.mean(0))
    np.testing.assert_allclose(z @ z.T, centred @ centred.T, atol=1e-4)
    fallback = apply(Embedding.named("nohub", steps=0), X, LABELS, Context(ways=3)).points
    np.testing.assert_array_equal(fallback, z)


def test_a_random_start_follows_its_key():
    method = Embedding.named("nohub", start="random", dimensions=6, steps=0)
    a, b, c = (
        apply(method, X, LABELS, context(3, key=jax.random.key(s))).points for s in (0, 0, 1)
    )
    assert a.shape == (33, 6)
    assert (a == b).all()
    assert abs(a - c).mean() > 0.1
    with pytest.raises(InputError, match="needs a key"):
        apply(method, X, LABELS, Context(ways=3))
