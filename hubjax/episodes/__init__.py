"""Protocols, a file each: from a seed to the row indices of episodes."""

from hubjax.episodes.protocol import EpisodeBatch, Episodes, Protocol

__all__ = ["EpisodeBatch", "Episodes", "Protocol"]
