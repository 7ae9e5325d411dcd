"""Uneven queries (Veilleux et al., NeurIPS 2021)."""

import itertools

import numpy as np

from hubjax.core.parameters import parameter
from hubjax.episodes.draws import uniforms
from hubjax.episodes.seeded import Seeded
from hubjax.errors import InputError

# If a class is too small for its share, the episode's shares are drawn again from the next stream.
_FIRST_STREAM = 4
_FEASIBILITY_TRIALS = 1000


def round_shares(shares: np.ndarray, total: int) -> np.ndarray:
    """Rounds (E, K) shares to counts with that total: all down, then the largest remainders up."""
    counts, remainders = np.divmod(total * shares, 1)
    ranks = np.argsort(-remainders, axis=1, kind="stable").argsort(1)
    return (counts + (ranks < total - counts.sum(1, keepdims=True))).astype(int)


class Dirichlet(Seeded, name="dirichlet"):
    """Draws the classes' shares of the queries at random."""

    concentration: float = parameter(
        default=2.0, at_least=0.05, help="Under dirichlet: lower makes the classes less even."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        trials = self._counts(uniforms(0, _FIRST_STREAM, range(_FEASIBILITY_TRIALS), self._ways))
        tightest = np.sort(self.data.class_sizes)[: self._ways] - self.shots
        if (trials <= tightest).all(1).mean() < 0.01:
            raise InputError(
                f"{self._smallest_class()}, and the smallest classes can hardly ever supply "
                f"{self._ways * self.queries} queries in uneven shares. Lower queries or shots, or "
                "raise concentration."
            )

    def _counts(self, uniform: np.ndarray) -> np.ndarray:
        from scipy.special import gammaincinv  # Slow to import.

        gamma = gammaincinv(self.concentration, uniform)
        return round_shares(gamma / gamma.sum(1, keepdims=True), self._ways * self.queries)

    def _query_counts(self, episodes: range, spare: np.ndarray) -> np.ndarray:
        counts, streams = np.zeros_like(spare), itertools.count(_FIRST_STREAM)
        to_draw = np.ones(len(episodes), bool)
        while to_draw.any():
            uniform = uniforms(self.seed, next(streams), episodes, self._ways)
            counts[to_draw] = self._counts(uniform[to_draw])
            to_draw[:] = (counts > spare).any(1)
        return counts

    def _describe_queries(self) -> str:
        return f"{self._ways * self.queries} queries in Dirichlet({self.concentration:g}) shares"
