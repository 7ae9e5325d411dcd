"""MOON (Huang et al., ICML 2026)."""

from typing import ClassVar

import jax.numpy as jnp
from jax import Array

from hubjax.classifiers.from_names import GraphFromNames, winner_counts
from hubjax.core.context import Context
from hubjax.core.parameters import parameter
from hubjax.core.records import Classified
from hubjax.math.geometry import largest, matmul, normalize, squared_norms

_Classes = tuple[Array, Array]  # (K, d) mean directions and (K, 1) concentrations.


def _concentration(length: Array, dimensions: int) -> Array:
    """Estimates κ from the length of a mean of unit vectors (Banerjee et al., 2005)."""
    length = jnp.clip(length, 0, 0.999)
    return jnp.maximum((dimensions * length - length**3) / (1 - length**2), 1e-6)


class Moon(GraphFromNames, name="moon"):
    """Fits a von Mises-Fisher distribution to each class; unlikely ones stay near their names."""

    title: ClassVar[str] = "MOON"
    paper: ClassVar[str] = "huang2026von"
    uses_supports: ClassVar[bool] = False

    largest_concentration: float = parameter(
        default=500.0, above=0, help="The cap on κ, which most classes reach."
    )

    def __call__(self, z: Array, support_labels: Array, context: Context) -> Classified:
        episode = self.episode(z, support_labels, context)
        query, class_features, zero_shot = episode.query, episode.class_features, episode.zero_shot
        dimensions = z.shape[1]
        # The less likely a class is to be in the batch, the closer its mean stays to its name.
        presence = jnp.sqrt(zero_shot.mean(1) * largest(zero_shot, 1) + 1e-30)[:, None]
        name_weight = 1 / (presence / largest(presence, 0) + 1e-12)

        def likelihood(model: _Classes) -> Array:
            means, kappa = model
            normaliser = (dimensions - 1) / 2 * jnp.log(kappa / largest(kappa, 0))
            return kappa * (matmul(means, query.T) - 1) + normaliser

        def fit(u: Array) -> _Classes:
            # A query with an uncertain assignment counts less.
            entropy = -jnp.sum(u * jnp.log(u + 1e-30), axis=0)  # With a finite slope at u = 0.
            weights = u * (1 - entropy / jnp.log(len(u)))
            query_means = matmul(weights, query) / (weights.sum(1, keepdims=True) + 1e-10)
            counts = winner_counts(u)
            share = counts / (counts + name_weight)
            means = share * query_means + (1 - share) * class_features
            kappa = _concentration(jnp.sqrt(squared_norms(means) + 1e-30)[:, None], dimensions)
            return normalize(means), jnp.minimum(kappa, self.largest_concentration)

        spread = jnp.sum(zero_shot * (1 - matmul(class_features, query.T)), axis=1, keepdims=True)
        kappa = _concentration(1 - spread / (zero_shot.sum(1, keepdims=True) + 1e-10), dimensions)
        start = zero_shot, (class_features, kappa)
        sum_neighbours = self.neighbour_sums(query)
        u, _ = self.alternate(start, episode.logits, sum_neighbours, likelihood, fit, steps=1)
        return Classified(u.T)
