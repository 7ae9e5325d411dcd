"""The outcome of a run."""

import dataclasses
from typing import Any

import numpy as np

from hubjax.evaluation.devices import Layout, usable_cores
from hubjax.evaluation.engine import Figures
from hubjax.evaluation.plan import Plan
from hubjax.hubness import Hubness
from hubjax.methods import Classifier, Embedding
from hubjax.statistics import estimate


@dataclasses.dataclass(frozen=True, kw_only=True)
class Row:
    """One embedding with one classifier, averaged over episodes. What is undefined is None.

    Attributes:
        id: `EMBEDDING/CLASSIFIER`, then any hyper-parameters that tell it from other rows.
        embedding_id: The same for the embedding alone.
        protocol: What decided the episodes.
        parameters: Both methods' hyper-parameters, as `METHOD.FIELD`.
        accuracy: In per cent.
        ci95: Half the width of its 95% interval.
        hubness_ci95: The same for each hubness measure.
        undefined: For each measure that some episodes lack, how many were left out.
        seconds: Time in the embedding, its hubness and the classifier, without compilation.
    """

    id: str
    embedding: str
    classifier: str
    embedding_id: str
    protocol: dict[str, Any]
    parameters: dict[str, Any]
    accuracy: float
    ci95: float | None
    skewness: float | None
    hub_occurrence: float | None
    antihub_occurrence: float | None
    robinhood_index: float | None
    hubness_ci95: dict[str, float | None]
    undefined: dict[str, int]
    seconds: float


@dataclasses.dataclass(frozen=True, kw_only=True)
class Results:
    """All rows of a run; `results["cl2/simpleshot"]` picks one by its id.

    Attributes:
        rows: In the order of the embeddings, then of the classifiers.
        data: The source, sizes and fingerprint of the features and of the base features.
        device: What computed them.
        notes: Where the run had to depart from what was asked.
        per_episode: (E,) arrays, such as `cl2/simpleshot/accuracy` and `cl2/skewness`.
        predictions: (E, n_Q) predicted labels for each id, with `save_predictions`.
        diagnostics: For the first episode, `EMBEDDING/gram` and each `ID/history`.
    """

    rows: list[Row]
    data: dict[str, Any]
    device: dict[str, Any]
    notes: list[str]
    per_episode: dict[str, np.ndarray] = dataclasses.field(repr=False)
    predictions: dict[str, np.ndarray] = dataclasses.field(repr=False)
    diagnostics: dict[str, np.ndarray] = dataclasses.field(repr=False)

    def __getitem__(self, id: str) -> Row:
        for row in self.rows:
            if row.id == id:
                return row
        raise KeyError(f"No row {id!r}; there are: {', '.join(row.id for row in self.rows)}")


def _make_row(plan: Plan, figures: Figures, embedding: Embedding, classifier: Classifier) -> Row:
    embedding_id, id = plan.id_of(embedding), plan.id_of(embedding, classifier)
    accuracies = figures.per_episode[f"{id}/accuracy"]
    hubness = {m: estimate(figures.per_episode[f"{embedding_id}/{m}"]) for m in Hubness._fields}
    means: dict[str, Any] = {measure: value.mean for measure, value in hubness.items()}
    return Row(
        id=id,
        embedding=embedding.name,
        classifier=classifier.name,
        embedding_id=embedding_id,
        protocol=plan.sampler.protocol(),
        parameters={
            f"{method.name}.{field}": value
            for method in (embedding, classifier)
            for field, value in method.settings().items()
        },
        accuracy=float(accuracies.mean()),
        ci95=estimate(accuracies).ci95,
        **means,
        hubness_ci95={measure: value.ci95 for measure, value in hubness.items()},
        undefined={measure: v.undefined for measure, v in hubness.items() if v.undefined},
        seconds=figures.seconds[embedding_id] + figures.seconds[id],
    )


def summarise(plan: Plan, layout: Layout, figures: Figures) -> Results:
    """Averages the figures of all episodes."""
    device = layout.devices[0]
    return Results(
        rows=[_make_row(plan, figures, e, c) for e in plan.embeddings for c in plan.classifiers],
        data=plan.data_summary,
        device={
            "platform": device.platform,
            "kind": device.device_kind,
            "count": len(layout.devices),
            "cpu_cores": usable_cores(),
            "batch_size": layout.per_device,
        },
        notes=plan.notes,
        per_episode=figures.per_episode,
        predictions={id: plan.data.classes[found] for id, found in figures.predictions.items()},
        diagnostics=figures.diagnostics,
    )
