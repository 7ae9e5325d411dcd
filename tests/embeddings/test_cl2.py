import numpy as np
import pytest

from hubjax import Embedding
from tests.helpers import base_features, context, episode, unit


@pytest.mark.parametrize("centre", ["base", "episode", "vector"])
def test_subtracts_the_chosen_mean(centre):
    x, labels, _ = episode([1, 1], [3, 3])
    means = {"base": base_features().mean(0), "episode": x.mean(0), "vector": x.mean(1)[:, None]}
    found = Embedding.named("cl2", centre=centre)(x, labels, context(2)).points
    np.testing.assert_allclose(found, unit(x - means[centre]), atol=1e-5)
