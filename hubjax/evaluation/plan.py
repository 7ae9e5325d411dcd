"""Turns settings into a checked plan, so that bad input fails before anything is compiled."""

import dataclasses
import functools
import hashlib
import json
import os
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hubjax.context import Task
from hubjax.episodes import Balanced, Replay, Sampler
from hubjax.errors import InputError
from hubjax.evaluation.selection import distinguishing_settings, group_parameters, select_methods
from hubjax.evaluation.settings import DEFAULT_EPISODES, Settings
from hubjax.features import FeatureSet, FeatureSource, check_features, find_split, load_features
from hubjax.methods import Classifier, Embedding, Method


@dataclasses.dataclass(frozen=True)
class Plan:
    """What a run will compute. `notes` are the things that its user should be told first."""

    settings: Settings
    data: FeatureSet
    base: FeatureSet | None
    sampler: Sampler
    task: Task
    embeddings: list[Embedding]
    classifiers: list[Classifier]
    notes: list[str]

    @property
    def methods(self) -> list[Method]:
        """The embeddings, then the classifiers."""
        return [*self.embeddings, *self.classifiers]

    def id_of(self, *methods: Method) -> str:
        """The names joined by a slash, then any values that tell them from their namesakes."""
        values = [text for m in methods for text in distinguishing_settings(m, self.methods)]
        return " ".join(["/".join(method.name for method in methods), *values])

    @functools.cached_property
    def data_summary(self) -> dict[str, Any]:
        """The features' summary, with that of the base features under `base`."""
        return {**self.data.summary(), "base": self.base.summary() if self.base else None}

    @functools.cached_property
    def fingerprint(self) -> str:
        """A hash of all that decides the figures; paths and batch sizes are not part of it."""
        data = self.data_summary
        deciding = [
            data["fingerprint"],
            data["base"] and data["base"]["fingerprint"],
            self.sampler.protocol(),
            self.settings.seed,
            sorted([self.id_of(method), method.settings()] for method in self.methods),
        ]
        return hashlib.sha256(json.dumps(deciding, default=repr).encode()).hexdigest()


def load_base(source: FeatureSource | ArrayLike | None, dimensions: int) -> FeatureSet | None:
    """Loads base features, if there are any, and checks that they have the given size."""
    if source is None:
        return None
    if isinstance(source, str | os.PathLike | FeatureSet):
        base = load_features(source, "train")
    else:
        features = check_features(source, "The base features")
        base = FeatureSet(features, np.zeros(len(features), int))
    if base.features.shape[1] != dimensions:
        raise InputError(
            f"The base features from {base.source} have {base.features.shape[1]} dimensions, "
            f"but the features have {dimensions}. Both must come from the same backbone."
        )
    return base


def method_notes(methods: list[Method], task: Task) -> list[str]:
    """What the methods have to say about a task, without repeats."""
    return list(dict.fromkeys(f"{m.name}: {note}" for m in methods for note in m.notes(task)))


def _make_sampler(settings: Settings, data: FeatureSet) -> Sampler:
    if settings.episode_file:
        return Replay(data, Path(settings.episode_file).expanduser(), settings.episodes)
    return Balanced(
        data,
        ways=settings.ways,
        shots=settings.shots,
        queries=settings.queries,
        episodes=settings.episodes or DEFAULT_EPISODES,
        seed=settings.seed,
    )


def make_plan(settings: Settings) -> Plan:
    """Loads the data and checks the settings against it."""
    parameters = group_parameters(settings.parameters or {})
    embeddings = select_methods(Embedding, settings.embeddings, parameters)
    classifiers = select_methods(Classifier, settings.classifiers, parameters)
    methods: list[Method] = [*embeddings, *classifiers]

    data = load_features(settings.features, settings.split)
    sampler = _make_sampler(settings, data)
    dimensions, base = data.features.shape[1], None
    if settings.base_features is not None:
        base = load_base(settings.base_features, dimensions)
    elif any(method.base_statistics() for method in methods):
        base = load_base(find_split(settings.features, "train"), dimensions)
    task = Task(
        ways=sampler.ways,
        supports=sampler.supports,
        queries=sampler.queries,
        dimensions=dimensions,
        has_base=base is not None,
    )

    notes = method_notes(methods, task)
    if unused := sorted(parameters.keys() - {method.name for method in methods}):
        notes.append(f"The settings of {', '.join(unused)} have no effect on this run's methods.")
    if (settings.episodes or 0) > sampler.count:
        notes.append(f"There are only {sampler.count} episodes to run, not {settings.episodes}.")
    return Plan(settings, data, base, sampler, task, embeddings, classifiers, notes)
