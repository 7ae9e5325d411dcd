import jax
import numpy as np
import pytest
from flax import nnx
from scipy.special import log_softmax

from hubjax.backbones.layers import Network
from hubjax.training import objectives
from hubjax.training.recipe import Recipe
from tests.helpers import unit

RNG = np.random.default_rng(0)
IMAGES, LABELS = RNG.normal(size=(6, 2, 2, 3)).astype(np.float32), np.array([0, 1, 2, 2, 1, 0])


class Toy(Network):
    def groups(self):
        return (jax.numpy.tanh, lambda x: x**2 + x, lambda x: x.reshape(len(x), -1))


HEADS = objectives.Heads(12, 3, True, nnx.Rngs(0))
mixed_loss = nnx.jit(objectives.mixed_loss)


def class_logits(features):
    head = HEADS.classes
    return 2 * np.asarray(head.weight_g[...]).T * (unit(features) @ unit(head.weight_v[...]).T)


def cross_entropy(logits, labels):
    return -log_softmax(logits, 1)[np.arange(len(labels)), labels].mean()


def test_smoothing_gives_each_other_class_its_share():
    logits = RNG.normal(size=(6, 3))
    expected = -(np.where(np.eye(3)[LABELS], 0.9, 0.05) * log_softmax(logits, 1)).sum(1).mean()
    assert objectives.smoothed_cross_entropy(logits, LABELS, 0.1) == pytest.approx(expected)


def test_the_rotation_loss():
    terms = []
    for turns in range(4):
        features = Toy()(np.rot90(IMAGES, turns, (1, 2)))
        terms.append(cross_entropy(class_logits(features), LABELS))
        terms.append(cross_entropy(np.asarray(HEADS.angles(features)), [turns] * 6))
    found = nnx.jit(objectives.rotation_loss)(Toy(), HEADS, IMAGES, LABELS)
    assert found == pytest.approx(np.mean(terms), rel=1e-5)


@pytest.mark.parametrize("site", range(3))
def test_mixup_mixes_at_one_site(site):
    partners, x = np.roll(np.arange(6), 1), IMAGES
    for index, group in enumerate(Toy().groups()):
        x = group(0.3 * x + 0.7 * x[partners] if index == site else x)
    own, other = (cross_entropy(class_logits(x), y) for y in (LABELS, LABELS[partners]))
    mix = {"share": 0.3, "partners": partners, "site": site}
    found = mixed_loss(Toy(), HEADS, IMAGES, LABELS, **mix)
    assert found == pytest.approx(0.3 * own + 0.7 * other, rel=1e-5)


def test_the_published_schedules():
    steps = np.array([0, 449, 450, 674, 675])
    np.testing.assert_allclose(Recipe().schedule(10)(steps), [0.1, 0.1, 0.01, 0.01, 0.001], 1e-5)
    np.testing.assert_allclose(Recipe(rate_drops="30,60").schedule(10)(steps[2]), 0.01, 1e-5)
    np.testing.assert_allclose(Recipe(objective="mixup").schedule(10)(steps), 0.001, 1e-5)
