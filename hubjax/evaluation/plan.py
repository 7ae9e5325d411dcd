"""A checked plan for episodes of one shape, so that bad input fails before anything compiles."""

import dataclasses
import functools
import hashlib
import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from hubjax.core.context import Task
from hubjax.core.methods import Classifier, Embedding, Method
from hubjax.core.parameters import parameters_of
from hubjax.core.selection import drop_inapplicable, method_notes, too_large
from hubjax.episodes import Balanced, Dirichlet, Effective, Replay, Sampler, Whole
from hubjax.errors import InputError, unknown_name
from hubjax.evaluation.pairs import Pair, make_id, make_pairs
from hubjax.evaluation.priors import class_weights, prior_notes
from hubjax.evaluation.settings import DEFAULT_EPISODES, DEFAULT_WAYS, Settings
from hubjax.features import BaseSet, FeatureSet
from hubjax.files.paths import user_path
from hubjax.math.geometry import distance_block_rows
from hubjax.runtime.devices import memory_limit

_USUAL_BASELINE = "cl2/simpleshot"
_PROTOCOL_SETTINGS = (
    "protocol",
    "ways",
    "shots",
    "queries",
    "concentration",
    "effective_ways",
    "support_fraction",
)


def digest(deciding: Any) -> str:
    """A hash of plain values."""
    return hashlib.sha256(json.dumps(deciding, default=repr).encode()).hexdigest()


@dataclasses.dataclass(frozen=True)
class Inputs:
    """The features that episodes come from, and the base features that go with them."""

    data: FeatureSet
    base: BaseSet

    @functools.cached_property
    def summary(self) -> dict[str, Any]:
        """The features' summary, with that of the base features under `base`."""
        return {**self.data.summary(), "base": self.base.summary()}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Plan:
    """Pairs of methods on shared episodes.

    Attributes:
        shape: The ways and shots, as far as they are swept.
        baseline: The id of the pair that the others are compared with, if any.
        notes: What the user should be told first.
    """

    settings: Settings
    inputs: Inputs
    prior: np.ndarray | None
    sampler: Sampler
    task: Task
    pairs: list[Pair]
    shape: Mapping[str, int]
    baseline: str | None
    notes: list[str]

    @property
    def embeddings(self) -> dict[str, Embedding]:
        """By id."""
        return {pair.embedding_id: pair.embedding for pair in self.pairs}

    @property
    def methods(self) -> list[Method]:
        """The embeddings, then the classifiers, without repeats."""
        return [*self.embeddings.values(), *dict.fromkeys(pair.classifier for pair in self.pairs)]

    @functools.cached_property
    def fingerprint(self) -> str:
        """A hash of all that decides the figures; paths and batch sizes are not part of it."""
        data = self.inputs.summary
        return digest(
            [
                data["fingerprint"],
                data["base"] and data["base"]["fingerprint"],
                self.sampler.protocol(),
                self.settings.seed,
                self.baseline,
                None if self.prior is None else self.prior.tolist(),
                sorted([p.id, p.embedding.settings(), p.classifier.settings()] for p in self.pairs),
            ]
        )


def hubness_bytes(task: Task) -> int:
    """The memory that one episode's hubness measures take."""
    return 4 * task.points * (2 * task.dimensions + 3 * distance_block_rows(task.points))


def _make_sampler(settings: Settings, data: FeatureSet) -> Sampler:
    if settings.episode_file:
        return Replay(data, user_path(settings.episode_file), settings.episodes)
    if settings.protocol == "whole":
        return Whole(data, support_fraction=settings.support_fraction)
    sizes = {
        "shots": settings.shots,
        "queries": settings.queries,
        "episodes": settings.episodes or DEFAULT_EPISODES,
        "seed": settings.seed,
    }
    if settings.protocol == "effective":
        ways = settings.ways or max(len(data.classes), 2)
        return Effective(data, ways=ways, effective_ways=settings.effective_ways, **sizes)
    ways = settings.ways or DEFAULT_WAYS
    if settings.protocol == "dirichlet":
        return Dirichlet(data, ways=ways, concentration=settings.concentration, **sizes)
    return Balanced(data, ways=ways, **sizes)


def _idle_settings_notes(settings: Settings, sampler: Sampler) -> list[str]:
    """Names the settings that were changed but do not apply."""
    protocol, specs = sampler.protocol(), parameters_of(Settings)
    idle = [
        name
        for name in _PROTOCOL_SETTINGS
        if getattr(settings, name) not in (specs[name].default, protocol.get(name))
    ]
    return [f"{', '.join(idle)}: no effect under protocol={protocol['protocol']}."] if idle else []


def _baseline(wanted: str | None, pairs: list[Pair], shape: Mapping[str, int]) -> str | None:
    id, known = make_id(wanted or _USUAL_BASELINE, shape), [pair.id for pair in pairs]
    if wanted and id not in known:
        raise unknown_name("baseline", wanted, [k.removesuffix(make_id("", shape)) for k in known])
    return id if wanted != "" and id in known else None


def make_plan(
    settings: Settings,
    inputs: Inputs,
    embeddings: list[Embedding],
    classifiers: list[Classifier],
    shape: Mapping[str, int],
) -> Plan:
    """Checks the settings, with `shape` in place of their own, against the data."""
    settings, data = dataclasses.replace(settings, **shape), inputs.data  # type: ignore[arg-type]
    sampler = _make_sampler(settings, data)
    prior = None if settings.class_prior is None else class_weights(settings.class_prior, data)
    task = inputs.base.task(
        ways=sampler.ways,
        supports=sampler.supports,
        queries=sampler.queries,
        dimensions=data.features.shape[1],
        signed=bool(data.features.min() < 0),
    )

    memory = memory_limit(settings.memory_gib)
    embeddings, notes = drop_inapplicable(embeddings, settings.embeddings, task, memory)
    classifiers, skipped = drop_inapplicable(classifiers, settings.classifiers, task, memory)
    if (needed := hubness_bytes(task)) > memory:
        raise InputError(f"Hubness cannot be measured: {too_large(task, needed, memory)}")
    notes += skipped + method_notes([*embeddings, *classifiers], task)
    notes += prior_notes(classifiers, prior, sampler, data)
    notes += _idle_settings_notes(settings, sampler)
    if (settings.episodes or 0) > sampler.count:
        notes.append(f"{settings.episodes} episodes were asked for; there are {sampler.count}.")

    pairs = make_pairs(embeddings, classifiers, shape)
    return Plan(
        settings=settings,
        inputs=inputs,
        prior=prior,
        sampler=sampler,
        task=task,
        pairs=pairs,
        shape=shape,
        baseline=_baseline(settings.baseline, pairs, shape),
        notes=notes,
    )
