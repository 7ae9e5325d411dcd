"""Averages measurements over their episodes, into results."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hubjax.evaluation.measurements import Measurements
from hubjax.evaluation.named_arrays import NamedArrays, mean_descents
from hubjax.evaluation.plan import Plan
from hubjax.evaluation.results import Rank, Results, Row
from hubjax.evaluation.revisions import revision_of
from hubjax.evaluation.tuning import Choice
from hubjax.evaluation.variants import Variant
from hubjax.math.statistics import Estimate, estimate, ranking_scores


def _row(plan: Plan, found: Measurements, variant: Variant) -> Row:
    own, embedding = found.rows[variant.id], found.embeddings[variant.embedding_id]
    by_class = own.accuracy if own.per_class_accuracy is None else own.per_class_accuracy
    difference = Estimate(None, None, 0)
    if plan.baseline:
        difference = estimate(own.accuracy - found.rows[plan.baseline].accuracy)
    hubness = {measure: estimate(values) for measure, values in embedding.hubness._asdict().items()}
    # The fields of a row that are named after a measure of hubness or of detection.
    measures: dict[str, Any] = {measure: value.mean for measure, value in hubness.items()}
    if own.detection:
        for measure, values in own.detection._asdict().items():
            measures[measure], measures[f"{measure}_ci95"], _ = estimate(values)
    return Row(
        id=variant.id,
        embedding=variant.asked_embedding,
        classifier=variant.classifier.name,
        embedding_id=variant.embedding_id,
        swept=variant.swept,
        tuned=variant.tuned,
        protocol=plan.record(),
        parameters=variant.parameters(plan.task),
        accuracy=float(own.accuracy.mean()),
        ci95=estimate(own.accuracy).ci95,
        per_class_accuracy=float(by_class.mean()),
        baseline=plan.baseline,
        difference=difference.mean,
        difference_ci95=difference.ci95,
        **measures,
        hubness_ci95={measure: value.ci95 for measure, value in hubness.items()},
        undefined={measure: v.undefined for measure, v in hubness.items() if v.undefined},
        seconds=embedding.seconds + embedding.hubness_seconds + own.seconds,
        embedding_revision=str(revision_of(variant.embedding)),
        classifier_revision=str(revision_of(variant.classifier)),
    )


def _ranking(plan: Plan, found: Measurements) -> list[Rank]:
    """Compares a plan's embeddings over all its classifiers."""
    groups = list(dict.fromkeys(variant.group for variant in plan.variants))
    by_row = [found.rows[variant.id].accuracy for variant in plan.variants]
    accuracies = np.reshape(by_row, (len(groups), -1, found.episodes))  # Classifiers in the middle.
    return [
        Rank(
            embedding_id=group,
            accuracy=float(own.mean()),
            score=float(score) if found.episodes > 1 else None,
        )
        for group, own, score in zip(groups, accuracies, ranking_scores(accuracies), strict=True)
    ]


def summarise(
    measured: Sequence[tuple[Plan, Measurements]],
    tuning: list[Choice],
    device: dict[str, Any],
    notes: list[str],
) -> Results:
    """Makes the results of a study from the measurements of each of its plans."""
    rows, ranking, arrays = [], [], NamedArrays()
    for plan, found in measured:
        rows += [_row(plan, found, variant) for variant in plan.variants]
        ranking += _ranking(plan, found)
        arrays.add(found)
        arrays.diagnostics.update(mean_descents(found))
    data = measured[0][0].data
    return Results(
        rows=rows,
        ranking=ranking,
        tuning=tuning,
        data=data.summary,
        device=device,
        notes=notes,
        seconds=arrays.seconds,
        per_episode=arrays.per_episode,
        predictions={id: data.features.classes[p] for id, p in arrays.predictions.items()},
        diagnostics=arrays.diagnostics,
    )
