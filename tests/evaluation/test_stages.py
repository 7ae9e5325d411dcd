import jax
import numpy as np
import pytest

from hubjax import Classifier, Embedding
from hubjax.core.context import Task
from hubjax.core.methods import Method
from hubjax.core.pipeline import Episode
from hubjax.evaluation import stages
from hubjax.runtime.devices import Batching
from hubjax.runtime.programs import batched
from tests.helpers import context

METHODS = [
    *(method() for method in Method.registered().values()),
    Embedding.named("nohub_s", solver="lowrank"),
]


def program(method, batch, supports, queries):
    """A method's batched stage, and arguments for it."""
    n = supports + queries
    points, rows = np.zeros((batch, n, 24), np.float32), np.zeros((batch, n), int)
    names = points[:, :5] if getattr(method, "needs_names", False) else None
    episode = Episode(points, rows[:, :supports], None, (rows[:, 0], rows[:, 0]), names)
    shared = (method, context(5, history=True))
    if isinstance(method, Embedding):
        stage, arguments = stages.embed_stage, ((*shared, points[0]), episode._replace(points=rows))
    elif isinstance(method, Classifier):
        stage, arguments = stages.classify_stage, (shared, (episode, rows[:, supports:]))
    else:
        stage, arguments = stages.measure_stage, ((), points)
    return batched(stage, Batching(tuple(jax.devices()[:1]), 1, batch), batch), arguments


@pytest.mark.parametrize("method", [*METHODS, None], ids=lambda m: m.name if m else "hubness")
def test_lowers_for_accelerators_at_full_precision(method):
    function, arguments = program(method, 4, 25, 75)
    for platform in ("cuda", "tpu"):
        text = jax.export.export(function, platforms=[platform])(*arguments).mlir_module()
        products = [line for line in text.splitlines() if "stablehlo.dot_general" in line]
        assert all("HIGHEST" in line for line in products)
        assert "lapack" not in text


@pytest.mark.parametrize(
    "method",
    [m for m in METHODS if m.name in ("nohub_s", "laplacianshot", "rerep")],
    ids=lambda m: m.name,
)
def test_the_memory_estimate_is_a_fair_upper_limit(method):
    function, arguments = program(method, 1, 500, 5500)
    used = function.lower(*arguments).compile().memory_analysis().temp_size_in_bytes
    task = Task(ways=5, supports=500, queries=5500, dimensions=24, base_rows=600)
    assert used <= method.working_bytes(task) <= 4 * used
