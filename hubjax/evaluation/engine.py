"""Draws one batch of a plan's episodes, and runs every row's pipeline on it."""

import dataclasses
import time
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from hubjax.core.methods import Method
from hubjax.core.pipeline import Episode
from hubjax.episodes import EpisodeBatch
from hubjax.evaluation import stages
from hubjax.evaluation.measurements import Measurements
from hubjax.evaluation.plan import Plan, hubness_bytes
from hubjax.evaluation.scoring import EmbeddingOutput, RowOutput, score_embedding, score_row
from hubjax.evaluation.variants import EmbeddingId, RowId
from hubjax.runtime.devices import Batching
from hubjax.runtime.programs import Program, Stage, program_for

# The points of the first episode are kept for a figure, unless there are more than this.
_MAX_GRAM_POINTS = 1000


class _BoundProgram(NamedTuple):
    """A compiled stage, with the arguments that all episodes share."""

    program: Program
    shared: Any


@dataclasses.dataclass(frozen=True)
class _EmbeddingPrograms:
    """The programs of one embedding, and of the rows that use its points."""

    embed: _BoundProgram
    hubness: _BoundProgram
    classify: dict[RowId, _BoundProgram]


class Engine:
    """Holds a plan's compiled programs. Threads may call `compute` at the same time."""

    def __init__(self, plan: Plan, features: np.ndarray, batching: Batching) -> None:
        """Sends the (N, D) features that the episodes index to the devices, and compiles."""
        self._plan, self._batching = plan, batching
        self._programs: dict[EmbeddingId, _EmbeddingPrograms] = {}
        table, class_table = jax.device_put(
            (features, plan.data.features.class_features), batching.replicated
        )
        episode, truth = self._to_devices(plan.protocol.batch(range(1)), range(1))
        classify = stages.open_set_stage if plan.protocol.open_set else stages.classify_stage
        for variant in plan.variants:
            pipeline = variant.bind(plan.data.base, plan.task.ways, history=True)
            if variant.embedding_id not in self._programs:
                context = dataclasses.replace(
                    pipeline.embedding_context, class_features=class_table
                )
                shared = pipeline.embedding, context, table
                self._programs[variant.embedding_id] = self._compile_embedding(shared, episode)
            programs = self._programs[variant.embedding_id]
            points, class_features, _ = programs.embed.program.outputs
            programs.classify[variant.id] = self._compile(
                classify,
                pipeline.classifier,
                (pipeline.classifier, pipeline.classifier_context),
                (episode._replace(points=points, class_features=class_features), truth),
            )
        # The programs compile side by side. Wait for all, so that no stage's time includes that.
        for programs in self._programs.values():
            for bound in (programs.embed, programs.hubness, *programs.classify.values()):
                bound.program.compiled.result()

    def _compile_embedding(self, shared: tuple[Any, ...], episode: Episode) -> _EmbeddingPrograms:
        embed = self._compile(stages.embed_stage, shared[0], shared, episode)
        points, _, _ = embed.program.outputs
        return _EmbeddingPrograms(embed, self._compile(stages.measure_stage, None, (), points), {})

    def _block(self, method: Method | None) -> int:
        """Chooses how many episodes a method, or else the hubness measures, get at once."""
        if method is None:
            return self._batching.block(hubness_bytes(self._plan.task))
        if "directions" in method.base_statistics():
            return self._batching.per_device  # All read the whole base set, best in one pass.
        return self._batching.block(method.working_bytes(self._plan.task))

    def _compile(self, stage: Stage, method: Method | None, shared: Any, own: Any) -> _BoundProgram:
        """Starts compiling a stage for arguments like these."""
        plan, batching = self._plan, self._batching
        shared = jax.tree.map(lambda x: np.float32(x) if type(x) is float else x, shared)
        shared = jax.device_put(shared, batching.replicated)
        # A user's method may read weights while it is traced, so its program serves one plan.
        scope = None if method is None or method.is_built_in() else plan.identity
        block = self._block(method)
        program = program_for(stage, (shared, own), batching, block, plan.precision, scope)
        return _BoundProgram(program, shared)

    def _to_devices(self, batch: EpisodeBatch, episodes: range) -> tuple[Episode, Array]:
        """Sends what methods may know of some episodes, and apart from it their true classes."""
        plan = self._plan
        shares = None if plan.prior is None else batch.shares(plan.prior)
        seeds = plan.protocol.seeds(np.arange(episodes.start, episodes.stop))
        classes = batch.classes.astype(np.int32) if plan.task.has_names else None
        episode = Episode(batch.rows, batch.support_labels, shares, seeds, classes)
        inputs = episode, batch.query_labels
        if len(episodes) < self._batching.batch:  # Repeats keep the shape that was compiled.
            padded = np.minimum(np.arange(self._batching.batch), len(episodes) - 1)
            inputs = jax.tree.map(lambda values: values[padded], inputs)
        return jax.device_put(inputs, self._batching.split)

    def _timed(self, bound: _BoundProgram, own: Any) -> tuple[Any, float]:
        """Runs a program, and returns its result and its share of the wall time."""
        start = time.perf_counter()
        result = bound.program(bound.shared, own)
        return result, (time.perf_counter() - start) / self._batching.at_once

    def _run(
        self, episode: Episode, truth: Array, *, keeps_first_points: bool
    ) -> tuple[dict[EmbeddingId, EmbeddingOutput], dict[RowId, RowOutput]]:
        """Runs each embedding, its hubness measures and its classifiers on the devices."""
        embeddings, rows = {}, {}
        for embedding_id, programs in self._programs.items():
            (points, class_features, diagnostics), seconds = self._timed(programs.embed, episode)
            (hubness, is_finite), hubness_seconds = self._timed(programs.hubness, points)
            first_points = points.addressable_data(0)[:1] if keeps_first_points else None
            embeddings[embedding_id] = EmbeddingOutput(
                hubness, is_finite, diagnostics, first_points, seconds, hubness_seconds
            )
            embedded = episode._replace(points=points, class_features=class_features)
            for row_id, classify in programs.classify.items():
                scores, seconds = self._timed(classify, (embedded, truth))
                if not self._plan.keeps_predictions:
                    scores = scores._replace(labels=None)  # They need not leave the device.
                rows[row_id] = RowOutput(scores, seconds)
        return embeddings, rows

    def compute(self, episodes: range) -> Measurements:
        """Measures at most one batch of consecutive episodes."""
        plan = self._plan
        batch = plan.protocol.batch(episodes)
        episode, truth = self._to_devices(batch, episodes)
        keeps_first_points = episodes.start == 0 and plan.task.points <= _MAX_GRAM_POINTS
        with self._batching.turn():
            outputs = self._run(episode, truth, keeps_first_points=keeps_first_points)
        embeddings, rows = _fetch(outputs, len(episodes))
        return Measurements(
            {id: score_embedding(id, embeddings[id], plan, batch, episodes) for id in outputs[0]},
            {id: score_row(id, rows[id], plan, batch, episodes) for id in outputs[1]},
        )


def _fetch(outputs: Any, count: int) -> Any:
    """Brings a batch's arrays to the host in one transfer, and drops the padding after `count`."""

    def unpadded(leaf: Any) -> Any:
        return leaf[:count] if np.ndim(leaf) else float(leaf)  # Only the seconds are scalars.

    return jax.tree.map(unpadded, jax.device_get(outputs))
