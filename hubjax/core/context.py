"""What a method is told besides the points. Nothing here depends on the query labels."""

import dataclasses
from collections.abc import Collection
from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

BaseStatistic = Literal["mean", "components", "directions", "nuisance"]

NO_BASE = "there are no base features"

_ROWS_PER_PASS = 8192


class BaseStatistics(NamedTuple):
    """Summaries of the base (training-class) features. What no method asked for is None.

    Attributes:
        mean: (D,).
        components: (D, D) principal axes as columns, by falling variance.
        directions: (N, D) all base features, scaled to unit length.
        nuisance: (D, r) what `nuisance_axes` returns. A classifier gets it only after an embedding
            that `keeps_axes`.
    """

    mean: Array | None = None
    components: Array | None = None
    directions: Array | None = None
    nuisance: Array | None = None


def base_statistics(
    features: np.ndarray, wanted: Collection[BaseStatistic], classes: np.ndarray | None = None
) -> BaseStatistics:
    """The wanted summaries of (N, D) base features with (N,) classes, in float64 on the host."""
    mean = features.mean(0, dtype=np.float64)
    found: dict[str, np.ndarray] = {"mean": mean}
    if "components" in wanted:
        # float32 eigensolvers fail on the repeated zero eigenvalues of dead channels.
        scatter = np.zeros((len(mean), len(mean)))
        for start in range(0, len(features), _ROWS_PER_PASS):
            centred = features[start : start + _ROWS_PER_PASS] - mean
            scatter += centred.T @ centred
        found["components"] = np.linalg.eigh(scatter)[1][:, ::-1]
    if "directions" in wanted:
        norms = np.sqrt(np.einsum("ij,ij->i", features, features))
        found["directions"] = features / np.maximum(norms, 1e-12)[:, None]
    if "nuisance" in wanted:
        from hubjax.math.nuisance import nuisance_axes  # SciPy's parts are slow to import.

        found["nuisance"] = nuisance_axes(features, mean, classes)
    return BaseStatistics(**{k: jnp.asarray(v, np.float32) for k, v in found.items()})


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, kw_only=True)
class Context:
    """The third argument of every method.

    Attributes:
        ways: The number of classes K (static).
        base: Statistics of the base features; all None when there are none.
        prior: (K,) expected shares of the classes among the queries, if the user gave them.
        key: A random key for this episode.
        history: Whether to record the objective at each step (static).
    """

    ways: int = dataclasses.field(metadata={"static": True})
    base: BaseStatistics = dataclasses.field(default_factory=BaseStatistics)
    prior: Array | None = None
    key: Array | None = None
    history: bool = dataclasses.field(default=False, metadata={"static": True})

    def class_shares(self) -> Array:
        """The (K,) prior, scaled to sum to 1; even shares if there is none."""
        if self.prior is None:
            return jnp.full(self.ways, 1 / self.ways, jnp.float32)
        return self.prior / self.prior.sum()


@dataclasses.dataclass(frozen=True, kw_only=True)
class Task:
    """The sizes of an episode, for decisions made before anything is compiled."""

    ways: int
    supports: int
    queries: int
    dimensions: int
    base_rows: int
    stored_mean: bool = False
    signed: bool = False  # Whether any feature is negative.

    @property
    def has_base(self) -> bool:
        """Whether there are base features."""
        return self.base_rows > 0

    @property
    def points(self) -> int:
        """Supports and queries together."""
        return self.supports + self.queries


def too_few_queries(queries: int, ways: int) -> bool:
    """Whether the queries are too few for their mean or their class shares to say anything."""
    return queries < 2 * ways
