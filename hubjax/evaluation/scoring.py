"""Turns what the devices return for a batch of episodes into measurements, on the host."""

from typing import Any, NamedTuple

import numpy as np

from hubjax.core.records import Diagnostics
from hubjax.episodes import EpisodeBatch
from hubjax.errors import InputError
from hubjax.evaluation.measurements import Convergence, EmbeddingMeasurements, RowMeasurements
from hubjax.evaluation.plan import Plan
from hubjax.evaluation.stages import Scores
from hubjax.evaluation.variants import EmbeddingId, RowId
from hubjax.hubness import Hubness
from hubjax.math.statistics import Detection, detection, per_class_accuracy


class EmbeddingOutput(NamedTuple):
    """What an embedding gave on a batch. `first_points` are (1, n, d), if they are wanted."""

    hubness: Hubness
    is_finite: Any
    diagnostics: Diagnostics
    first_points: Any
    seconds: float
    hubness_seconds: float


class RowOutput(NamedTuple):
    """What a row's classifier gave on a batch."""

    scores: Scores
    seconds: float


def _check_finite(id: str, what: str, is_finite: np.ndarray, episodes: range) -> None:
    if not is_finite.all():
        raise InputError(
            f"{id} gave {what} in episode {episodes[int(is_finite.argmin())]}. "
            "Use less extreme hyper-parameters, or rescale the features."
        )


def _convergence(diagnostics: Any, episodes: range) -> Convergence:
    """Keeps a batch's diagnostics, but of its histories only the first and their sums."""
    first_history = descent_sums = None
    if diagnostics.history is not None:
        change = diagnostics.history.astype(np.float64) - diagnostics.history[:, :1]
        descent_sums = np.stack([change.sum(0), (change**2).sum(0)])
        if episodes.start == 0:
            first_history = diagnostics.history[0].copy()
    return Convergence(
        steps=diagnostics.steps,
        converged=diagnostics.converged,
        objective=diagnostics.objective,
        first_history=first_history,
        descent_sums=descent_sums,
    )


def score_embedding(
    id: EmbeddingId, output: EmbeddingOutput, plan: Plan, batch: EpisodeBatch, episodes: range
) -> EmbeddingMeasurements:
    """Checks and keeps what an embedding gave on a batch."""
    _check_finite(id, "NaN or infinite values", output.is_finite, episodes)
    gram = classes = None
    if output.first_points is not None:
        # The queries were shuffled, and go back to the order of the episode file.
        features, supports = plan.data.features, plan.task.supports
        order = np.concatenate([np.arange(supports), supports + batch.query_order[0].argsort()])
        gram = output.first_points[0, order] @ output.first_points[0, order].T
        positions = features.class_index[batch.rows[0, order]]
        classes = np.array([features.class_title(position) for position in positions])
    return EmbeddingMeasurements(
        hubness=output.hubness,
        convergence=_convergence(output.diagnostics, episodes),
        first_gram=gram,
        first_classes=classes,
        seconds=output.seconds,
        hubness_seconds=output.hubness_seconds,
    )


def _detection(id: RowId, novelty: np.ndarray, truth: np.ndarray, episodes: range) -> Detection:
    """Rates (E, n_Q) novelty scores against the true classes, in per cent."""
    if novelty.shape != truth.shape:
        raise InputError(f"{id}: with_novelty must return one score for each query.")
    _check_finite(id, "a NaN or infinite novelty", np.isfinite(novelty).all(1), episodes)
    fractions = detection(novelty.astype(np.float64), truth < 0)
    return Detection(*(100 * values for values in fractions))


def _predictions(labels: np.ndarray, batch: EpisodeBatch, class_count: int) -> np.ndarray:
    """Converts (E, n_Q) labels to positions among all classes, and undoes the queries' shuffle."""
    classes = np.take_along_axis(batch.classes, labels, 1)
    in_order = np.take_along_axis(classes, batch.query_order.argsort(1), 1)
    return in_order.astype(np.min_scalar_type(class_count))


def score_row(
    id: RowId, output: RowOutput, plan: Plan, batch: EpisodeBatch, episodes: range
) -> RowMeasurements:
    """Checks and scores what a row's classifier gave on a batch."""
    scores = output.scores
    _check_finite(id, "NaN or infinite values", scores.is_finite, episodes)
    by_class = outlier_detection = predictions = None
    if not plan.protocol.balanced:
        by_class = 100 * per_class_accuracy(scores.hits, scores.queries)
    if scores.novelty is not None:
        outlier_detection = _detection(id, scores.novelty, batch.query_labels, episodes)
    if scores.labels is not None:
        predictions = _predictions(scores.labels, batch, len(plan.data.features.classes))
    return RowMeasurements(
        accuracy=100 * (scores.hits.sum(1) / scores.queries.sum(1)),
        true_probability=scores.true_probability,
        per_class_accuracy=by_class,
        detection=outlier_detection,
        predictions=predictions,
        convergence=_convergence(scores.diagnostics, episodes),
        seconds=output.seconds,
    )
