import json
import re
import time
import tracemalloc

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.spatial.distance import cdist

import hubjax
from hubjax import Classified, Classifier, Embedded, Embedding, InputError
from hubjax.evaluation.engine import Engine
from hubjax.hubness import measure_hubness
from hubjax.runtime.devices import Batching
from hubjax.runtime.programs import Program
from tests.helpers import half_interval, run_python

CHEAP = {"embeddings": "cl2", "classifiers": "simpleshot", "save_predictions": True}


def test_every_figure_follows_from_the_saved_episodes(feature_dir, tmp_path):
    results = hubjax.evaluate(feature_dir, episodes=37, output_dir=tmp_path, **CHEAP)
    data, episodes = hubjax.load_features(feature_dir), np.load(tmp_path / "episodes.npz")
    z = data.features - hubjax.load_features(feature_dir, "train").features.mean(0)
    z /= np.linalg.norm(z, axis=1, keepdims=True)
    rows = np.hstack([episodes["support"], episodes["query"]])
    expected = np.array([data.labels[r[cdist(z[r[5:]], z[r[:5]]).argmin(1)]] for r in rows])
    np.testing.assert_array_equal(results.predictions["cl2/simpleshot"], expected)
    accuracy = 100 * (expected == data.labels[episodes["query"]]).mean(1)
    row = results["cl2/simpleshot"]
    assert (row.accuracy, row.ci95) == pytest.approx((accuracy.mean(), half_interval(accuracy)))
    assert row.skewness == pytest.approx(
        np.mean([measure_hubness(z[r])[0] for r in rows]), abs=1e-3
    )
    np.testing.assert_allclose(
        results.diagnostics["cl2/gram"], z[rows[0]] @ z[rows[0]].T, atol=1e-5
    )

    replayed = hubjax.evaluate(feature_dir, episode_file=tmp_path / "episodes.npz", **CHEAP)
    np.testing.assert_array_equal(replayed.predictions["cl2/simpleshot"], expected)


RANDOM_START = {
    "embeddings": "nohub",
    "classifiers": "laplacianshot",
    "parameters": {"nohub.start": "random", "nohub.steps": 10},
    "save_predictions": True,
}


def test_results_do_not_depend_on_batches_or_the_episode_count(feature_dir):
    expected = hubjax.evaluate(feature_dir, episodes=23, **RANDOM_START).predictions
    shorter = hubjax.evaluate(feature_dir, episodes=7, batch_size=3, **RANDOM_START).predictions
    assert np.mean(shorter["nohub/laplacianshot"] == expected["nohub/laplacianshot"][:7]) > 0.995


@pytest.mark.slow
def test_results_do_not_depend_on_the_number_of_devices(feature_dir):
    expected = hubjax.evaluate(feature_dir, episodes=23, **RANDOM_START).predictions
    script = (
        f"import hubjax, json; r = hubjax.evaluate({str(feature_dir)!r}, episodes=23, batch_size=2,"
        f" **{RANDOM_START}); print(json.dumps([r.device, r.predictions.popitem()[1].tolist()]))"
    )
    done = run_python("-c", script, JAX_NUM_CPU_DEVICES="3", JAX_PLATFORMS="cpu")
    device, sharded = json.loads(done.stdout)
    assert device["count"] == 3
    assert np.mean(sharded == expected["nohub/laplacianshot"]) > 0.995


def test_own_methods_compile_once_a_run_over_batches_and_floats(feature_dir):
    traces = []

    class Scaled(Embedding):
        factor: float = 1.0

        def __call__(self, x, support_labels, context):
            traces.append(None)
            return Embedded(x * self.factor)

    settings = {"classifiers": "simpleshot", "batch_size": 4}
    sweep = [Scaled(factor=1), Scaled(factor=0.0)]
    results = hubjax.evaluate(feature_dir, embeddings=sweep, episodes=1030, **settings)
    assert len(traces) == 1
    assert results["Scaled/simpleshot Scaled.factor=1.0"].accuracy > 40
    erased = results["Scaled/simpleshot Scaled.factor=0.0"]
    assert erased.accuracy == pytest.approx(20)
    assert (erased.skewness, erased.undefined) == (None, {"skewness": 1030})


class Shifted(Classifier):
    def __call__(self, z, support_labels, context):
        right = Classifier.named("simpleshot")(z, support_labels, context).labels
        return Classified(jax.nn.one_hot((right + 1) % context.ways, context.ways))


class ByPosition(Classifier):
    def __call__(self, z, support_labels, context):
        return Classified(jax.nn.one_hot(jnp.arange(20) // 4, 5))


def test_neither_matching_nor_query_order_earns_accuracy(tmp_path):
    data = hubjax.FeatureSet(np.repeat(np.eye(5), 50, 0), np.arange(250) // 50)
    rng = np.random.default_rng(0)
    rows = np.array([[50 * k + rng.permutation(50)[:5] for k in range(5)] for _ in range(200)])
    np.savez(tmp_path / "grouped.npz", support=rows[..., 0], query=rows[..., 1:].reshape(200, 20))
    results = hubjax.evaluate(
        data,
        embeddings="none",
        classifiers=["simpleshot", Shifted(), ByPosition()],
        episode_file=tmp_path / "grouped.npz",
    )
    assert [row.accuracy for row in results.rows] == [100, 0, pytest.approx(20, abs=2.5)]


class NotANumber(Embedding):
    def __call__(self, x, support_labels, context):
        return Embedded(x / 0)


class BareArray(Classifier):
    def __call__(self, z, support_labels, context):
        return z


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"embeddings": NotANumber()}, "NotANumber gave NaN or infinite values in episode 0"),
        ({"classifiers": BareArray()}, r"must return hubjax.Classified .* \(75, 5\)"),
        ({"embeddings": NotANumber}, "nor an instance"),
        ({"embeddings": []}, "No embedding is listed"),
        ({"parameters": "nohub.alpha=1"}, "must be a dictionary"),
        ({"shot": 5}, "Did you mean shots"),
        ({"parameters": {"nohub.alpha": 2}}, "at most 1"),
        ({"base_features": "digits"}, "64 dimensions, but those from .* have 24"),
    ],
)
def test_bad_settings(feature_dir, settings, message):
    with pytest.raises(InputError, match=message):
        hubjax.evaluate(feature_dir, **{"episodes": 2, **CHEAP, **settings})


def test_departures_are_announced_and_recorded():
    with pytest.warns(UserWarning, match="nohub") as caught:
        results = hubjax.evaluate(
            embeddings="nohub", classifiers="simpleshot", queries=3, episodes=2
        )
    assert [str(warning.message) for warning in caught] == results.notes
    assert "no base features" in results.notes[0]
    assert "perplexity 45 is too high for 20 points, so it uses 12" in results.notes[1]


@pytest.mark.slow
def test_batched_factorisations_do_not_deadlock():
    script = """
import jax.numpy as jnp, hubjax
class Twice(hubjax.Embedding):
    def __call__(self, x, support_labels, context):
        pair = jnp.stack([x @ x.T, x @ x.T + 1, x @ x.T + 2, x @ x.T + 3])
        return hubjax.Embedded(jnp.linalg.eigh(pair)[1].sum(0))
episode_pca = hubjax.Embedding.named("nohub", start="episode", steps=1)
print(len(hubjax.evaluate(embeddings=[episode_pca, Twice()], classifiers="simpleshot",
                          episodes=200).rows))
"""
    assert run_python("-c", script).stdout == "2\n"


@pytest.mark.slow
def test_host_memory_grows_only_by_the_per_episode_figures(feature_dir):
    unsaved = {"save_predictions": False}

    def peak(episodes):
        tracemalloc.start()
        # A fixed batch, since what is in flight grows with it.
        hubjax.evaluate(feature_dir, episodes=episodes, batch_size=32, **CHEAP | unsaved)
        used = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return used

    peak(2000)  # Compiles.
    assert (peak(7000) - peak(2000)) / 5000 < 100


@pytest.mark.parametrize("fitting", [2, 0])
def test_running_out_of_memory_halves_the_batch(feature_dir, tmp_path, monkeypatch, fitting):
    settings = {"episodes": 16, "batch_size": 4, **CHEAP}
    expected, compute = hubjax.evaluate(feature_dir, **settings), Engine.compute

    def cramped(engine, episodes):
        if episodes.start > 0 and len(episodes) > fitting:
            raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: while trying to allocate")
        return compute(engine, episodes)

    monkeypatch.setattr(Engine, "compute", cramped)
    if not fitting:
        with pytest.raises(InputError, match="out of memory on a single episode"):
            hubjax.evaluate(feature_dir, output_dir=tmp_path, **settings)
        assert [np.load(path)["done"] for path in tmp_path.glob(".unfinished-*/*.npz")] == [4]
    else:
        found = hubjax.evaluate(feature_dir, **settings)
        np.testing.assert_equal(found.predictions, expected.predictions)


def test_the_precision_reaches_every_product_and_is_saved(feature_dir, tmp_path):
    seen = []

    class Spy(Embedding):
        def __call__(self, x, support_labels, context):
            for product in (lambda x: x @ x.T, hubjax.math.geometry.gram):
                seen.extend(re.findall(r"Precision\.(\w+),", str(jax.make_jaxpr(product)(x))))
            return Embedded(x)

    settings = {"embeddings": Spy(), "classifiers": "simpleshot", "episodes": 2}
    hubjax.evaluate(feature_dir, output_dir=tmp_path, precision="fast", **settings)
    assert json.loads((tmp_path / "results.json").read_text())["settings"]["precision"] == "fast"
    with pytest.raises(InputError, match="precision=fast, and this run has exact"):
        hubjax.evaluate(feature_dir, output_dir=tmp_path, **settings)
    for precision in ("exact", "fast"):
        hubjax.embed([[1.0]], [0], [[2.0]], embedding=Spy(), precision=precision)
    assert seen == ["HIGH"] * 2 + ["HIGHEST"] * 2 + ["HIGH"] * 2


def test_on_an_accelerator_a_stage_is_charged_only_its_own_time(feature_dir, monkeypatch):
    busy, overlaps, call = [], [], Program.__call__

    def watched(program, *arguments):
        busy.append(None)
        time.sleep(0.005)
        overlaps.append(len(busy))
        return call(program, *arguments), busy.pop()

    monkeypatch.setattr(Batching, "at_once", 1)
    monkeypatch.setattr(Program, "__call__", lambda *arguments: watched(*arguments)[0])
    hubjax.evaluate(feature_dir, episodes=16, batch_size=4, **CHEAP)
    assert overlaps == [1] * 12
