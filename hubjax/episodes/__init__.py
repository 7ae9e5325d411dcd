"""Samplers: from a seed to the row indices of episodes."""

from hubjax.episodes.protocol import Episodes, Sampler, Trials, prepare_trials
from hubjax.episodes.protocols import Balanced, Dirichlet, Effective
from hubjax.episodes.replay import EPISODES_FORMAT_VERSION, Replay
from hubjax.episodes.whole import Whole

__all__ = [
    "EPISODES_FORMAT_VERSION",
    "Balanced",
    "Dirichlet",
    "Effective",
    "Episodes",
    "Replay",
    "Sampler",
    "Trials",
    "Whole",
    "prepare_trials",
]
