"""What every registered method promises."""

import dataclasses
import functools

import jax
import numpy as np
import pytest

from hubjax import Classifier, Embedding, FeatureSet, InputError
from hubjax.core.context import BaseStatistics, Task
from hubjax.core.methods import Method
from hubjax.episodes import Protocol
from hubjax.math.geometry import matmul
from tests.helpers import AS_USERS_COMPILE, blobs, context, episode, unit

pytestmark = pytest.mark.optimised

METHODS = {name: method() for name, method in Method.registered().items()} | {
    "nohub-episode": Embedding.named("nohub", start="episode"),
    "laplacianshot-original": Classifier.named("laplacianshot", variant="original"),
    "nohub_s-lowrank": Embedding.named("nohub_s", solver="lowrank"),
    "oblique-query": Classifier.named("oblique", first_anchor="query"),
    "laplacianshot-psd": Classifier.named("laplacianshot", graph="psd"),
}
SHOTS, QUERIES = [2, 2, 2, 2], [8, 8, 8, 8]
SUPPORTS = sum(SHOTS)


# The scope keeps a method's tests together, so that one worker compiles it for them all.
@pytest.fixture(params=METHODS, scope="module")
def method(request):
    return METHODS[request.param]


def dimensions(method):
    """PADDLE's published penalty suits hundreds of dimensions; in 24 it leaves one class."""
    return 256 if method.name == "paddle" else 24


def observe(method, x, labels, context):
    """What is observable: an embedding's inner products, or a classifier's probabilities."""
    result = method(x, labels, context)
    if isinstance(method, Classifier):
        return result.probabilities
    return matmul(result.points, result.points.T)


compiled = jax.jit(observe, compiler_options=AS_USERS_COMPILE)


def call(*arguments):
    return np.asarray(compiled(*arguments))


def task(method, shots=SHOTS, queries=QUERIES, seed=0):
    x, labels, truth = episode(shots, queries, dimensions(method), seed=seed)
    return unit(x).astype(np.float32), labels, truth


def assert_same(found, expected):
    # Iterative methods amplify rounding, most of all in a few entries.
    error = abs(found - expected)
    assert error.mean() < 1e-3 * abs(expected).max()
    assert error.max() < 2e-2 * abs(expected).max()


def test_batched_equals_looped(method):
    x, labels, _ = map(np.stack, zip(*(task(method, seed=seed) for seed in range(3)), strict=True))
    program = jax.jit(jax.vmap(observe, (None, 0, 0, None)), compiler_options=AS_USERS_COMPILE)
    batched = np.asarray(program(method, x, labels, context(4)))
    for i in range(3):
        assert_same(batched[i], call(method, x[i], labels[i], context(4)))


def test_shuffling_the_queries_permutes_the_output(method):
    x, labels, _ = task(method)
    shuffle = np.random.default_rng(1).permutation(sum(QUERIES))
    order = np.r_[:SUPPORTS, SUPPORTS + shuffle]
    plain = call(method, x, labels, context(4))
    expected = plain[shuffle] if isinstance(method, Classifier) else plain[np.ix_(order, order)]
    assert_same(call(method, x[order], labels, context(4)), expected)


def test_renaming_the_classes_changes_nothing(method):
    x, labels, _ = task(method)
    names = np.array([2, 0, 3, 1])
    renamed = call(method, x, names[labels], context(4))
    renamed = renamed[:, names] if isinstance(method, Classifier) else renamed
    assert_same(renamed, call(method, x, labels, context(4)))


def assert_sound(method, output):
    assert np.isfinite(output).all()
    if isinstance(method, Classifier):
        assert output.min() >= 0
        np.testing.assert_allclose(output.sum(1), 1, atol=1e-4)


@pytest.mark.parametrize(
    "spoil",
    [
        pytest.param(lambda x: x * (np.arange(len(x)) % 7 > 0)[:, None], id="zero vectors"),
        pytest.param(lambda x: x[np.arange(len(x)) // 3], id="duplicate rows"),
        pytest.param(np.zeros_like, id="all zero"),
        pytest.param(np.ones_like, id="all equal"),
        pytest.param(lambda x: x * 1e13, id="large"),
        pytest.param(lambda x: x * 1e-6, id="small"),
    ],
)
def test_degenerate_features_give_finite_output(method, spoil):
    x, labels, _ = task(method)
    assert_sound(method, call(method, spoil(x), labels, context(4)))


@pytest.mark.parametrize("name", [n for n, m in METHODS.items() if m.base_statistics()])
def test_without_base_features_a_method_runs_or_says_why_not(name):
    method = METHODS[name]
    x, labels, _ = task(method)
    bare = context(4, base=BaseStatistics())
    if method.why_unsupported(Task(ways=4, supports=8, queries=32, dimensions=24, base_rows=0)):
        with pytest.raises(InputError, match="needs base features"):
            call(method, x, labels, bare)
    else:
        assert_sound(method, call(method, x, labels, bare))


@pytest.mark.parametrize(
    ("shots", "queries"),
    [
        pytest.param([1, 1], [5, 5], id="2 ways"),
        pytest.param([1] * 20, [3] * 20, id="20 ways"),
        pytest.param([1, 4, 2, 1], [8, 8, 8, 8], id="uneven supports"),
        pytest.param(SHOTS, [18, 9, 5, 0], id="a class with no query"),
    ],
)
def test_unusual_tasks_give_sound_output_above_chance(method, shots, queries):
    x, labels, truth = task(method, shots, queries)
    output = call(method, x, labels, context(len(shots)))
    assert_sound(method, output)
    if isinstance(method, Classifier):
        assert np.mean(output.argmax(1) == truth) > 0.55


def test_every_protocol_gives_sound_output_above_chance(method):
    width = dimensions(method)
    small, large = (FeatureSet(*blobs([size] * 4, width, noise=0.3)) for size in (10, 40))
    sizes = {"data": large, "ways": 4, "shots": 2}
    for protocol in (
        Protocol.named("balanced", queries=8, **sizes),
        Protocol.named("dirichlet", queries=8, **sizes),
        Protocol.named("effective", effective_ways=2, queries=16, **sizes),
        Protocol.named("whole", data=small),
    ):
        (rows,), (labels,), (truth,), *_ = protocol.batch(range(1))
        output = call(method, np.float32(unit(protocol.data.features[rows])), labels, context(4))
        assert_sound(method, output)
        if isinstance(method, Classifier):
            assert np.mean(output.argmax(1) == truth) > 0.4


def test_a_float_sweep_traces_once(method):
    traces = []

    @jax.jit
    def traced(method, x, labels, context):
        traces.append(None)
        return observe(method, x, labels, context)

    x, labels, _ = task(method)
    floats = {name: v for name, v in method.settings().items() if isinstance(v, float)}
    for factor in (1, 0.9, np.float32(0.8)):
        swept = dataclasses.replace(method, **{name: v * factor for name, v in floats.items()})
        traced.trace(swept, x, labels, context(4))
    assert len(traces) == 1


def test_with_64_bit_types_enabled_the_answer_stays(method):
    x, labels, _ = task(method)
    expected, given = call(method, x, labels, context(4)), context(4)
    with jax.enable_x64():
        program = jax.jit(observe).lower(method, x, labels, given)
        quick = program.compile({"xla_backend_optimization_level": 0})  # Only the types matter.
        assert_same(np.asarray(quick(method, x, labels, given)), expected)


def test_large_features_are_still_classified(method):
    x, labels, truth = task(method)
    output = call(method, x * 1e9, labels, context(4))
    if isinstance(method, Classifier):
        assert np.mean(output.argmax(1) == truth) > 0.7
    else:
        assert np.ptp(output) > 0.1 * abs(output).max()


@functools.cache
def single_query_accuracy(method):
    right = []
    for seed in range(60):
        x, labels, (truth,) = task(method, [1] * 4, np.eye(4, dtype=int)[seed % 4], seed)
        output = call(method, x, labels, context(4))
        assert_sound(method, output)
        # From inner products, the nearest support.
        scores = (
            output[0]
            if isinstance(method, Classifier)
            else 2 * output[4, :4] - output.diagonal()[:4]
        )
        right.append(scores.argmax() == truth)
    return np.mean(right)


def test_a_single_query_is_classified_about_as_well_as_by_simpleshot(method):
    assert single_query_accuracy(method) >= single_query_accuracy(METHODS["simpleshot"]) - 0.1 > 0.7
