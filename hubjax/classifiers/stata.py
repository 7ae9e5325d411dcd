"""StatA (Zanella et al., CVPR 2025)."""

from typing import ClassVar

import jax.numpy as jnp
from jax import Array

from hubjax.classifiers.from_names import VARIANCE_FLOOR, GraphFromNames, winner_counts
from hubjax.core.context import Context
from hubjax.core.parameters import parameter
from hubjax.core.records import Classified
from hubjax.math.geometry import matmul, normalize

_STEPS = 5

_Gaussians = tuple[Array, Array]  # (K, d) means and variances.


class StatA(GraphFromNames, name="stata"):
    """Fits a diagonal Gaussian to each class, which stays near its name while it has few queries.

    With c_k queries, a class's mean and variances move a share c_k / (c_k + α) from the name's.
    """

    title: ClassVar[str] = "StatA"
    paper: ClassVar[str] = "zanella2025realistic"
    uses_supports: ClassVar[bool] = False

    alpha: float = parameter(default=1.0, above=0, help="α, a name's weight in queries.")

    def __call__(self, z: Array, support_labels: Array, context: Context) -> Classified:
        episode = self.episode(z, support_labels, context)
        # Variances of centred points lose less precision in float32.
        centre = episode.query.mean(0)
        query, class_features = episode.query - centre, episode.class_features - centre
        zero_shot = episode.zero_shot
        query_and_squares = jnp.hstack([query, query**2])

        def moments(u: Array) -> list[Array]:
            """Returns each class's weighted mean of the queries, and of their squares."""
            return jnp.split(
                matmul(u / jnp.maximum(u.sum(1, keepdims=True), 1e-30), query_and_squares), 2, 1
            )

        def likelihood(model: _Gaussians) -> Array:
            means, variances = model
            offsets = jnp.sum(
                means**2 / variances + jnp.log(variances / anchor_variance), 1, keepdims=True
            )
            weights = jnp.hstack([means / variances, -0.5 / variances])
            return matmul(weights, query_and_squares.T) - offsets / 2

        def fit(u: Array) -> _Gaussians:
            (first, second), counts = moments(u), winner_counts(u)
            share = counts / (counts + self.alpha)
            mixed = share * normalize(first + centre) + (1 - share) * episode.class_features
            means = normalize(mixed) - centre
            of_queries = second + means * (means - 2 * first)
            of_anchor = anchor_variance + (class_features - means) ** 2
            return means, jnp.maximum(share * of_queries + (1 - share) * of_anchor, VARIANCE_FLOOR)

        first, second = moments(zero_shot)
        about_names = second + class_features * (class_features - 2 * first)
        anchor_variance = jnp.maximum(
            jnp.sum(zero_shot.mean(1)[:, None] * about_names, 0), VARIANCE_FLOOR
        )
        start = zero_shot, (class_features, jnp.broadcast_to(anchor_variance, class_features.shape))
        sum_neighbours = self.neighbour_sums(episode.query)
        u, _ = self.alternate(start, episode.logits, sum_neighbours, likelihood, fit, _STEPS)
        return Classified(u.T)
