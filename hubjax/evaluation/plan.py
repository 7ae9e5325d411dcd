"""Pipelines on episodes of one shape, checked so that bad input fails before anything compiles."""

import dataclasses
import functools
import hashlib
import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from hubjax.core.base import BaseSet
from hubjax.core.context import Task, too_few_queries
from hubjax.core.method_pair import too_large
from hubjax.core.methods import Classifier, Embedding, Method
from hubjax.core.selection import drop_unsupported
from hubjax.episodes import Protocol
from hubjax.errors import InputError, unknown_name
from hubjax.evaluation.settings import Settings
from hubjax.evaluation.variants import Variant, make_id, make_variants
from hubjax.features import FeatureSet
from hubjax.features.priors import class_weights
from hubjax.math.geometry import distance_block_rows
from hubjax.math.statistics import class_counts
from hubjax.runtime.devices import memory_limit

_USUAL_BASELINES = ("cl2/simpleshot", "l2/zero_shot")
_EPISODES_CHECKED = 100


def digest(deciding: Any) -> str:
    """Hashes plain values."""
    return hashlib.sha256(json.dumps(deciding, default=repr).encode()).hexdigest()


@dataclasses.dataclass(frozen=True, kw_only=True)
class Plan:
    """Pipelines on shared episodes.

    Attributes:
        shape: The swept values that decide the episodes, such as the ways and the seed.
        baseline: The id of the row that the others are compared with, if any.
        notes: What the user should be told first.
        identity: Shared with its copies, and with no other plan.
    """

    settings: Settings
    protocol: Protocol
    base: BaseSet
    prior: np.ndarray | None
    task: Task
    variants: list[Variant]
    shape: Mapping[str, Any]
    baseline: str | None
    notes: list[str]
    identity: object = dataclasses.field(default_factory=object)

    @property
    def methods(self) -> list[Method]:
        """The embeddings, then the classifiers, without repeats."""
        embeddings = {variant.embedding_id: variant.embedding for variant in self.variants}
        return [*embeddings.values(), *dict.fromkeys(v.classifier for v in self.variants)]

    @property
    def named_prior(self) -> dict[str, float] | None:
        """The classes' weights by label, as they are saved."""
        labels = map(str, self.protocol.data.classes)
        return None if self.prior is None else dict(zip(labels, self.prior.tolist(), strict=True))

    def record(self, episodes: int | None = None) -> dict[str, Any]:
        """Returns all that decides its episodes, or the first so many, with a plugin's source."""
        protocol = self.protocol
        if episodes not in (None, protocol.count):
            protocol = dataclasses.replace(protocol, episodes=episodes)
        source = protocol.source_fingerprint
        return protocol.record() | ({"source": source} if source else {})

    @functools.cached_property
    def data_summary(self) -> dict[str, Any]:
        """The features' summary, with that of the base features under `base`."""
        return {**self.protocol.data.summary(), "base": self.base.summary()}

    @functools.cached_property
    def fingerprint(self) -> str:
        """A hash of the settings and data that decide the figures, but not of the revisions."""
        rows = ([v.id, *(m.fingerprinted_settings() for m in v.methods)] for v in self.variants)
        return digest(
            [
                self.data_summary["fingerprint"],
                self.data_summary["base"] and self.data_summary["base"]["fingerprint"],
                self.record(),
                self.protocol.seed,
                self.baseline,
                None if self.prior is None else self.prior.tolist(),
                sorted(rows),
                *({self.settings.precision} - {"exact"}),
            ]
        )


def hubness_bytes(task: Task) -> int:
    """Estimates the memory that one episode's hubness measures take."""
    return 4 * task.points * (2 * task.dimensions + 3 * distance_block_rows(task.points))


def _prior_notes(
    classifiers: list[Classifier], prior: np.ndarray | None, protocol: Protocol
) -> list[str]:
    """Warns of class shares that are not as assumed. The true counts never go to a method."""
    if prior is not None and not any(classifier.takes_prior for classifier in classifiers):
        return ["class_prior has no effect on this run's classifiers."]
    names = ", ".join(dict.fromkeys(c.name for c in classifiers if c.assumes_balance))
    ways, _, queries = protocol.shape
    if not names or too_few_queries(queries, ways):
        return []
    batch = protocol.batch(range(min(protocol.count, _EPISODES_CHECKED)))
    shares = batch.shares(np.ones(len(protocol.data.classes)) if prior is None else prior)
    counts = class_counts(batch.query_labels, ways)
    notes = [f"{names}: counts the outliers towards the classes' shares."] * protocol.open_set
    if np.abs(counts - counts.sum(1, keepdims=True) * shares).max() < 0.999:
        return notes  # Rounding explains so much.
    assumed = "balanced queries" if prior is None else "the shares of class_prior"
    return [
        *notes,
        f"{names}: assumes {assumed}, which these episodes do not have, so expect lower accuracy.",
    ]


def _baseline(wanted: str | None, variants: list[Variant], shape: Mapping[str, Any]) -> str | None:
    known = [variant.id for variant in variants]
    ids = [make_id(name, shape) for name in ([wanted] if wanted else _USUAL_BASELINES)]
    id = next((id for id in ids if id in known), None)
    if wanted and id not in known:
        raise unknown_name("baseline", wanted, [k.removesuffix(make_id("", shape)) for k in known])
    return id if wanted != "" else None


def _task(protocol: Protocol, base: BaseSet) -> Task:
    data, supported = protocol.data, protocol.classes(range(1)) is None
    if not supported and not data.named.all():
        raise InputError(
            f"Class {data.name_class(int(data.named.argmin()))} of {data.source} has neither "
            "supports nor class features. Give class_features for every class, or raise shots."
        )
    named = {"has_names": bool(data.named.any()), "all_named": bool(data.named.all())}
    return base.task(*protocol.shape, data.features, all_supported=supported, **named)


def make_plan(
    settings: Settings,
    data: FeatureSet,
    base: BaseSet,
    embeddings: list[Embedding],
    classifiers: list[Classifier],
    shape: Mapping[str, Any],
) -> Plan:
    """Checks the settings, with `shape` in place of their own, against the data."""
    protocol, protocol_notes = settings.make_protocol(data, shape)
    prior = None if settings.class_prior is None else class_weights(settings.class_prior, data)
    task, memory = _task(protocol, base), memory_limit(settings.memory_gib)

    embeddings, notes = drop_unsupported(embeddings, settings.embeddings, task, memory)
    classifiers, skipped = drop_unsupported(classifiers, settings.classifiers, task, memory)
    for variant in (variants := make_variants(embeddings, classifiers, shape)):
        variant.check(task, memory)
    if (needed := hubness_bytes(task)) > memory:
        raise InputError(f"Hubness cannot be measured: {too_large(task, needed, memory)}")
    notes += skipped + [note for variant in variants for note in variant.notes(task)]
    if task.has_names and not any(classifier.takes_names for classifier in classifiers):
        notes.append("class_features has no effect on this run's classifiers.")
    return Plan(
        settings=settings,
        protocol=protocol,
        base=base,
        prior=prior,
        task=task,
        variants=variants,
        shape=shape,
        baseline=_baseline(settings.baseline, variants, shape),
        notes=notes + _prior_notes(classifiers, prior, protocol) + protocol_notes,
    )
