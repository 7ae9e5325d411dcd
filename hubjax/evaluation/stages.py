"""The three steps of an episode, and their batched, sharded and compiled forms."""

import contextlib
import dataclasses
import functools
import re
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from hubjax.core.context import Context
from hubjax.core.methods import Classifier, Embedding
from hubjax.core.records import Classified, Diagnostics, Embedded
from hubjax.errors import InputError
from hubjax.hubness import measure_hubness
from hubjax.runtime.devices import Batching

Stage = Callable[[Any, Any], Any]

_BATCHED_LAPACK = re.compile(r"@lapack_.*: \(tensor<\d+x\d+x\d+x")
_EXCLUSIVE = threading.Lock()


class EpisodeInput(NamedTuple):
    """All that a method may know of one episode. `number` seeds its random key."""

    number: Array
    support_labels: Array
    prior: Array | None


class Prediction(NamedTuple):
    """(n_Q,) classes, whether their probabilities were finite, and how the classifier ran."""

    labels: Array
    finite: Array
    diagnostics: Diagnostics


def _episode_context(context: Context, seed: Array, episode: EpisodeInput, stream: int) -> Context:
    key = jax.random.fold_in(jax.random.fold_in(jax.random.key(seed), stream), episode.number)
    return dataclasses.replace(context, key=key, prior=episode.prior)


def embed_episode(
    shared: tuple[Embedding, Context, Array, Array], own: tuple[EpisodeInput, Array]
) -> Embedded:
    """Gathers an episode's rows from the feature table, on the device, and embeds them."""
    (embedding, context, seed, table), (episode, rows) = shared, own
    x = table.at[rows].get(mode="promise_in_bounds")
    result = embedding(x, episode.support_labels, _episode_context(context, seed, episode, 0))
    if not isinstance(result, Embedded) or result.points.shape[:-1] != rows.shape:
        raise InputError(f"{embedding.name} must return hubjax.Embedded with a row per point.")
    return result


def measure_episode(_: None, points: Array) -> tuple[Array, Array]:
    """The (4,) hubness measures, and whether the points are finite."""
    hubness = measure_hubness(points)
    return jnp.stack(hubness), jnp.isfinite(points.sum())


def checked_classification(
    shared: tuple[Classifier, Context, Array], own: tuple[EpisodeInput, Array]
) -> Classified:
    """A classifier's whole answer for an episode's points."""
    (classifier, context, seed), (episode, points) = shared, own
    labels = episode.support_labels
    result = classifier(points, labels, _episode_context(context, seed, episode, 1))
    expected = (len(points) - len(labels), context.ways)
    if not isinstance(result, Classified) or result.probabilities.shape != expected:
        raise InputError(
            f"{classifier.name} must return hubjax.Classified with probabilities of shape "
            f"{expected}."
        )
    return result


def classify_episode(
    shared: tuple[Classifier, Context, Array], own: tuple[EpisodeInput, Array]
) -> Prediction:
    """Predicts the classes of an episode's queries."""
    result = checked_classification(shared, own)
    return Prediction(result.labels, jnp.isfinite(result.probabilities).all(), result.diagnostics)


def batched(stage: Stage, batching: Batching, block: int) -> Any:
    """The jitted stage over a batch: split among devices, and vmapped in blocks on each."""

    def on_device(shared: Any, own: Any) -> Any:
        # Also covers the plain `@` of methods that users write.
        with jax.default_matmul_precision("highest"):
            one = functools.partial(stage, shared)
            return jax.lax.map(one, own, batch_size=block if block > 1 else None)

    specs = (batching.replicated.spec, batching.split.spec)
    return jax.jit(
        jax.shard_map(
            on_device, mesh=batching.mesh, in_specs=specs, out_specs=specs[1], check_vma=False
        ),
        in_shardings=(batching.replicated, batching.split),
    )


@dataclasses.dataclass(frozen=True)
class CompiledStage:
    """A stage's program. One that is `exclusive` never runs beside another such."""

    program: jax.stages.Compiled
    exclusive: bool

    def __call__(self, shared: Any, own: Any) -> Any:
        with _EXCLUSIVE if self.exclusive else contextlib.nullcontext():
            return jax.block_until_ready(self.program(shared, own))


@functools.lru_cache(maxsize=128)
def _compile(
    stage: Stage, batching: Batching, block: int, structure: Any, shapes: tuple[Any, ...]
) -> CompiledStage:
    lowered = batched(stage, batching, block).lower(*jax.tree.unflatten(structure, shapes))
    # jaxlib's batched LAPACK calls wait on XLA's thread pool from inside it, so that as many of
    # them as there are cores deadlock. A single matrix is factorised in place.
    exclusive = _BATCHED_LAPACK.search(lowered.as_text()) is not None
    if exclusive and block > 1:
        return _compile(stage, batching, 1, structure, shapes)
    return CompiledStage(lowered.compile(), exclusive)


def compile_stage(
    stage: Stage, batching: Batching, block: int, shared: Any, own: Any
) -> CompiledStage:
    """Compiles a stage for arguments of these shapes, or finds it compiled already."""
    leaves, structure = jax.tree.flatten((shared, own))
    shapes = tuple(jax.ShapeDtypeStruct(leaf.shape, leaf.dtype) for leaf in leaves)
    return _compile(stage, batching, block, structure, shapes)
