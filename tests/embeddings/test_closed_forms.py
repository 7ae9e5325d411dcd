import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.special import softmax
from scipy.stats import zscore
from sklearn.decomposition import PCA

from hubjax import Classifier, Embedding
from hubjax.core.base import BaseSet
from hubjax.core.context import BaseStatistics
from hubjax.core.method_pair import MethodPair
from tests.helpers import apply, base_features, context, episode, unit

X, LABELS, _ = episode([2, 2], [6, 6])


def embed(name, **settings):
    return apply(Embedding.named(name, **settings), X, LABELS, context(2)).points


@pytest.mark.parametrize("centre", ["base", "episode", "vector"])
def test_cl2(centre):
    means = {"base": base_features().mean(0), "episode": X.mean(0), "vector": X.mean(1)[:, None]}
    np.testing.assert_allclose(embed("cl2", centre=centre), unit(X - means[centre]), atol=1e-5)


def test_none_and_l2():
    np.testing.assert_array_equal(embed("none"), X)
    np.testing.assert_allclose(embed("l2"), unit(X), atol=1e-6)


def test_zn():
    np.testing.assert_allclose(embed("zn"), zscore(X, axis=1, ddof=1), atol=1e-5)


def test_pca():
    expected = X @ PCA(3).fit(base_features()).components_.T
    np.testing.assert_allclose(abs(embed("pca", dimensions=3)), abs(expected), atol=1e-3)
    own = embed("pca", dimensions=3, basis="episode")
    np.testing.assert_allclose(abs(own), abs(PCA(3).fit_transform(X)), atol=1e-3)


def test_after_pca_the_base_statistics_are_those_of_the_projected_features():
    class Reader(Classifier):
        __call__ = None

        def base_statistics(self):
            return ("components", "directions", "nuisance")

    pca, base = Embedding.named("pca", dimensions=3), BaseSet(base_features())
    found = MethodPair(pca, Reader()).bind(base, 2).classifier_context.base
    unasked = MethodPair(pca, Classifier.named("simpleshot")).bind(base, 2).classifier_context.base
    np.testing.assert_array_equal(unasked.mean, found.mean)
    projected = base_features() @ np.asarray(context(2).base.components)[:, :3]
    expected = BaseSet(projected).statistics(("components", "directions"))
    np.testing.assert_allclose(found.mean, expected.mean, atol=1e-5)
    np.testing.assert_allclose(found.components, np.abs(expected.components), atol=1e-4)
    np.testing.assert_allclose(found.directions, expected.directions, atol=1e-5)
    assert found.nuisance is None


def test_after_pca_on_the_episodes_basis_there_are_no_base_statistics():
    only_mean = context(2, base=BaseStatistics(mean=X[0]))
    for basis, given in (("episode", context(2)), ("base", only_mean)):
        assert Embedding.named("pca", basis=basis).context_after(given).base == BaseStatistics()


def test_rerep_moves_the_queries_and_then_the_supports():
    support, query = X[:4], X[4:]
    distances = cdist(query, query, "sqeuclidean") + np.diag(np.full(12, np.inf))
    query = 0.5 * query + 0.5 * softmax(-0.1 * distances, axis=1) @ query
    attention = softmax(-0.1 * cdist(support, query, "sqeuclidean"), axis=1)
    expected = np.vstack([0.1 * support + 0.9 * attention @ query, query])
    np.testing.assert_allclose(embed("rerep"), expected, atol=1e-4)


def test_rerep_does_not_pull_all_supports_onto_a_few_queries():
    found = apply(Embedding.named("rerep"), X[:7], LABELS, context(2)).points
    np.testing.assert_array_equal(found, X[:7])


@pytest.mark.parametrize(("neighbours", "used"), [(15_000, 60), (25, 25), (600, 600)])
def test_tcpr(neighbours, used):
    base = unit(base_features())
    similarity = base @ unit(unit(X[:4]).mean(0))
    nearest = np.argsort(-similarity)[:used]
    centroid = unit(np.sqrt(similarity[nearest].clip(0)) @ base[nearest])
    expected = unit(unit(X) - np.outer(unit(X) @ centroid, centroid))
    np.testing.assert_allclose(embed("tcpr", neighbours=neighbours), expected, atol=1e-5)
