"""Rows on episodes of one shape, checked so that bad input fails before anything compiles."""

import dataclasses
import functools
import hashlib
import json
from collections.abc import Iterable, Mapping
from typing import Any, Self

import numpy as np

from hubjax.core.context import Task, too_few_queries
from hubjax.core.method_pair import too_large
from hubjax.core.methods import Classifier, Embedding, Method
from hubjax.core.selection import drop_unsupported
from hubjax.episodes import Protocol
from hubjax.errors import InputError, unknown_name
from hubjax.evaluation.data import Data
from hubjax.evaluation.settings import Settings
from hubjax.evaluation.variants import RowId, Variant, make_id, make_variants
from hubjax.math.geometry import distance_block_rows
from hubjax.math.statistics import class_counts
from hubjax.runtime.compiling import Precision
from hubjax.runtime.devices import memory_limit

_USUAL_BASELINES = ("cl2/simpleshot", "l2/zero_shot")
_EPISODES_CHECKED_FOR_BALANCE = 100


def digest(values: Any) -> str:
    """Hashes plain values."""
    return hashlib.sha256(json.dumps(values, default=repr).encode()).hexdigest()


@dataclasses.dataclass(frozen=True, kw_only=True)
class Plan:
    """Rows to measure on shared episodes. It holds all that computing them needs.

    Attributes:
        protocol: Draws the episodes from the data.
        prior: (C,) how common each class of the data is among the queries, if that was given.
        task: The sizes of an episode.
        variants: The rows.
        shape: The swept values that decide the episodes, such as the ways and the seed.
        baseline: The row that the others are compared with, if any.
        memory: The bytes that methods may work in.
        batch_size: Episodes on each device at a time, if the user chose that.
        keeps_predictions: Whether the predicted labels are among the measurements.
        notes: What the user should be told first.
        identity: An object that its copies share, and no other plan does.
    """

    data: Data
    protocol: Protocol
    prior: np.ndarray | None
    task: Task
    variants: list[Variant]
    shape: Mapping[str, Any]
    baseline: RowId | None
    precision: Precision
    memory: int
    batch_size: int | None
    keeps_predictions: bool = False
    notes: list[str]
    identity: object = dataclasses.field(default_factory=object)

    def with_variants(self, variants: Iterable[Variant]) -> Self:
        """Returns the plan of other rows on the same episodes."""
        return dataclasses.replace(self, variants=list(variants))

    @property
    def methods(self) -> list[Method]:
        """The embeddings, then the classifiers, without repeats."""
        embeddings = {variant.embedding_id: variant.embedding for variant in self.variants}
        return [*embeddings.values(), *dict.fromkeys(v.classifier for v in self.variants)]

    @property
    def prior_by_label(self) -> dict[str, float] | None:
        """The classes' weights by label, as they are saved."""
        if self.prior is None:
            return None
        return dict(zip(map(str, self.data.features.classes), self.prior.tolist(), strict=True))

    def record(self, episodes: int | None = None) -> dict[str, Any]:
        """Returns all that decides its episodes, or the first so many, with a plugin's source."""
        protocol = self.protocol
        if episodes not in (None, protocol.count):
            protocol = dataclasses.replace(protocol, episodes=episodes)
        if protocol.source_fingerprint:
            return protocol.record() | {"source": protocol.source_fingerprint}
        return protocol.record()

    @functools.cached_property
    def fingerprint(self) -> str:
        """A hash of the settings and data that decide the figures, but not of the revisions.

        Saved runs are found by it, so it must stay the same from release to release.
        """
        base = self.data.summary["base"]
        rows = [[v.id, *(m.fingerprinted_settings() for m in v.methods)] for v in self.variants]
        values = [
            self.data.summary["fingerprint"],
            base["fingerprint"] if base else None,
            self.record(),
            self.protocol.seed,
            self.baseline,
            None if self.prior is None else self.prior.tolist(),
            sorted(rows),
        ]
        if self.precision != "exact":
            values.append(self.precision)
        return digest(values)


def hubness_bytes(task: Task) -> int:
    """Estimates the memory that one episode's hubness measures take."""
    return 4 * task.points * (2 * task.dimensions + 3 * distance_block_rows(task.points))


def _prior_notes(
    classifiers: list[Classifier], prior: np.ndarray | None, protocol: Protocol
) -> list[str]:
    """Warns of class shares that are not as assumed. The true counts never go to a method."""
    if prior is not None and not any(classifier.takes_prior for classifier in classifiers):
        return ["class_prior has no effect on this run's classifiers."]
    balancing = ", ".join(dict.fromkeys(c.name for c in classifiers if c.assumes_balance))
    ways, _, queries = protocol.shape
    if not balancing or too_few_queries(queries, ways):
        return []
    notes = []
    if protocol.open_set:
        notes.append(f"{balancing}: counts the outliers towards the classes' shares.")
    batch = protocol.batch(range(min(protocol.count, _EPISODES_CHECKED_FOR_BALANCE)))
    shares = batch.shares(np.ones(len(protocol.data.classes)) if prior is None else prior)
    counts = class_counts(batch.query_labels, ways)
    expected = counts.sum(1, keepdims=True) * shares
    if np.abs(counts - expected).max() >= 0.999:  # Rounding explains less than one query.
        assumed = "balanced queries" if prior is None else "the shares of class_prior"
        notes.append(
            f"{balancing}: assumes {assumed}, which these episodes do not have, so expect lower "
            "accuracy."
        )
    return notes


def _baseline(
    wanted: str | None, variants: list[Variant], shape: Mapping[str, Any]
) -> RowId | None:
    """Finds the row that `wanted` names. None asks for a usual one, and "" for no baseline."""
    shape_suffix = make_id("", shape)
    rows = {variant.id.removesuffix(shape_suffix): variant.id for variant in variants}
    if wanted is None:
        return next((rows[name] for name in _USUAL_BASELINES if name in rows), None)
    if wanted and wanted not in rows:
        raise unknown_name("baseline", wanted, rows)
    return rows.get(wanted)


def _task(protocol: Protocol, data: Data) -> Task:
    """Describes the protocol's episodes to the methods."""
    features = data.features
    all_supported = protocol.classes(range(1)) is None
    if not all_supported and not features.named.all():
        raise InputError(
            f"Class {features.name_class(int(features.named.argmin()))} of {features.source} has "
            "neither supports nor class features. Give class_features for every class, or raise "
            "shots."
        )
    return data.base.task(
        *protocol.shape,
        features.features,
        all_supported=all_supported,
        has_names=bool(features.named.any()),
        all_named=bool(features.named.all()),
    )


def make_plan(
    settings: Settings,
    data: Data,
    embeddings: list[Embedding],
    classifiers: list[Classifier],
    shape: Mapping[str, Any],
) -> Plan:
    """Checks the settings, with `shape` in place of their own, against the data."""
    protocol, protocol_notes = settings.make_protocol(data.features, shape)
    prior = settings.class_weights(data.features)
    task, memory = _task(protocol, data), memory_limit(settings.memory_gib)

    embeddings, embedding_notes = drop_unsupported(embeddings, settings.embeddings, task, memory)
    classifiers, classifier_notes = drop_unsupported(
        classifiers, settings.classifiers, task, memory
    )
    variants = make_variants(embeddings, classifiers, shape)
    for variant in variants:
        variant.check(task, memory)
    if hubness_bytes(task) > memory:
        reason = too_large(task, hubness_bytes(task), memory)
        raise InputError(f"Hubness cannot be measured: {reason}")

    notes = embedding_notes + classifier_notes
    notes += [note for variant in variants for note in variant.notes(task)]
    if task.has_names and not any(classifier.takes_names for classifier in classifiers):
        notes.append("class_features has no effect on this run's classifiers.")
    return Plan(
        data=data,
        protocol=protocol,
        prior=prior,
        task=task,
        variants=variants,
        shape=shape,
        baseline=_baseline(settings.baseline, variants, shape),
        precision=settings.precision,
        memory=memory,
        batch_size=settings.batch_size,
        notes=notes + _prior_notes(classifiers, prior, protocol) + protocol_notes,
    )
