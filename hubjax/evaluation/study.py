"""All that one command computes: a plan for each shape of episode, and the tuning before it."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

from hubjax.core.methods import Classifier, Embedding, Method
from hubjax.core.parameters import parameters_of
from hubjax.core.selection import group_parameters, select_methods, unused_settings
from hubjax.episodes import Protocol
from hubjax.episodes.whole import Whole
from hubjax.errors import InputError
from hubjax.evaluation import grids, tuning
from hubjax.evaluation.from_images import (
    MissingFeatures,
    extract_with_warnings,
    missing_features,
    origin_notes,
)
from hubjax.evaluation.plan import Plan, digest, make_plan
from hubjax.evaluation.published import check_declaration, has_figures
from hubjax.evaluation.published.downloads import download_at, recognise
from hubjax.evaluation.settings import Settings
from hubjax.features import BaseSet, FeatureSet, load_base, read_labelled
from hubjax.features.class_features import read_class_features, with_class_features


@dataclasses.dataclass(frozen=True, kw_only=True)
class Study:
    """What a run will compute.

    Attributes:
        plans: One for each combination of the swept values that decide the episodes.
        searches: For each of them, the plan that tunes it, if any.
        notes: What the user should be told first.
    """

    settings: Settings
    plans: list[Plan]
    searches: list[Plan | None]
    sweep: grids.Grid
    tune: grids.Grid
    notes: list[str]

    @property
    def methods(self) -> list[Method]:
        """Those of all plans."""
        return [method for plan in self.plans for method in plan.methods]

    @property
    def episodes(self) -> int:
        """How many there are to compute, tuning included."""
        return sum(plan.protocol.count for plan in (*self.plans, *self.searches) if plan)

    @functools.cached_property
    def fingerprint(self) -> str:
        """A hash of the settings and data that decide the figures."""
        return digest([plan and plan.fingerprint for plan in (*self.plans, *self.searches)])


def _base_of(settings: Settings, data: FeatureSet, methods: Sequence[Method]) -> BaseSet:
    if settings.base_features is not None:
        return load_base(settings.base_features, data, settings)
    if not any(method.base_statistics() for method in methods):
        return BaseSet()
    has_train = "train" in data.contents.origin.splits and not isinstance(
        settings.features, FeatureSet
    )
    return load_base(settings.features if has_train else None, data, settings, own_split=True)


def load_data(settings: Settings) -> tuple[FeatureSet, list[str]]:
    """Loads the split that episodes come from, with any class features, and notes on it."""
    data = read_labelled(settings.features, settings.split, settings)
    if settings.split != "test" and settings.split not in data.contents.origin.splits:
        raise InputError(f"{data.source} has no splits. Drop split, or pass a folder of splits.")
    if settings.class_features is not None:
        names = read_class_features(settings.class_features, settings.split)
        data = with_class_features(data, names)
    return data, [] if data is settings.features else list(data.contents.origin.notes)


def _grids(settings: Settings, methods: Sequence[Method]) -> tuple[grids.Grid, grids.Grid]:
    of_episodes = {**Protocol.flags(), "seed": Settings.flags()["seed"]}
    sweep = grids.parse_grid(settings.sweep, "sweep", methods, of_episodes)
    tune = grids.parse_grid(settings.tune, "tune", methods, {})
    for name in sweep.keys() & tune.keys():
        raise InputError(f"{name} is both swept and tuned. Drop one; an empty --tune= drops all.")
    owner = settings.protocol_class
    idle = sweep.keys() & of_episodes.keys() - parameters_of(owner).keys()
    if owner is Whole and len(set(sweep.get("shots", ())) - {0}) > 1:
        idle.add("shots")
    if idle:
        which = "an episode file" if settings.episode_file else f"protocol={settings.protocol}"
        raise InputError(
            f"{min(idle)} cannot be swept: under {which}, episodes have a fixed shape or no such "
            "setting. Drop that sweep, or choose another protocol."
        )
    return sweep, tune


def _with_paper(settings: Settings, plans: Sequence[Plan]) -> tuple[Settings, list[str]]:
    """Sets `published` if the features are known to be a paper's, and notes why not."""
    if settings.published:
        records = (plan.protocol.record() for plan in plans)
        if any(has_figures(settings.published, record, settings.split) for record in records):
            return settings, []
        return settings, ["published: no effect, since the paper has no figures for this protocol."]
    if settings.split != "test":
        return settings, []
    if name := recognise(plans[0].data_summary):
        return dataclasses.replace(settings, published=name), []
    if settings.images and download_at(settings.images):
        return settings, [
            "The paper's figures are not shown, since these features are not known to come from "
            "its downloads. If they do, say so with --published."
        ]
    return settings, []


def make_study(
    extract: Callable[[MissingFeatures], None] = extract_with_warnings, /, **keywords: Any
) -> Study:
    """Loads the data, and checks the settings of `hubjax.evaluate` against it.

    Features that are not there yet go to `extract`, once the methods' settings have been checked.
    """
    settings = Settings.from_keywords(keywords)
    check_declaration(settings.published)
    parameters = group_parameters(settings.parameters or {})
    embeddings = select_methods(Embedding, settings.embeddings, parameters)
    classifiers = select_methods(Classifier, settings.classifiers, parameters)
    methods = [*embeddings, *classifiers]
    sweep, tune = _grids(settings, methods)
    notes = grids.idle_notes(sweep, "sweep", methods) + grids.idle_notes(tune, "tune", methods)
    notes += unused_settings(parameters, settings.embeddings, settings.classifiers)

    with missing_features(settings) as missing:
        if missing:
            extract(missing)
    data, data_notes = load_data(settings)
    data_notes += origin_notes(settings, data)
    base = _base_of(settings, data, grids.expand(methods, sweep | tune))
    if base.rows and base.source == data.source and data.contents.origin.files:
        data_notes.append("The base features are the very rows that are evaluated.")
    held_out = tuning.validation_set(settings, data) if tune else None
    embeddings, classifiers = grids.expand(embeddings, sweep), grids.expand(classifiers, sweep)
    shapes = grids.points({name: sweep[name] for name in Settings.flags() if name in sweep})
    plans = [make_plan(settings, data, base, embeddings, classifiers, shape) for shape in shapes]
    settings, paper_notes = _with_paper(settings, plans)
    notes += paper_notes
    return Study(
        settings=settings,
        plans=plans,
        searches=[tuning.search_plan(plan, tune, held_out) if held_out else None for plan in plans],
        sweep=sweep,
        tune=tune,
        notes=list(dict.fromkeys([*(n for p in plans for n in p.notes), *notes, *data_notes])),
    )
