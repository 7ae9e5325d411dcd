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
from hubjax import InputError, load_features
from hubjax.classifiers import anchored
from hubjax.classifiers.anchored.weights import Scale, Weights
from hubjax.core.context import BaseStatistics
from hubjax.evaluation import make_study
from hubjax.features import load_base
from hubjax.runtime.machine import usable_cores
from hubjax.runtime.threads import map_ahead

# Ways, shots, queries a class, episodes of each set and kind, and episodes in a step.
_SHAPES = (
    (5, 1, 15, 200, 24),
    (5, 5, 15, 200, 24),
    (5, 15, 8, 40, 4),
    (2, 1, 15, 60, 6),
    (5, 1, 3, 80, 8),
    (5, 3, 5, 60, 6),
    (5, 1, 60, 30, 2),
    (16, 1, 10, 12, 2),
    (16, 5, 5, 16, 3),
    (40, 1, 6, 12, 1),
)
_STEPS, _RATE = 600, 0.05
_gather = jax.jit(anchored.gather_evidence, static_argnums=2)


@functools.cache
def _base_statistics(features: Path) -> BaseStatistics:
    return load_base(features, load_features(features, "val")).statistics(["nuisance"])


def _kinds(ways: int, queries: int, episodes: int) -> Iterator[dict[str, Any]]:
    """Even and uneven queries, and fewer episodes in which most classes have none."""
    usual, rare = ({"queries": queries, "episodes": episodes // share} for share in (1, 5))
    yield {"protocol": "balanced", **usual}
    yield {"protocol": "dirichlet", **usual}
    yield {"protocol": "dirichlet", "concentration": 0.3, **rare}
    present = max(ways // 4, 1)
    yield {
        **rare,
        "protocol": "effective",
        "effective_ways": present,
        "queries": ways * queries // present,
    }


def _episodes(features: Path, **protocol: Any) -> Iterator[tuple[Any, ...]]:
    try:
        plan = make_study(
            features=features, split="val", embeddings="l2", seed=1, **protocol
        ).plans[0]
    except InputError:  # Its classes are too small for this shape.
        return
    data, base = plan.protocol.data, _base_statistics(features)
    trials = plan.protocol.batch(range(plan.protocol.count))
    for number, (rows, labels, truth) in enumerate(zip(*trials[:3], strict=True)):
        x = data.features[rows]  # Every third episode does without base features.
        mean, axes = (base.mean, base.nuisance) if number % 3 else (x.mean(0), None)
        z = anchored.without_nuisance(x - mean, axes)
        yield jax.device_get((_gather(z, labels, plan.task.ways), labels, truth))


def _pool(shared: Path, shape: tuple[int, ...]) -> Any:
    ways, shots, queries, episodes, _ = shape
    found = [
        episode
        for data, kind in itertools.product(SETS, _kinds(ways, queries, episodes))
        for episode in _episodes(shared / "features" / data, ways=ways, shots=shots, **kind)
    ]
    return jax.tree.map(lambda *leaves: np.stack(leaves), *found)


def _map_magnitudes(function: Any, weights: Weights) -> Weights:
    """Descent works on the logarithms of all but the exponents, which keeps them positive."""
    mapped: Any = (
        w._replace(usual=function(w.usual)) if isinstance(w, Scale) else function(w)
        for w in weights
    )
    return Weights(*mapped)


def _loss(free: Weights, evidence: Any, labels: jax.Array, truth: jax.Array) -> jax.Array:
    """A bounded log loss, which tracks accuracy, and the plain one for the calibration alone."""
    weights = _map_magnitudes(jnp.exp, free)
    assignment = anchored.infer(evidence, labels, weights)
    calibrated = anchored.calibrate(jax.lax.stop_gradient(assignment), weights)
    right, told = (jnp.take_along_axis(a, truth[None], 0) for a in (assignment, calibrated))
    return -jnp.mean(jnp.log(right + 0.1) + jnp.log(told))


@jax.jit
@jax.grad
def _gradient(free: Weights, batch: Any) -> jax.Array:
    return jax.vmap(functools.partial(_loss, free))(*batch).sum()


def report(shared: Path) -> None:
    """Prints the weights that descent reaches from the present ones."""
    pools = list(map_ahead(functools.partial(_pool, shared), _SHAPES, usable_cores()))
    free = jax.tree.map(np.float32, _map_magnitudes(np.log, Weights()))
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
    fitted = jax.tree.map(lambda value: float(f"{value:.3g}"), _map_magnitudes(np.exp, free))
    for name, value in fitted._asdict().items():
        print(name, f"Scale{tuple(value)}" if isinstance(value, Scale) else value)
