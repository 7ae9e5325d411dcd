"""Fits the constants of `anchored` by gradient descent, on the val splits alone."""

import functools
import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from benchmarks.measures import SETS
from hubjax import InputError, anchoring
from hubjax.anchoring import Weights
from hubjax.episodes import prepare_trials
from hubjax.evaluation import Settings, make_study
from hubjax.geometry import normalize
from hubjax.machine import usable_cores
from hubjax.threads import map_ahead

# Ways, shots, queries, episodes of each kind, and episodes in a step.
_SHAPES = (
    (5, 1, 15, 200, 24),
    (5, 5, 15, 200, 24),
    (5, 15, 8, 40, 4),
    (2, 1, 15, 60, 6),
    (5, 2, 3, 60, 6),
    (5, 2, 60, 30, 2),
    (16, 1, 10, 12, 2),
    (16, 5, 10, 12, 2),
)
# Even and uneven queries, and a fifth as many episodes in which some classes have none.
_KINDS: tuple[dict[str, Any], ...] = (
    {"protocol": "balanced"},
    {"protocol": "dirichlet"},
    {"protocol": "dirichlet", "concentration": 0.3},
)
_STEPS, _RATE = 700, 0.04
_POSITIVE = ("hubless", "whitened", "graph", "anchor", "support", "rate", "first_sharpness")
_gather = jax.jit(anchoring.gather_evidence, static_argnums=2)


def _episodes(features: Path, **protocol: Any) -> Iterator[tuple[Any, ...]]:
    extreme = "concentration" in protocol
    settings = Settings(features=features, split="val", embeddings="cl2", seed=1, **protocol)
    try:
        plan = make_study(settings).plans[0]
    except InputError:  # Its classes are too small for this shape.
        return
    data, mean = plan.inputs.data, plan.inputs.base.statistics(()).mean
    trials = prepare_trials(plan.sampler.draw(range(plan.sampler.count // (1 + 4 * extreme))), data)
    for number, (rows, labels, truth) in enumerate(zip(*trials[:3], strict=True)):
        x = data.features[rows]  # Every fourth episode does without base features.
        z = normalize(x - (np.asarray(mean) if number % 4 else x.mean(0)))
        yield jax.device_get((_gather(z, labels, plan.task.ways), labels, truth))


def _pool(shared: Path, shape: tuple[int, ...]) -> Any:
    sizes = dict(zip(("ways", "shots", "queries", "episodes"), shape, strict=False))
    kinds = itertools.product(SETS, _KINDS)
    found = [
        e for data, kind in kinds for e in _episodes(shared / "features" / data, **sizes, **kind)
    ]
    return jax.tree.map(lambda *leaves: np.stack(leaves), *found)


def _weights(free: dict[str, Any]) -> Weights:
    values: Any = {k: jnp.exp(v) if k in _POSITIVE else v for k, v in free.items()}
    return Weights(**values)


def _loss(free: dict[str, Any], evidence: Any, labels: jax.Array, truth: jax.Array) -> jax.Array:
    """A bounded log loss, which tracks accuracy, and the plain one for the calibration alone."""
    assignment = anchoring.infer(evidence, labels, _weights(free))
    calibrated = anchoring.calibrate(jax.lax.stop_gradient(assignment), _weights(free))
    right, told = (jnp.take_along_axis(a, truth[None], 0) for a in (assignment, calibrated))
    return -jnp.mean(jnp.log(right + 0.1) + jnp.log(told))


@jax.jit
@jax.grad
def _gradient(free: dict[str, Any], batch: Any) -> jax.Array:
    return jax.vmap(functools.partial(_loss, free))(*batch).sum()


def report(shared: Path) -> None:
    """Prints the weights that descent reaches from the present ones."""
    pools = list(map_ahead(functools.partial(_pool, shared), _SHAPES, usable_cores()))
    free = {
        k: np.float32(np.log(v) if k in _POSITIVE else v) for k, v in Weights()._asdict().items()
    }
    adam, rng = (
        optax.adam(optax.cosine_decay_schedule(_RATE, _STEPS), b2=0.95),
        np.random.default_rng(0),
    )
    moments = adam.init(free)

    @jax.jit
    def update(free: Any, moments: Any, gradients: list[Any]) -> tuple[Any, Any]:
        change, moments = adam.update(jax.tree.map(lambda *parts: sum(parts), *gradients), moments)
        return optax.apply_updates(free, change), moments

    def batch(pool: Any, size: int) -> Any:
        rows = rng.integers(len(pool[1]), size=size)
        return jax.tree.map(lambda leaf: leaf[rows], pool)

    for _ in range(_STEPS):
        gradients = [_gradient(free, batch(p, s[-1])) for p, s in zip(pools, _SHAPES, strict=True)]
        free, moments = update(free, moments, gradients)
    for name, value in _weights(free)._asdict().items():
        print(f"{name}: float = {float(value):.3g}")
