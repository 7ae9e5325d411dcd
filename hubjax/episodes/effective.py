"""Queries of only a few of the classes (Martin et al., NeurIPS 2022)."""

import numpy as np

from hubjax.core.parameters import parameter
from hubjax.episodes.draws import distinct, uniforms
from hubjax.episodes.seeded import Seeded
from hubjax.errors import InputError
from hubjax.math.statistics import class_counts

_PRESENT_STREAM, _POOL_STREAM = 2, 3


class Effective(Seeded, name="effective"):
    """Draws the queries from the pooled rows of a few of the classes."""

    effective_ways: int = parameter(
        default=5, at_least=1, help="Under effective: the classes that the queries come from."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.effective_ways > self._ways:
            raise InputError(
                f"effective_ways is {self.effective_ways}, but an episode has only {self._ways} "
                "classes. Lower it, or raise ways."
            )

    @property
    def _ways(self) -> int:
        return self.ways or max(len(self.data.classes), 2)

    def _query_counts(self, episodes: range, spare: np.ndarray) -> np.ndarray:
        # A draw of its own, or a class's position would tell whether it has queries.
        uniform = uniforms(self.seed, _PRESENT_STREAM, episodes, self.effective_ways)
        present = distinct(uniform, self._ways)
        ends = np.take_along_axis(spare, present, 1).cumsum(1)
        uniform = uniforms(self.seed, _POOL_STREAM, episodes, self.effective_ways * self.queries)
        owners = np.sum(distinct(uniform, ends[:, -1])[..., None] >= ends[:, None], axis=-1)
        return class_counts(np.take_along_axis(present, owners, 1), self._ways)

    def _describe_queries(self) -> str:
        total = self.effective_ways * self.queries
        return f"{total} queries from {self.effective_ways} of the classes"
