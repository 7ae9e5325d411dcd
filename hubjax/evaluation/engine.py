"""Computes one batch of episodes with every method of a plan."""

import time
from typing import Any, NamedTuple

import jax
import numpy as np

from hubjax.context import Context
from hubjax.episodes import Trials, prepare_trials
from hubjax.errors import InputError
from hubjax.evaluation.devices import Layout
from hubjax.evaluation.plan import Plan, hubness_bytes
from hubjax.evaluation.priors import episode_shares
from hubjax.evaluation.stages import (
    EpisodeInput,
    classify_episode,
    compile_stage,
    embed_episode,
    measure_episode,
)
from hubjax.hubness import Hubness
from hubjax.methods import Method
from hubjax.records import Diagnostics
from hubjax.statistics import per_class_accuracy

_MAX_GRAM_POINTS = 1000


class Figures(NamedTuple):
    """What a batch yields. Keys start with the id of an embedding, or of a pair of methods.

    Attributes:
        per_episode: (E,) values under `ID/NAME`.
        predictions: (E, n_Q) positions in the feature set's `classes`, if they are kept.
        diagnostics: The Gram matrices and histories of the run's first episode.
        seconds: How long a thread waited for each stage.
    """

    per_episode: dict[str, np.ndarray]
    predictions: dict[str, np.ndarray]
    diagnostics: dict[str, np.ndarray]
    seconds: dict[str, float]

    def as_arrays(self) -> dict[str, np.ndarray]:
        """All figures in one dictionary, under `FIELD/KEY`."""
        fields = self._asdict().items()
        return {f"{field}/{k}": np.asarray(v) for field, group in fields for k, v in group.items()}

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> "Figures":
        """The inverse of `as_arrays`."""
        groups: dict[str, Any] = {field: {} for field in cls._fields}
        for name, values in arrays.items():
            field, _, key = name.partition("/")
            groups[field][key] = values
        return cls(**groups)


class Engine:
    """Holds a plan's data and compiled stages. Threads may call `compute` at the same time."""

    def __init__(self, plan: Plan, layout: Layout) -> None:
        self._plan, self._layout = plan, layout
        wanted = {name for method in plan.methods for name in method.base_statistics()}
        context = Context(ways=plan.task.ways, base=plan.base.statistics(wanted), history=True)
        self._context, self._seed, self._table = self._replicate(
            (context, np.uint32(plan.settings.seed), plan.data.features)
        )
        self._embeddings = self._replicate(jax.tree.map(np.float32, plan.embeddings))
        self._classifiers = self._replicate(jax.tree.map(np.float32, plan.classifiers))
        self._compile()

    def _replicate(self, tree: Any) -> Any:
        return jax.device_put(tree, self._layout.replicated)

    def _compile(self) -> None:
        plan, layout, task = self._plan, self._layout, self._plan.task
        _, episode, rows = self._inputs(range(1))
        hubness_block = layout.block(hubness_bytes(task))

        def block(method: Method) -> int:
            # Episodes that all read the whole base set are best done together, in one pass.
            reads_base = "directions" in method.base_statistics()
            return layout.per_device if reads_base else layout.block(method.working_bytes(task))

        self._embed, self._measure, self._classify = [], [], []
        for embedding, placed in zip(plan.embeddings, self._embeddings, strict=True):
            shared = (placed, self._context, self._seed, self._table)
            embed = compile_stage(embed_episode, layout, block(embedding), shared, (episode, rows))
            points = embed.program.out_info.points
            self._embed.append(embed)
            self._measure.append(
                compile_stage(measure_episode, layout, hubness_block, None, points)
            )
            self._classify.append(
                [
                    compile_stage(
                        classify_episode,
                        layout,
                        block(classifier),
                        (placed, self._context, self._seed),
                        (episode, points),
                    )
                    for classifier, placed in zip(plan.classifiers, self._classifiers, strict=True)
                ]
            )

    def _inputs(self, episodes: range) -> tuple[Trials, EpisodeInput, jax.Array]:
        trials = prepare_trials(self._plan.sampler.draw(episodes), self._plan.data)
        # A short batch repeats its last episode, to keep the shape that was compiled.
        padded = np.minimum(np.arange(self._layout.batch, dtype=np.int32), len(episodes) - 1)
        prior = self._plan.prior
        if prior is not None:
            prior = episode_shares(prior, trials.classes[padded]).astype(np.float32)
        fields = (episodes.start + padded, trials.support_labels[padded], prior)
        fields, rows = jax.device_put((fields, trials.rows[padded]), self._layout.split)
        return trials, EpisodeInput(*fields), rows

    def compute(self, episodes: range) -> Figures:
        """The figures of at most one batch of consecutive episodes."""
        plan, count = self._plan, len(episodes)
        trials, episode, rows = self._inputs(episodes)
        figures = Figures({}, {}, {}, {})

        def fetch(tree: Any) -> Any:
            return jax.tree.map(lambda leaf: np.asarray(leaf)[:count], tree)

        for i, embedding in enumerate(plan.embeddings):
            start = time.perf_counter()
            shared = (self._embeddings[i], self._context, self._seed, self._table)
            points, diagnostics = self._embed[i](shared, (episode, rows))
            name, embedded = plan.id_of(embedding), time.perf_counter()
            hubness, finite = fetch(self._measure[i](None, points))
            figures.seconds[name] = embedded - start
            figures.seconds[f"{name}/hubness"] = time.perf_counter() - embedded
            _record(figures, name, episodes, finite, fetch(diagnostics))
            for measure, values in zip(Hubness._fields, hubness.T, strict=True):
                figures.per_episode[f"{name}/{measure}"] = values
            if episodes.start == 0 and plan.task.points <= _MAX_GRAM_POINTS:
                first = np.asarray(points.addressable_data(0))[0]
                supports = plan.task.supports
                first = first[np.r_[:supports, supports + trials.query_order[0].argsort()]]
                figures.diagnostics[f"{name}/gram"] = first @ first.T

            for j, classifier in enumerate(plan.classifiers):
                start = time.perf_counter()
                arguments = (self._classifiers[j], self._context, self._seed), (episode, points)
                labels, finite, diagnostics = fetch(self._classify[i][j](*arguments))
                name = plan.id_of(embedding, classifier)
                figures.seconds[name] = time.perf_counter() - start
                _record(figures, name, episodes, finite, diagnostics)
                self._score(figures, name, labels, trials)
        return figures

    def _score(self, figures: Figures, name: str, labels: np.ndarray, trials: Trials) -> None:
        right, ways = labels == trials.query_labels, self._plan.task.ways
        figures.per_episode[f"{name}/accuracy"] = 100 * right.mean(1)
        if not self._plan.sampler.balanced:
            by_class = per_class_accuracy(right, trials.query_labels, ways)
            figures.per_episode[f"{name}/per_class_accuracy"] = 100 * by_class
        if self._plan.settings.save_predictions:
            classes = np.take_along_axis(trials.classes, labels, 1)
            restored = np.take_along_axis(classes, trials.query_order.argsort(1), 1)
            compact = np.min_scalar_type(len(self._plan.data.classes))
            figures.predictions[name] = restored.astype(compact)


def _record(
    figures: Figures, name: str, episodes: range, finite: np.ndarray, diagnostics: Diagnostics
) -> None:
    if not finite.all():
        raise InputError(
            f"{name} gave NaN or infinite values in episode {episodes[int(finite.argmin())]}. "
            "Use less extreme hyper-parameters, or rescale the features."
        )
    for field in ("steps", "converged", "objective"):
        if (values := getattr(diagnostics, field)) is not None:
            figures.per_episode[f"{name}/{field}"] = values
    if episodes.start == 0 and diagnostics.history is not None:
        figures.diagnostics[f"{name}/history"] = np.array(diagnostics.history[0])
