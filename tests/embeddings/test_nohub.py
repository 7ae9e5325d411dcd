import jax
import numpy as np
import pytest

from hubjax import Context, Embedding, InputError
from hubjax.affinity import joint_probabilities
from hubjax.losses import nohub_loss, nohub_s_loss
from tests.helpers import apply, close_to, context, episode, unit

X, LABELS, _ = episode([3, 3, 3], [8, 8, 8])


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
