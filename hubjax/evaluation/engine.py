"""Computes one batch of episodes with every method of a plan."""

import functools
import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from hubjax.core.context import Context
from hubjax.core.methods import Method
from hubjax.core.records import Diagnostics
from hubjax.episodes import Trials, prepare_trials
from hubjax.errors import InputError
from hubjax.evaluation.measurements import Measurements
from hubjax.evaluation.plan import Plan, hubness_bytes
from hubjax.evaluation.priors import episode_shares
from hubjax.evaluation.stages import (
    EpisodeInput,
    Stage,
    classify_episode,
    compile_stage,
    embed_episode,
    measure_episode,
)
from hubjax.hubness import Hubness
from hubjax.math.statistics import per_class_accuracy
from hubjax.runtime.devices import Batching

_MAX_GRAM_POINTS = 1000


class Engine:
    """Holds a plan's data and compiled stages. Threads may call `compute` at the same time."""

    def __init__(self, plan: Plan, batching: Batching) -> None:
        self._plan, self._batching = plan, batching
        wanted = {name for method in plan.methods for name in method.base_statistics()}
        context = Context(
            ways=plan.task.ways, base=plan.inputs.base.statistics(wanted), history=True
        )
        self._context, self._seed, self._table = self._replicate(
            (context, np.uint32(plan.settings.seed), plan.inputs.data.features)
        )
        self._embed: dict[str, Any] = {}
        self._measure: dict[str, Callable[[Any], Any]] = {}
        self._classify: dict[str, Callable[[Any], Any]] = {}
        self._compile()

    def _replicate(self, tree: Any) -> Any:
        return jax.device_put(tree, self._batching.replicated)

    def _stage(self, stage: Stage, method: Method, context: Context, own: Any, *shared: Any) -> Any:
        """The compiled stage, bound to what all episodes share."""
        batching, placed = self._batching, self._replicate(jax.tree.map(np.float32, method))
        # Episodes that all read the whole base set are best done together, in one pass.
        reads_base = "directions" in method.base_statistics()
        bytes_each = method.working_bytes(self._plan.task)
        block = batching.per_device if reads_base else batching.block(bytes_each)
        shared = (placed, context, self._seed, *shared)
        return functools.partial(compile_stage(stage, batching, block, shared, own), shared)

    def _compile(self) -> None:
        plan, batching, shapes = self._plan, self._batching, {}
        _, episode, rows = self._inputs(range(1))
        block = batching.block(hubness_bytes(plan.task))
        for id, embedding in plan.embeddings.items():
            self._embed[id] = self._stage(
                embed_episode, embedding, self._context, (episode, rows), self._table
            )
            shapes[id] = self._embed[id].func.program.out_info.points
            measure = compile_stage(measure_episode, batching, block, None, shapes[id])
            self._measure[id] = functools.partial(measure, None)
        for pair in plan.pairs:
            own = (episode, shapes[pair.embedding_id])
            context = pair.embedding.context_after(self._context)
            self._classify[pair.id] = self._stage(classify_episode, pair.classifier, context, own)

    def _inputs(self, episodes: range) -> tuple[Trials, EpisodeInput, jax.Array]:
        trials = prepare_trials(self._plan.sampler.draw(episodes), self._plan.inputs.data)
        # A short batch repeats its last episode, to keep the shape that was compiled.
        padded = np.minimum(np.arange(self._batching.batch, dtype=np.int32), len(episodes) - 1)
        prior = self._plan.prior
        if prior is not None:
            prior = episode_shares(prior, trials.classes[padded]).astype(np.float32)
        fields = (episodes.start + padded, trials.support_labels[padded], prior)
        fields, rows = jax.device_put((fields, trials.rows[padded]), self._batching.split)
        return trials, EpisodeInput(*fields), rows

    def compute(self, episodes: range) -> Measurements:
        """The figures of at most one batch of consecutive episodes."""
        plan, count = self._plan, len(episodes)
        trials, episode, rows = self._inputs(episodes)
        figures = Measurements.empty()

        def timed(key: str, stage: Callable[[Any], Any], own: Any) -> Any:
            start = time.perf_counter()
            result = stage(own)
            figures.seconds[key] = time.perf_counter() - start
            return result

        def fetch(tree: Any) -> Any:
            return jax.tree.map(lambda leaf: np.asarray(leaf)[:count], tree)

        for id in plan.embeddings:
            points, diagnostics = timed(id, self._embed[id], (episode, rows))
            hubness, finite = fetch(timed(f"{id}/hubness", self._measure[id], points))
            _record(figures, id, episodes, finite, fetch(diagnostics))
            for measure, values in zip(Hubness._fields, hubness.T, strict=True):
                figures.per_episode[f"{id}/{measure}"] = values
            if episodes.start == 0 and plan.task.points <= _MAX_GRAM_POINTS:
                self._keep_gram(figures, id, np.asarray(points.addressable_data(0))[0], trials)
            for pair in (pair for pair in plan.pairs if pair.embedding_id == id):
                found = fetch(timed(pair.id, self._classify[pair.id], (episode, points)))
                _record(figures, pair.id, episodes, found.finite, found.diagnostics)
                self._score(figures, pair.id, found.labels, trials)
        return figures

    def _keep_gram(
        self, figures: Measurements, id: str, points: np.ndarray, trials: Trials
    ) -> None:
        """The first episode's inner products and classes, in the order of the episode file."""
        data, supports = self._plan.inputs.data, self._plan.task.supports
        order = np.r_[:supports, supports + trials.query_order[0].argsort()]
        figures.diagnostics[f"{id}/gram"] = points[order] @ points[order].T
        classes = data.class_index[trials.rows[0, order]]
        figures.diagnostics[f"{id}/classes"] = np.array([data.class_title(c) for c in classes])

    def _score(self, figures: Measurements, name: str, labels: np.ndarray, trials: Trials) -> None:
        right, ways = labels == trials.query_labels, self._plan.task.ways
        figures.per_episode[f"{name}/accuracy"] = 100 * right.mean(1)
        if not self._plan.sampler.balanced:
            by_class = per_class_accuracy(right, trials.query_labels, ways)
            figures.per_episode[f"{name}/per_class_accuracy"] = 100 * by_class
        if self._plan.settings.save_predictions:
            classes = np.take_along_axis(trials.classes, labels, 1)
            restored = np.take_along_axis(classes, trials.query_order.argsort(1), 1)
            compact = np.min_scalar_type(len(self._plan.inputs.data.classes))
            figures.predictions[name] = restored.astype(compact)


def _record(
    figures: Measurements, name: str, episodes: range, finite: np.ndarray, diagnostics: Diagnostics
) -> None:
    if not finite.all():
        raise InputError(
            f"{name} gave NaN or infinite values in episode {episodes[int(finite.argmin())]}. "
            "Use less extreme hyper-parameters, or rescale the features."
        )
    for field in ("steps", "converged", "objective"):
        if (values := getattr(diagnostics, field)) is not None:
            figures.per_episode[f"{name}/{field}"] = values
    if diagnostics.history is not None:
        history = np.asarray(diagnostics.history)
        change = history.astype(np.float64) - history[:, :1]
        figures.descents[name] = np.stack([change.sum(0), (change**2).sum(0)])
        if episodes.start == 0:
            figures.diagnostics[f"{name}/history"] = history[0].copy()
