"""StatA (Zanella et al., CVPR 2025)."""

from typing import ClassVar

import jax.numpy as jnp
from jax import Array

from hubjax.classifiers.from_names import VARIANCE_FLOOR, OnGraph, winner_counts
from hubjax.core.context import Context
from hubjax.core.parameters import parameter
from hubjax.core.records import Classified
from hubjax.math.geometry import matmul, normalize

_STEPS = 5

_Gaussians = tuple[Array, Array]  # (K, d) means and variances.


class StatA(OnGraph, name="stata"):
    """Fits a diagonal Gaussian to each class, held to its name while it has few queries.

    With c_k queries, a class's mean and variances move a share c_k / (c_k + α) from the name's.
    """

    title: ClassVar[str] = "StatA"
    paper: ClassVar[str] = "zanella2025realistic"
    uses_supports: ClassVar[bool] = False

    alpha: float = parameter(default=1.0, above=0, help="α, a name's weight in queries.")

    def __call__(self, z: Array, support_labels: Array, context: Context) -> Classified:
        episode = self.episode(z, support_labels, context)
        centre = episode.query.mean(0)  # Squares about it do not cancel in float32.
        query, names, zero_shot = episode.query - centre, episode.names - centre, episode.zero_shot
        both = jnp.hstack([query, query**2])

        def moments(u: Array) -> list[Array]:
            """Each class's mean query, and its mean square."""
            return jnp.split(matmul(u / jnp.maximum(u.sum(1, keepdims=True), 1e-30), both), 2, 1)

        def likelihood(model: _Gaussians) -> Array:
            means, variances = model
            offsets = jnp.sum(means**2 / variances + jnp.log(variances / anchor), 1, keepdims=True)
            weights = jnp.hstack([means / variances, -0.5 / variances])
            return matmul(weights, both.T) - offsets / 2

        def fit(u: Array) -> _Gaussians:
            (first, second), counts = moments(u), winner_counts(u)
            share = counts / (counts + self.alpha)
            mixed = share * normalize(first + centre) + (1 - share) * episode.names
            means = normalize(mixed) - centre
            own, held = second + means * (means - 2 * first), anchor + (names - means) ** 2
            return means, jnp.maximum(share * own + (1 - share) * held, VARIANCE_FLOOR)

        first, second = moments(zero_shot)
        about_names = second + names * (names - 2 * first)
        anchor = jnp.maximum(jnp.sum(zero_shot.mean(1)[:, None] * about_names, 0), VARIANCE_FLOOR)
        start = zero_shot, (names, jnp.broadcast_to(anchor, names.shape))
        spread = self.spreader(episode.query)
        u, _ = self.alternate(start, episode.logits, spread, likelihood, fit, _STEPS)
        return Classified(u.T)
