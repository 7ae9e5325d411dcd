"""The usual protocol (Vinyals et al., 2016)."""

import numpy as np

from hubjax.episodes.seeded import Seeded


class Balanced(Seeded, name="balanced"):
    """Gives each class the same number of queries."""

    balanced = True

    def _query_counts(self, episodes: range, spare: np.ndarray) -> np.ndarray:
        return np.full_like(spare, self.queries)

    def _describe_queries(self) -> str:
        return f"balanced, {self.queries} queries a class"
