"""The outcome of a run."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from hubjax.errors import import_extra
from hubjax.evaluation.journal import revision_of
from hubjax.evaluation.measurements import Measurements
from hubjax.evaluation.plan import Plan
from hubjax.evaluation.tuning import Choice
from hubjax.evaluation.variants import Variant
from hubjax.hubness import Hubness
from hubjax.math.statistics import Detection, Estimate, estimate, interval_factor, ranking_scores

DETECTION_TITLES = dict(
    zip(Detection._fields, ("AUROC", "AUPR", "Precision at 90% recall"), strict=True)
)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Row:
    """One embedding with one classifier, averaged over episodes. What is undefined is None.

    Attributes:
        id: `EMBEDDING/CLASSIFIER`, then any hyper-parameters that tell it from other rows.
        embedding_id: The same for the embedding alone.
        swept: The values in its id, by name.
        tuned: The values that were chosen on validation episodes.
        protocol: What decided the episodes.
        parameters: Both methods' hyper-parameters, as `METHOD.FIELD`.
        accuracy: In per cent, among the queries whose class has supports.
        ci95: Half the width of its 95% interval.
        per_class_accuracy: The unweighted mean over the classes that have a query.
        baseline: The id of the row that this one is compared with.
        difference: This accuracy minus the baseline's, on the same episodes.
        difference_ci95: Half the width of the 95% interval of that paired difference.
        hubness_ci95: Half the width of the 95% interval of each hubness measure.
        undefined: For each measure that some episodes lack, how many were left out.
        seconds: Time in the embedding, its hubness and the classifier, without compilation.
        auroc: Like `aupr` and `precision_at_90_recall`: how well the classifier's novelty finds
            the outliers, in per cent; None without outliers. Each has its `_ci95`.
        embedding_revision: Like `classifier_revision`: the method's `revision`, and for a plugin
            the fingerprint of its source. None if the results were saved without it.
    """

    id: str
    embedding: str
    classifier: str
    embedding_id: str
    swept: dict[str, Any]
    tuned: dict[str, Any]
    protocol: dict[str, Any]
    parameters: dict[str, Any]
    accuracy: float
    ci95: float | None
    per_class_accuracy: float
    baseline: str | None
    difference: float | None
    difference_ci95: float | None
    skewness: float | None
    hub_occurrence: float | None
    antihub_occurrence: float | None
    robinhood_index: float | None
    hubness_ci95: dict[str, float | None]
    undefined: dict[str, int]
    seconds: float
    auroc: float | None = None
    auroc_ci95: float | None = None
    aupr: float | None = None
    aupr_ci95: float | None = None
    precision_at_90_recall: float | None = None
    precision_at_90_recall_ci95: float | None = None
    embedding_revision: str | None = None
    classifier_revision: str | None = None

    def with_interval(self, measure: str) -> tuple[float | None, float | None]:
        """Returns the mean and the interval of the accuracy or of a measure of detection."""
        interval = "ci95" if measure == "accuracy" else f"{measure}_ci95"
        return getattr(self, measure), getattr(self, interval)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Rank:
    """An embedding over all classifiers, as in Table 2 of the noHub paper.

    Attributes:
        accuracy: The mean of its rows' accuracies.
        score: How many other embeddings it beats significantly, averaged over the classifiers;
            None for a single episode, which allows no test.
    """

    embedding_id: str
    accuracy: float
    score: float | None


@dataclasses.dataclass(frozen=True, kw_only=True)
class Results:
    """All rows of a run; `results["cl2/simpleshot"]` picks one by its id.

    Attributes:
        rows: In the order of the embeddings, then of the classifiers.
        ranking: One entry for each embedding.
        tuning: One entry for each tuned row.
        data: The source, sizes and fingerprint of the features and of the base features.
        device: What computed them.
        notes: Where the run had to depart from what was asked.
        seconds: The time of each stage, such as `cl2`, `cl2/hubness` and `cl2/simpleshot`.
        per_episode: (E,) arrays, such as `cl2/simpleshot/accuracy` and `cl2/skewness`.
        predictions: (E, n_Q) predicted labels for each id, with `save_predictions`.
        diagnostics: What figures need, such as `EMBEDDING/gram` and `ID/history`.
    """

    rows: list[Row]
    ranking: list[Rank]
    tuning: list[Choice]
    data: dict[str, Any]
    device: dict[str, Any]
    notes: list[str]
    seconds: dict[str, float] = dataclasses.field(repr=False, default_factory=dict)
    per_episode: dict[str, np.ndarray] = dataclasses.field(repr=False, default_factory=dict)
    predictions: dict[str, np.ndarray] = dataclasses.field(repr=False, default_factory=dict)
    diagnostics: dict[str, np.ndarray] = dataclasses.field(repr=False, default_factory=dict)

    def __getitem__(self, id: str) -> Row:
        for row in self.rows:
            if row.id == id:
                return row
        raise KeyError(f"No row {id!r}; there are: {', '.join(row.id for row in self.rows)}")

    def to_frame(self) -> Any:
        """Returns a pandas DataFrame with a line for each row, and a column for each figure.

        The protocol's values, and the hyper-parameters as `METHOD.FIELD`, have columns too.
        """
        lines = []
        for row in self.rows:
            line = {name: value for name, value in vars(row).items() if not isinstance(value, dict)}
            line |= {f"{measure}_ci95": value for measure, value in row.hubness_ci95.items()}
            lines.append(line | row.protocol | row.swept | row.parameters)
        return import_extra("pandas", "to_frame makes a DataFrame").DataFrame(lines)


def _make_row(plan: Plan, found: Measurements, variant: Variant) -> Row:
    embedding_id, id = variant.embedding_id, variant.id
    accuracies = found.per_episode[f"{id}/accuracy"]
    by_class = found.per_episode.get(f"{id}/per_class_accuracy", accuracies)
    difference = Estimate(None, None, 0)
    if plan.baseline:
        difference = estimate(accuracies - found.per_episode[f"{plan.baseline}/accuracy"])
    hubness = {m: estimate(found.per_episode[f"{embedding_id}/{m}"]) for m in Hubness._fields}
    means: dict[str, Any] = {measure: value.mean for measure, value in hubness.items()}
    for measure in Detection._fields if plan.protocol.open_set else ():
        means[measure], means[f"{measure}_ci95"], _ = estimate(found.per_episode[f"{id}/{measure}"])
    return Row(
        id=id,
        embedding=variant.asked_embedding,
        classifier=variant.classifier.name,
        embedding_id=embedding_id,
        swept=variant.swept,
        tuned=variant.tuned,
        protocol=plan.record(),
        parameters=variant.parameters(plan.task),
        accuracy=float(accuracies.mean()),
        ci95=estimate(accuracies).ci95,
        per_class_accuracy=float(by_class.mean()),
        baseline=plan.baseline,
        difference=difference.mean,
        difference_ci95=difference.ci95,
        **means,
        hubness_ci95={measure: value.ci95 for measure, value in hubness.items()},
        undefined={measure: v.undefined for measure, v in hubness.items() if v.undefined},
        seconds=sum(found.seconds[key] for key in (embedding_id, f"{embedding_id}/hubness", id)),
        embedding_revision=str(revision_of(variant.embedding)),
        classifier_revision=str(revision_of(variant.classifier)),
    )


def _rank(plan: Plan, found: Measurements) -> list[Rank]:
    groups = list(dict.fromkeys(variant.group for variant in plan.variants))
    accuracies = np.reshape(
        [found.per_episode[f"{variant.id}/accuracy"] for variant in plan.variants],
        (len(groups), -1, plan.protocol.count),
    )
    return [
        Rank(
            embedding_id=group,
            accuracy=float(own.mean()),
            score=float(score) if plan.protocol.count > 1 else None,
        )
        for group, own, score in zip(groups, accuracies, ranking_scores(accuracies), strict=True)
    ]


def _mean_descents(plan: Plan, found: Measurements) -> Iterator[tuple[str, np.ndarray]]:
    count = plan.protocol.count
    for id, sums in found.descents.items():
        mean, mean_square = sums / count
        deviation = np.sqrt(np.maximum(mean_square - mean**2, 0))
        ci95 = deviation * (interval_factor(count) if count > 1 else 0)
        yield f"{id}/descent", np.array([mean, ci95], np.float32)


def descent_sums(descent: np.ndarray, count: int) -> np.ndarray:
    """Undoes the averaging of a saved descent over `count` episodes."""
    mean, ci95 = descent.astype(np.float64)
    variance = (ci95 / interval_factor(count)) ** 2 if count > 1 else 0
    return count * np.stack([mean, mean**2 + variance])


def summarise(
    outcomes: Sequence[tuple[Plan, Measurements]],
    tuning: list[Choice],
    device: dict[str, Any],
    notes: list[str],
) -> Results:
    """Averages the measurements of each plan's episodes."""
    first, whole = outcomes[0][0], Measurements.join([found for _, found in outcomes])
    return Results(
        rows=[_make_row(plan, found, row) for plan, found in outcomes for row in plan.variants],
        ranking=[rank for outcome in outcomes for rank in _rank(*outcome)],
        tuning=tuning,
        data=first.data_summary,
        device=device,
        notes=notes,
        seconds=whole.seconds,
        per_episode=whole.per_episode,
        predictions={id: first.protocol.data.classes[p] for id, p in whole.predictions.items()},
        diagnostics=whole.diagnostics | dict(d for o in outcomes for d in _mean_descents(*o)),
    )
