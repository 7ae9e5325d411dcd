"""Computes one batch of episodes with every pipeline of a plan.

The two halves of `Pipeline.run` are compiled apart, so that an embedding is computed once for all
classifiers, and a classifier is compiled once for all embeddings.
"""

import dataclasses
import time
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from hubjax.core.context import Context
from hubjax.core.methods import Classifier, Embedding
from hubjax.core.pipeline import Episode, classify_episode, embed_episode
from hubjax.episodes import EpisodeBatch
from hubjax.errors import InputError
from hubjax.evaluation.measurements import Measurements
from hubjax.evaluation.plan import Plan, hubness_bytes
from hubjax.hubness import measure_hubness
from hubjax.math.statistics import detection, per_class_accuracy
from hubjax.runtime.devices import Batching
from hubjax.runtime.programs import Program, Stage, program_for

_MAX_GRAM_POINTS = 1000


def embed_stage(shared: tuple[Embedding, Context, Array], episode: Episode) -> tuple[Any, Any]:
    """Gathers an episode's rows and class features on the device, and embeds them.

    The episode holds positions: in the feature table, and in the context's class features.
    """
    embedding, context, table = shared
    names = (
        None if context.class_features is None else context.class_features[episode.class_features]
    )
    x = table.at[episode.points].get(mode="promise_in_bounds")
    episode = episode._replace(points=x, class_features=names)
    embedded, diagnostics = embed_episode(embedding, context, episode)
    return (embedded.points, embedded.class_features), diagnostics._asdict()


def measure_stage(_: tuple[()], points: Array) -> dict[str, Array]:
    """Measures the hubness of an episode's points."""
    return {**measure_hubness(points)._asdict(), "finite": jnp.isfinite(points.sum())}


def open_set_stage(shared: tuple[Classifier, Context], own: tuple[Episode, Array]) -> Any:
    """Labels an episode's queries and scores their novelty, and only then looks at the truth."""
    (classifier, context), (episode, truth) = shared, own
    result, novelty = classify_episode(classifier, context, episode)
    members = truth == jnp.arange(context.ways)[:, None]
    return result.labels, {
        **result.diagnostics._asdict(),
        "finite": jnp.isfinite(result.probabilities).all(),
        "queries": members.sum(1),
        "hits": jnp.sum(members & (result.labels == truth), axis=1),
        "true_probability": 100 * jnp.sum(members * result.probabilities.T) / members.sum(),
        "novelty": novelty,
    }


def classify_stage(shared: tuple[Classifier, Context], own: tuple[Episode, Array]) -> Any:
    """Does the same without the novelty, which is then never computed."""
    labels, outputs = open_set_stage(shared, own)
    return labels, outputs | {"novelty": None}


def _rate_novelty(id: str, novelty: np.ndarray, truth: np.ndarray, episodes: range) -> Any:
    """Rates (E, n_Q) novelty scores against the true classes, in per cent."""
    if novelty.shape != truth.shape:
        raise InputError(f"{id}: with_novelty must return one score for each query.")
    if not (finite := np.isfinite(novelty).all(1)).all():
        raise InputError(
            f"{id} gave a NaN or infinite novelty in episode {episodes[int(finite.argmin())]}. "
            "Use less extreme hyper-parameters, or rescale the features."
        )
    rated = detection(novelty.astype(np.float64), truth < 0)
    return {measure: 100 * values for measure, values in rated._asdict().items()}


class Engine:
    """Holds a plan's data and programs. Threads may call `compute` at the same time."""

    def __init__(self, plan: Plan, batching: Batching) -> None:
        self._plan, self._batching = plan, batching
        self._stages: dict[str, tuple[Program, Any]] = {}
        data = plan.protocol.data
        table, named = jax.device_put((data.features, data.class_features), batching.replicated)
        _, episode, truth = self._draw(range(1))
        classify = open_set_stage if plan.protocol.open_set else classify_stage
        for variant in plan.variants:
            pipeline = variant.bind(plan.base, plan.task.ways, history=True)
            first = dataclasses.replace(pipeline.embedding_context, class_features=named)
            id = variant.embedding_id
            (points, names), _ = self._add(
                id, embed_stage, (pipeline.embedding, first, table), episode
            )
            self._add(f"{id}/hubness", measure_stage, (), points)
            own = (episode._replace(points=points, class_features=names), truth)
            self._add(variant.id, classify, (pipeline.classifier, pipeline.classifier_context), own)
        for program, _ in self._stages.values():
            program.compiled.result()  # Compiling is no part of any stage's time.

    def _add(self, id: str, stage: Stage, shared: tuple[Any, ...], own: Any) -> Any:
        """Starts compiling a stage, unless it is there, and returns the shapes of its outputs."""
        if id not in self._stages:
            batching, task = self._batching, self._plan.task
            block = batching.block(shared[0].working_bytes(task) if shared else hubness_bytes(task))
            if shared and "directions" in shared[0].base_statistics():
                block = batching.per_device  # All read the whole base set, best in one pass.
            shared = jax.tree.map(lambda x: np.float32(x) if type(x) is float else x, shared)
            shared = jax.device_put(shared, batching.replicated)
            # A user's method may read weights while it is traced, so its program serves one plan.
            scope = self._plan.identity if shared and not shared[0].is_built_in() else None
            precision = self._plan.settings.precision
            program = program_for(stage, (shared, own), batching, block, precision, scope)
            self._stages[id] = program, shared
        return self._stages[id][0].outputs

    def _draw(self, episodes: range) -> tuple[EpisodeBatch, Episode, Array]:
        """Draws episodes, and sends what methods may know, and the true classes, to the devices."""
        batch, prior = self._plan.protocol.batch(episodes), self._plan.prior
        shares = None if prior is None else batch.shares(prior)
        seed = self._plan.protocol.seeds(np.arange(episodes.start, episodes.stop))
        named = batch.classes.astype(np.int32) if self._plan.task.has_names else None
        inputs = Episode(batch.rows, batch.support_labels, shares, seed, named), batch.query_labels
        if len(episodes) < self._batching.batch:  # Repeats keep the shape that was compiled.
            padded = np.minimum(np.arange(self._batching.batch), len(episodes) - 1)
            inputs = jax.tree.map(lambda values: values[padded], inputs)
        episode, truth = jax.device_put(inputs, self._batching.split)
        return batch, episode, truth

    def compute(self, episodes: range) -> Measurements:
        """Measures at most one batch of consecutive episodes."""
        plan, found = self._plan, Measurements()
        batch, episode, truth = self._draw(episodes)
        outputs: dict[str, dict[str, Any]] = {}

        def run(id: str, own: Any) -> Any:
            (program, shared), start = self._stages[id], time.perf_counter()
            result = program(shared, own)
            found.seconds[id] = (time.perf_counter() - start) / self._batching.at_once
            return result

        with self._batching.turn():
            for id in dict.fromkeys(variant.embedding_id for variant in plan.variants):
                (points, names), outputs[id] = run(id, episode)
                outputs[id] |= run(f"{id}/hubness", points)
                if episodes.start == 0 and plan.task.points <= _MAX_GRAM_POINTS:
                    outputs[id]["first_points"] = points.addressable_data(0)[:1]
                own = (episode._replace(points=points, class_features=names), truth)
                for row in (variant.id for variant in plan.variants if variant.embedding_id == id):
                    labels, outputs[row] = run(row, own)
                    outputs[row]["labels"] = labels if plan.settings.save_predictions else None
        for id, values in jax.device_get(outputs).items():
            known = {name: v[: len(episodes)] for name, v in values.items() if v is not None}
            self._record(found, id, known, batch, episodes)
        return found

    def _record(
        self, found: Measurements, id: str, values: Any, batch: EpisodeBatch, episodes: range
    ) -> None:
        """Turns what the devices returned for an embedding or a row into measurements."""
        data = self._plan.protocol.data
        if not (finite := values.pop("finite")).all():
            raise InputError(
                f"{id} gave NaN or infinite values in episode {episodes[int(finite.argmin())]}. "
                "Use less extreme hyper-parameters, or rescale the features."
            )
        if (hits := values.pop("hits", None)) is not None:
            queries = values.pop("queries")
            values["accuracy"] = 100 * (hits.sum(1) / queries.sum(1))
            if not self._plan.protocol.balanced:
                values["per_class_accuracy"] = 100 * per_class_accuracy(hits, queries)
        if (novelty := values.pop("novelty", None)) is not None:
            values |= _rate_novelty(id, novelty, batch.query_labels, episodes)
        if (labels := values.pop("labels", None)) is not None:
            classes = np.take_along_axis(batch.classes, labels, 1)
            restored = np.take_along_axis(classes, batch.query_order.argsort(1), 1)
            found.predictions[id] = restored.astype(np.min_scalar_type(len(data.classes)))
        if (history := values.pop("history", None)) is not None:
            change = history.astype(np.float64) - history[:, :1]
            found.descents[id] = np.stack([change.sum(0), (change**2).sum(0)])
            if episodes.start == 0:
                found.diagnostics[f"{id}/history"] = history[0].copy()
        if (points := values.pop("first_points", None)) is not None:
            supports = self._plan.task.supports  # They go back to the order of the episode file.
            order = np.r_[:supports, supports + batch.query_order[0].argsort()]
            titles = map(data.class_title, data.class_index[batch.rows[0, order]])
            found.diagnostics[f"{id}/gram"] = points[0, order] @ points[0, order].T
            found.diagnostics[f"{id}/classes"] = np.array(list(titles))
        found.per_episode.update({f"{id}/{name}": array for name, array in values.items()})
