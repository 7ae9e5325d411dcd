"""Episodes and pipelines that the user batches, against what `evaluate` gives."""

import tracemalloc

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import hubjax
from hubjax import InputError, laplacian
from hubjax.episodes import Protocol
from hubjax.episodes.balanced import Balanced
from tests.helpers import blobs, episode, unit

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
X, LABELS, _ = episode([2] * 4, [8] * 4)


def accuracies(found, episodes):
    asked = episodes.query_labels >= 0
    return 100 * np.sum(found.labels == episodes.query_labels, axis=1) / asked.sum(1)


@pytest.mark.parametrize("protocol", Protocol.registered())
def test_every_protocol_gives_the_episodes_and_figures_of_evaluate(feature_dir, tmp_path, protocol):
    settings = {"protocol": protocol, "shots": 2, "episodes": 6, "seed": 3}
    settings |= {"ways": 4, "outlier_ways": 2} if protocol == "open" else {}
    methods = {"embeddings": "cl2", "classifiers": "simpleshot"}
    results = hubjax.evaluate(feature_dir, output_dir=tmp_path, **methods, **settings)
    episodes = hubjax.draw_episodes(feature_dir, **settings)
    saved = np.load(tmp_path / "episodes.npz")
    support, query = np.split(episodes.rows, [episodes.support_labels.shape[1]], axis=1)
    np.testing.assert_array_equal(support, saved["support"])
    np.testing.assert_array_equal(np.sort(query), np.sort(saved["query"]))
    labels = hubjax.load_features(feature_dir).labels
    own = np.take_along_axis(episodes.classes, episodes.support_labels, 1)
    np.testing.assert_array_equal(own, labels[support])

    pipeline = hubjax.pipeline("cl2", "simpleshot", ways=episodes.ways, base_features=feature_dir)
    found = jax.jit(jax.vmap(pipeline))(episodes.points, episodes.support_labels)
    expected = results.per_episode["cl2/simpleshot/accuracy"]
    np.testing.assert_allclose(accuracies(found, episodes), expected)


def test_method_objects_priors_and_random_starts_are_those_of_evaluate(feature_dir):
    embedding = hubjax.NoHubS(start="random", steps=5)
    prior = {10 * label + 7: 1 + label for label in range(8)}
    settings = {"episodes": 4, "seed": 5, "class_prior": prior}
    results = hubjax.evaluate(feature_dir, embeddings=embedding, classifiers="ptmap", **settings)
    episodes = hubjax.draw_episodes(feature_dir, **settings)
    found = jax.jit(jax.vmap(hubjax.pipeline(embedding, "ptmap", ways=5)))(
        episodes.points, episodes.support_labels, prior=episodes.priors, seed=episodes.seeds
    )
    right = np.take_along_axis(found.probabilities, episodes.query_labels[..., None], 2)
    expected = results.per_episode["nohub_s/ptmap/true_probability"]
    np.testing.assert_allclose(100 * right.mean((1, 2)), expected, atol=0.01)


def test_a_million_episodes_take_little_memory_and_slice_like_an_array(feature_dir):
    data = hubjax.load_features(feature_dir)
    tracemalloc.start()
    episodes = hubjax.draw_episodes(data, episodes=10**6)
    points = episodes[-3:].points
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (len(episodes), points.shape) == (10**6, (3, 80, 24))
    assert peak < 2**24
    few = hubjax.draw_episodes(data, episodes=10).rows
    for index in (3, slice(2, 9, 3), [7, 1, 2], slice(0)):
        np.testing.assert_array_equal(episodes[:10][index].rows, few[index])


def test_the_pipeline_is_a_pytree_that_can_be_trained(feature_dir):
    episodes = hubjax.draw_episodes(feature_dir, episodes=3)
    pipeline = hubjax.pipeline("cl2", "laplacianshot", ways=5, base_features=feature_dir)

    @jax.jit
    def error(pipeline):
        found = jax.vmap(pipeline)(episodes.points, episodes.support_labels).probabilities
        return -jnp.take_along_axis(found, episodes.query_labels[..., None], 2).mean()

    slopes = jax.grad(error)(pipeline)
    stepped = jax.tree.map(lambda value, slope: value - 0.05 * slope, pipeline, slopes)
    assert stepped.classifier.lam != pipeline.classifier.lam
    assert error(stepped) < error(pipeline)


def test_the_bound_updates_have_the_same_gradient_in_both_orders():
    def first_class(z):
        unary = jnp.sum((z[:, None] - z[:3]) ** 2, axis=2)
        graph = laplacian.neighbour_graph(z, neighbours=2)
        return laplacian.solve(unary, graph, 0.7).probabilities[:, 0].sum()

    batch = np.float32([unit(blobs([6] * 3, seed=seed)[0]) for seed in range(3)])
    looped = [jax.jit(jax.grad(first_class))(z) for z in batch]
    assert np.abs(looped).max() > 0.1
    for slopes in (
        jax.grad(lambda z: jax.vmap(first_class)(z).sum()),
        jax.vmap(jax.grad(first_class)),
    ):
        np.testing.assert_allclose(jax.jit(slopes)(batch), looped, atol=1e-4)


def test_base_statistics_make_a_context(feature_dir):
    train = hubjax.load_features(feature_dir, "train").features
    context = hubjax.Context(ways=4, base=hubjax.base_statistics(feature_dir, "cl2"))
    found = hubjax.Embedding.named("cl2")(X, LABELS, context).points
    np.testing.assert_allclose(found, unit(X - train.mean(0)), atol=1e-6)
    assert context.base.components is None
    assert hubjax.base_statistics(train).components.shape == (24, 24)


def test_padding_is_heeded_or_refused():
    padded, present = np.vstack([X, np.full((9, 24), 7, "f4")]), np.arange(49) < 40
    masked = hubjax.Context(ways=4, present=present)
    able = hubjax.pipeline("auto", "anchored", ways=4)
    run = jax.jit(lambda x, present: able(x, LABELS, present=present, seed=3).probabilities)
    np.testing.assert_allclose(run(padded, 1 * present)[:32], run(X, None), atol=1e-3)
    with pytest.raises(InputError, match="laplacianshot cannot take a mask"):
        hubjax.Classifier.named("laplacianshot")(padded, LABELS, masked)
    with pytest.raises(InputError, match="nohub cannot take a mask"):
        hubjax.pipeline("nohub", "anchored", ways=4)(padded, LABELS, present=present)


@pytest.mark.parametrize(
    ("points", "labels", "ways", "message"),
    [
        (X[None], LABELS[None], 4, "jax.vmap"),
        (X, LABELS + 1, 4, "from 0 to 3"),
        (X, LABELS, 5, "from 0 to 4"),
        (X, LABELS / 1, 4, "whole numbers"),
        (X[:, :5], LABELS, 4, "same backbone"),
    ],
)
def test_an_episode_that_does_not_fit_is_named(points, labels, ways, message):
    with pytest.raises(InputError, match=message):
        hubjax.pipeline("cl2", "simpleshot", ways=ways, base_features=X)(points, labels)


def test_labels_that_do_not_fit_give_nan_in_a_batch():
    pipeline = jax.jit(jax.vmap(hubjax.pipeline("l2", "simpleshot", ways=4)))
    found = pipeline(np.stack([X, X]), np.stack([LABELS, LABELS + 1])).probabilities
    assert np.isnan(found).any((1, 2)).tolist() == [False, True]


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("leak", "Episode 150 of the protocol faulty has row .* both its supports and its queries"),
        ("stranger", "Episode 150 .* which has no support"),
        ("outside", "query from the protocol faulty has rows from -1"),
    ],
)
def test_every_episode_of_a_users_protocol_is_checked(feature_dir, own_registry, fault, message):
    class Faulty(Balanced, name="faulty"):
        def draw(self, episodes):
            support, query = super().draw(episodes)
            if 150 in episodes:
                line, classes = episodes.index(150), self.data.class_index
                stranger = np.flatnonzero(~np.isin(classes, classes[support[line]]))[0]
                query[line, 0] = {"leak": support[line, 0], "stranger": stranger}.get(fault, -1)
            return support, query

    with pytest.raises(InputError, match=message):
        hubjax.evaluate(
            feature_dir, protocol="faulty", embeddings="l2", classifiers="simpleshot", episodes=200
        )
    with pytest.raises(InputError, match=message):
        _ = hubjax.draw_episodes(feature_dir, protocol=Faulty, episodes=200).points
