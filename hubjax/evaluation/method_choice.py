"""The methods that a run's settings ask for, and the values to sweep and tune.

All of this is checked before any data is read, since reading may mean hours of extraction.
"""

import dataclasses
from collections.abc import Sequence

from hubjax.core.methods import Classifier, Embedding, Method
from hubjax.core.parameters import parameters_of
from hubjax.core.selection import group_parameters, select_methods, unused_settings
from hubjax.episodes import Protocol
from hubjax.episodes.whole import Whole
from hubjax.errors import InputError
from hubjax.evaluation import grids
from hubjax.evaluation.settings import Settings


@dataclasses.dataclass(frozen=True, kw_only=True)
class MethodChoice:
    """The methods of a run.

    Attributes:
        embeddings: Like `classifiers`, one for each combination of its swept values.
        sweep: The values that each get rows of their own.
        tune: The values among which validation episodes choose.
        notes: Warnings about settings that have no effect.
    """

    embeddings: list[Embedding]
    classifiers: list[Classifier]
    sweep: grids.Grid
    tune: grids.Grid
    notes: list[str]

    def need_base_features(self) -> bool:
        """Tells whether any method reads them, at any of the values that are tuned."""
        methods: list[Method] = [*self.embeddings, *self.classifiers]
        return any(method.base_statistics() for method in grids.expand(methods, self.tune))


def _parse_sweep(settings: Settings, methods: Sequence[Method]) -> grids.Grid:
    """Reads `sweep`, and checks that the protocol has the settings which it varies."""
    episode_settings = {**Protocol.flags(), "seed": Settings.flags()["seed"]}
    sweep = grids.parse_grid(settings.sweep, "sweep", methods, episode_settings)
    accepted = parameters_of(settings.protocol_class)
    fixed = [name for name in sweep if name in episode_settings and name not in accepted]
    # The `whole` protocol only tells zero shots from some.
    if settings.protocol_class is Whole and len(set(sweep.get("shots", ())) - {0}) > 1:
        fixed.append("shots")
    if fixed:
        which = "an episode file" if settings.episode_file else f"protocol={settings.protocol}"
        raise InputError(
            f"{min(fixed)} cannot be swept: under {which}, episodes have a fixed shape or no such "
            "setting. Drop that sweep, or choose another protocol."
        )
    return sweep


def choose_methods(settings: Settings) -> MethodChoice:
    """Makes the methods that the settings name, at each of their swept values."""
    parameters = group_parameters(settings.parameters or {})
    embeddings = select_methods(Embedding, settings.embeddings, parameters)
    classifiers = select_methods(Classifier, settings.classifiers, parameters)
    methods = [*embeddings, *classifiers]
    sweep = _parse_sweep(settings, methods)
    tune = grids.parse_grid(settings.tune, "tune", methods, {})
    both = [name for name in sweep if name in tune]
    if both:
        raise InputError(
            f"{both[0]} is both swept and tuned. Drop one; an empty --tune= drops all."
        )
    return MethodChoice(
        embeddings=grids.expand(embeddings, sweep),
        classifiers=grids.expand(classifiers, sweep),
        sweep=sweep,
        tune=tune,
        notes=[
            *grids.unused_entries(sweep, "sweep", methods),
            *grids.unused_entries(tune, "tune", methods),
            *unused_settings(parameters, settings.embeddings, settings.classifiers),
        ],
    )
