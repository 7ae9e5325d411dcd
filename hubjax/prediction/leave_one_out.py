"""Runs `anchored` once for both the answers and the checks, and keeps what needs no label.

Each of its terms leaves a row's own label out, so the examples need no runs of their own. Most of
its time goes to the rows' geometry, which is the same after an item has been labelled.
"""

import dataclasses
from typing import Any, NamedTuple

import numpy as np
from jax import Array

from hubjax.classifiers.anchored import Anchored
from hubjax.classifiers.anchored.geometry import Geometry
from hubjax.classifiers.anchored.inference import Inference
from hubjax.core.pipeline import Pipeline
from hubjax.prediction.folds import Fold, spare_examples
from hubjax.prediction.model import Answers, Model, distinct_rows
from hubjax.prediction.near_copies import independent_examples
from hubjax.prediction.padding import room_for


class LeaveOneOut(NamedTuple):
    """The items' answers, and one fold that holds out each example that can be."""

    answers: Answers
    fold: Fold


class _Measured(NamedTuple):
    """A geometry, and all that it was computed from."""

    inputs: tuple[Any, ...]
    geometry: Geometry


# Only the latest is kept, so memory does not grow with the number of tasks.
_latest: list[_Measured] = []


def _anchored(pipeline: Pipeline) -> Anchored:
    assert isinstance(pipeline.classifier, Anchored)
    return pipeline.classifier


def _measure(pipeline: Pipeline, points: Array, present: Array) -> Geometry:
    context = dataclasses.replace(pipeline.classifier_context, present=present)
    return _anchored(pipeline).measure(points, context)


def _infer(
    pipeline: Pipeline,
    geometry: Geometry,
    points: Array,
    rows: Array,
    labels: Array,
    class_features: Array | None,
) -> Inference:
    context = dataclasses.replace(pipeline.classifier_context, class_features=class_features)
    return _anchored(pipeline).infer(geometry, points, rows, labels, context)


def _geometry(model: Model, points: np.ndarray, present: np.ndarray) -> Geometry:
    """Measures the points, unless they are those of the last call."""
    classifier = model.pipeline.classifier
    axes = model.pipeline.classifier_context.base.nuisance
    inputs = (type(classifier), model.settings.precision, axes, present, points)
    for known in _latest:
        if all(map(np.array_equal, known.inputs, inputs)):
            return known.geometry
    _latest.clear()
    geometry = model.run(_measure, points, present, keep=True)
    _latest[:] = [_Measured(inputs, geometry)]
    return geometry


def run_leave_one_out(model: Model, items: np.ndarray) -> LeaveOneOut:
    """Classifies (n, D) checked items, of which there may be none, and each example without itself.

    The rows are put in sorted order, whether they are examples or items. So nothing depends on the
    user's order, and labelling an item leaves the rows as they were.
    """
    examples, supports = model.examples, len(model.examples.features)
    features = np.vstack([examples.features, model.with_unlabelled(items)])
    firsts, places = distinct_rows(features)
    is_item = firsts >= supports
    episode = model.embedded(features[firsts[is_item]])
    embedded_rows = np.where(is_item, supports + np.cumsum(is_item) - 1, firsts)

    # An example that is left out takes its row with it, unless an item equals it.
    independent = independent_examples(episode.points, examples.class_index)
    used, rows = np.unique(np.delete(places, np.flatnonzero(~independent)), return_inverse=True)
    example_rows, item_rows = np.split(rows.astype(np.int32), [independent.sum()])

    present = np.arange(room_for(len(used))) < len(used)
    points = np.zeros((len(present), episode.points.shape[1]), episode.points.dtype)
    np.take(episode.points, embedded_rows[used], axis=0, out=points[: len(used)], mode="clip")
    spare_room = (0, room_for(len(example_rows)) - len(example_rows))
    found: Inference = model.run(
        _infer,
        _geometry(model, points, present),
        points,
        np.pad(example_rows, spare_room),
        np.pad(episode.support_labels[independent], spare_room, constant_values=-1),
        episode.class_features,
    )

    def answers_at(rows: np.ndarray, probabilities: np.ndarray, novelty: np.ndarray) -> Answers:
        return Answers.of(probabilities[rows], novelty[rows], probabilities[rows].argmax(1))

    item_rows = item_rows[: len(items)]
    spare = spare_examples(examples, independent)
    spare_rows = example_rows[np.cumsum(independent)[spare] - 1]
    answers = answers_at(item_rows, found.probabilities, found.novelty)
    fold = Fold(
        spare,
        held_out=answers_at(spare_rows, found.held_out, found.held_out_novelty),
        items=answers_at(item_rows, found.held_out, found.novelty),
    )
    return LeaveOneOut(answers, fold)
