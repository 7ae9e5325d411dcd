"""MOON (Huang et al., ICML 2026)."""

from typing import ClassVar

import jax.numpy as jnp
from jax import Array

from hubjax.classifiers.from_names import OnGraph, winner_counts
from hubjax.core.context import Context
from hubjax.core.parameters import parameter
from hubjax.core.records import Classified
from hubjax.math.geometry import largest, matmul, normalize, squared_norms

_Classes = tuple[Array, Array]  # (K, d) mean directions and (K, 1) concentrations.


def _concentration(length: Array, dimensions: int) -> Array:
    """Estimates κ from the length of a mean of unit vectors (Banerjee et al., 2005)."""
    length = jnp.clip(length, 0, 0.999)
    return jnp.maximum((dimensions * length - length**3) / (1 - length**2), 1e-6)


class Moon(OnGraph, name="moon"):
    """Fits von Mises-Fisher classes to the surer queries, held to the names of unlikely classes."""

    title: ClassVar[str] = "MOON"
    paper: ClassVar[str] = "huang2026von"
    uses_supports: ClassVar[bool] = False

    largest_concentration: float = parameter(
        default=500.0, above=0, help="The cap on κ, which most classes reach."
    )

    def __call__(self, z: Array, support_labels: Array, context: Context) -> Classified:
        episode = self.episode(z, support_labels, context)
        query, names, zero_shot = episode.query, episode.names, episode.zero_shot
        dimensions = z.shape[1]
        presence = jnp.sqrt(zero_shot.mean(1) * largest(zero_shot, 1) + 1e-30)[:, None]
        hold = 1 / (presence / largest(presence, 0) + 1e-12)

        def likelihood(model: _Classes) -> Array:
            means, kappa = model
            normaliser = (dimensions - 1) / 2 * jnp.log(kappa / largest(kappa, 0))
            return kappa * (matmul(means, query.T) - 1) + normaliser

        def fit(u: Array) -> _Classes:
            entropy = -jnp.sum(u * jnp.log(u + 1e-30), axis=0)  # With a finite slope at u = 0.
            weights = u * (1 - entropy / jnp.log(len(u)))
            own = matmul(weights, query) / (weights.sum(1, keepdims=True) + 1e-10)
            share = (counts := winner_counts(u)) / (counts + hold)
            means = share * own + (1 - share) * names
            kappa = _concentration(jnp.sqrt(squared_norms(means) + 1e-30)[:, None], dimensions)
            return normalize(means), jnp.minimum(kappa, self.largest_concentration)

        apart = jnp.sum(zero_shot * (1 - matmul(names, query.T)), axis=1, keepdims=True)
        kappa = _concentration(1 - apart / (zero_shot.sum(1, keepdims=True) + 1e-10), dimensions)
        start, spread = (zero_shot, (names, kappa)), self.spreader(query)
        return Classified(self.alternate(start, episode.logits, spread, likelihood, fit, 1)[0].T)
