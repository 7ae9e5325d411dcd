"""Samplers: from a seed to the row indices of episodes."""

from hubjax.episodes.base import Episodes, Sampler, Trials, prepare_trials
from hubjax.episodes.protocols import Balanced
from hubjax.episodes.replay import EPISODES_FORMAT_VERSION, Replay

__all__ = [
    "EPISODES_FORMAT_VERSION",
    "Balanced",
    "Episodes",
    "Replay",
    "Sampler",
    "Trials",
    "prepare_trials",
]
