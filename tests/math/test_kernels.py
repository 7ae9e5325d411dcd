"""What differs by platform. The plain forms run here too, and the GPU's programs are read."""

import functools
import re

import jax
import numpy as np
import pytest

from hubjax import Classifier, Embedding, hubness, laplacian
from hubjax.math.geometry import subtract_max
from hubjax.runtime.kernels.products import first_row, gram, symmetric_matmul
from hubjax.runtime.kernels.selection import among_largest, smallest_positions
from tests.helpers import context, episode, run_python

X, LABELS, _ = episode([2] * 4, [8] * 4, 128)


@pytest.fixture(params=["cpu", "default"])
def compiled(request, monkeypatch):
    """Compiles a function afresh, in the CPU's form or in every other platform's."""
    if request.param == "default":
        monkeypatch.setattr(jax.lax, "platform_dependent", lambda *a, default, cpu: default(*a))
    return lambda function: jax.jit(lambda *arguments: function(*arguments))


def lowered(function, platform, *arguments):
    return jax.jit(function).trace(*arguments).lower(lowering_platforms=(platform,)).as_text()


@pytest.mark.parametrize("k", [1, 5, 9])
def test_selection_counts_all_ties_or_takes_the_first(compiled, k):
    values = np.random.default_rng(0).integers(0, 12, (2, 30, 20)).astype(np.float32)
    select = compiled(jax.vmap(lambda v: (among_largest(v, k), smallest_positions(v, k))))
    largest, positions = select(values)
    np.testing.assert_array_equal(largest, values >= np.sort(values)[..., [-k]])
    np.testing.assert_array_equal(positions, np.argsort(values, stable=True)[..., :k])


def test_products_and_their_gradients_in_a_batch(compiled):
    def products(x):
        value, gradient = jax.value_and_grad(lambda x: (gram(x) ** 2).sum() / 4)(x)
        return gram(x), first_row(x), symmetric_matmul(gram(x), x), gradient, value

    x = np.float64(X) / 16
    expected = x @ x.T, x[0], x @ x.T @ x, x @ x.T @ x, np.sum((x @ x.T) ** 2) / 4
    for found, exact in zip(compiled(jax.vmap(products))(x[None]), expected, strict=True):
        np.testing.assert_allclose(found, [exact], rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize(
    ("function", "operation", "on_cpu", "elsewhere"),
    [
        (gram, "dot_general", 2, 1),
        (first_row, "dot_general", 1, 0),
        (lambda x: symmetric_matmul(x[:, :40], x), "stablehlo.transpose", 1, 0),
        (lambda x: among_largest(x, 3), "chlo.top_k", 0, 1),
        (lambda x: smallest_positions(x, 3), "chlo.top_k", 0, 1),
    ],
)
def test_accelerators_get_the_plain_form(function, operation, on_cpu, elsewhere):
    counts = [lowered(function, name, X).count(operation) for name in ("cpu", "cuda", "tpu")]
    assert counts == [on_cpu, elsewhere, elsewhere]


@pytest.mark.parametrize("platform", ["cpu", "cuda"])
@pytest.mark.parametrize(
    "function",
    [subtract_max]
    + [functools.partial(f, k=k) for f in (among_largest, smallest_positions) for k in (1, 9)],
)
def test_compared_values_are_read_only_through_a_barrier(function, platform):
    main = lowered(function, platform, X).split("func.func")[1].splitlines()[1:]
    (reader,) = [line for line in main if re.search(r"%arg0\b", line)]
    assert "optimization_barrier" in reader


@pytest.mark.parametrize(
    "function",
    [
        pytest.param(lambda x: hubness.k_occurrence(x, k=1), id="k_occurrence"),
        pytest.param(laplacian.neighbour_graph, id="neighbour_graph"),
        pytest.param(lambda x: Classifier.named("ilpc")(x, LABELS, context(4)), id="ilpc"),
        pytest.param(lambda x: Embedding.named("tcpr")(x, LABELS, context(4)), id="tcpr"),
    ],
)
def test_neighbours_are_chosen_behind_a_barrier_on_a_gpu(function):
    context(4)  # Its cached statistics must not be made while tracing.
    program = lowered(function, "cuda", X[:, :24])
    assert program.index("optimization_barrier") < program.index("chlo.top_k")


def test_the_other_kernels_do_not_import_flax():
    result = run_python("-c", "import sys, hubjax; assert 'flax' not in sys.modules")
    assert result.returncode == 0, result.stderr
