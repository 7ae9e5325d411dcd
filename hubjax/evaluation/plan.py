"""Turns settings into a checked plan, so that bad input fails before anything is compiled."""

import dataclasses
import functools
import hashlib
import json
from typing import Any

import numpy as np

from hubjax.context import Task
from hubjax.episodes import Balanced, Dirichlet, Effective, Replay, Sampler, Whole
from hubjax.errors import InputError, unknown_name
from hubjax.evaluation.devices import memory_limit
from hubjax.evaluation.priors import class_weights, prior_notes
from hubjax.evaluation.selection import (
    distinguishing_settings,
    drop_inapplicable,
    group_parameters,
    method_notes,
    named_in,
    select_methods,
    too_large,
)
from hubjax.evaluation.settings import DEFAULT_EPISODES, DEFAULT_WAYS, Settings
from hubjax.features import BaseSet, FeatureSet, load_base, read_labelled
from hubjax.geometry import distance_block_rows
from hubjax.methods import Classifier, Embedding, Method
from hubjax.parameters import parameters_of
from hubjax.paths import user_path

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


@dataclasses.dataclass(frozen=True)
class Plan:
    """What a run will compute. `notes` are the things that its user should be told first."""

    settings: Settings
    data: FeatureSet
    base: BaseSet
    prior: np.ndarray | None
    sampler: Sampler
    task: Task
    embeddings: list[Embedding]
    classifiers: list[Classifier]
    notes: list[str]

    @property
    def methods(self) -> list[Method]:
        """The embeddings, then the classifiers."""
        return [*self.embeddings, *self.classifiers]

    @property
    def ids(self) -> list[str]:
        """The id of each pair of methods."""
        return [self.id_of(e, c) for e in self.embeddings for c in self.classifiers]

    @property
    def baseline(self) -> str | None:
        """The id that the others are compared with, if any."""
        if self.settings.baseline is not None:
            return self.settings.baseline or None
        return _USUAL_BASELINE if _USUAL_BASELINE in self.ids else None

    def id_of(self, *methods: Method) -> str:
        """The names joined by a slash, then any values that tell them from their namesakes."""
        values = [text for m in methods for text in distinguishing_settings(m, self.methods)]
        return " ".join(["/".join(method.name for method in methods), *values])

    @functools.cached_property
    def data_summary(self) -> dict[str, Any]:
        """The features' summary, with that of the base features under `base`."""
        return {**self.data.summary(), "base": self.base.summary()}

    @functools.cached_property
    def fingerprint(self) -> str:
        """A hash of all that decides the figures; paths and batch sizes are not part of it."""
        data = self.data_summary
        deciding = [
            data["fingerprint"],
            data["base"] and data["base"]["fingerprint"],
            self.sampler.protocol(),
            self.settings.seed,
            self.baseline,
            None if self.prior is None else self.prior.tolist(),
            sorted([self.id_of(method), method.settings()] for method in self.methods),
        ]
        return hashlib.sha256(json.dumps(deciding, default=repr).encode()).hexdigest()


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


def _base_of(settings: Settings, data: FeatureSet, methods: list[Method]) -> BaseSet:
    if settings.base_features is not None:
        return load_base(settings.base_features, data, settings)
    if not any(method.base_statistics() for method in methods):
        return BaseSet()
    has_train = "train" in data.contents.splits and not isinstance(settings.features, FeatureSet)
    return load_base(settings.features if has_train else None, data, settings, own_split=True)


def _idle_settings_notes(settings: Settings, sampler: Sampler) -> list[str]:
    """Names the settings that were changed but do not apply."""
    protocol, specs = sampler.protocol(), parameters_of(Settings)
    idle = [
        name
        for name in _PROTOCOL_SETTINGS
        if getattr(settings, name) not in (specs[name].default, protocol.get(name))
    ]
    return [f"{', '.join(idle)}: no effect under protocol={protocol['protocol']}."] if idle else []


def make_plan(settings: Settings) -> Plan:
    """Loads the data and checks the settings against it."""
    parameters = group_parameters(settings.parameters or {})
    embeddings = select_methods(Embedding, settings.embeddings, parameters)
    classifiers = select_methods(Classifier, settings.classifiers, parameters)

    data = read_labelled(settings.features, settings.split, settings)
    if settings.split != "test" and settings.split not in data.contents.splits:
        raise InputError(f"{data.source} has no splits. Drop split, or pass a folder of splits.")
    sampler = _make_sampler(settings, data)
    prior = None if settings.class_prior is None else class_weights(settings.class_prior, data)
    base = _base_of(settings, data, [*embeddings, *classifiers])
    task = base.task(
        ways=sampler.ways,
        supports=sampler.supports,
        queries=sampler.queries,
        dimensions=data.features.shape[1],
    )

    memory = memory_limit(settings.memory_gib)
    embeddings, notes = drop_inapplicable(embeddings, settings.embeddings, task, memory)
    classifiers, skipped = drop_inapplicable(classifiers, settings.classifiers, task, memory)
    if (needed := hubness_bytes(task)) > memory:
        raise InputError(f"Hubness cannot be measured: {too_large(task, needed, memory)}")
    methods = [*embeddings, *classifiers]
    notes += skipped + method_notes(methods, task) + prior_notes(classifiers, prior, sampler, data)
    named = named_in(settings.embeddings, Embedding) | named_in(settings.classifiers, Classifier)
    if unused := sorted(parameters.keys() - named):
        notes.append(f"The settings of {', '.join(unused)} have no effect on this run's methods.")
    notes += _idle_settings_notes(settings, sampler)
    if data is not settings.features:
        notes += data.contents.notes
    if base.rows and base.source == data.source and data.contents.files:
        notes.append("The base features are the very rows that are evaluated.")
    if (settings.episodes or 0) > sampler.count:
        notes.append(f"{settings.episodes} episodes were asked for; there are {sampler.count}.")

    plan = Plan(settings, data, base, prior, sampler, task, embeddings, classifiers, notes)
    if settings.baseline and settings.baseline not in plan.ids:
        raise unknown_name("baseline", settings.baseline, plan.ids)
    return plan
