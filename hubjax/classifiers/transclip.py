"""TransCLIP (Zanella et al., NeurIPS 2024)."""

import functools
from collections.abc import Callable
from typing import ClassVar, Literal

import jax
import jax.numpy as jnp
from jax import Array

from hubjax.classifiers.from_names import VARIANCE_FLOOR, GraphFromNames, NamedEpisode
from hubjax.core.context import Context
from hubjax.core.parameters import parameter
from hubjax.core.records import Classified
from hubjax.math.geometry import matmul, nearest_neighbours, normalize

_STEPS = 5
_SEEDS = 8
_SUPPORT_WEIGHTS = (0.1, 0.5, 1.0, 10.0)  # 50 γ, stage by stage.

_Gaussians = tuple[Array, Array]  # (K, d) means and the (d,) variances that they share.
_State = tuple[Array, _Gaussians]  # With the (K, n_Q) assignment.


def _first_means(episode: NamedEpisode) -> Array:
    """Starts each class at its supports' mean, or else at that of its most confident queries."""
    surest, rows = jax.lax.top_k(episode.zero_shot, min(_SEEDS, len(episode.query)))
    seeds = matmul(surest[:, None] / jnp.maximum(surest[:, :1, None], 1e-30), episode.query[rows])
    has_supports = episode.members.any(1, keepdims=True)
    return normalize(jnp.where(has_supports, matmul(episode.members, episode.support), seeds[:, 0]))


def _support_links(episode: NamedEpisode, skipped: int, count: int) -> tuple[Array, Array]:
    """Returns each support's cosines to its nearest queries, and their rows; both (n_S, count)."""
    cosines = matmul(episode.support, episode.query.T)
    values, rows = jax.lax.top_k(cosines, min(skipped + count, len(episode.query)))
    return values[:, -count:], rows[:, -count:]


def _scattered(values: Array, weights: Array, rows: Array, size: int) -> Array:
    """Sums (K, m) values along (m, k) weighted links into `size` points; (K, size)."""
    sent = jnp.zeros((len(values), size), values.dtype)
    return sent.at[:, rows].add(values[:, :, None] * weights)


class TransCLIP(GraphFromNames, name="transclip"):
    """Fits Gaussians with one diagonal covariance, guided by the zero-shot answers and a graph."""

    title: ClassVar[str] = "TransCLIP"
    paper: ClassVar[str] = "zanella2024boosting"

    lam: float | None = parameter(
        default=None,
        at_least=0,
        help="λ, the weight of the zero-shot answers. If unset: 1, or 0.5 with supports.",
    )
    stages: int = parameter(
        default=4,
        at_least=1,
        at_most=len(_SUPPORT_WEIGHTS),
        help="With supports: how far their weight γ rises, of 0.002, 0.01, 0.02 and 0.2.",
    )
    support_edges: Literal["aligned", "program"] = parameter(
        default="aligned",
        help="With supports: link them as the paper means, or as the authors' program does, whose "
        "rows are misaligned.",
    )

    def _neighbour_sums_with_supports(self, episode: NamedEpisode) -> Callable[[Array], Array]:
        query, members, count = episode.query, episode.members, self.neighbours
        if self.support_edges == "aligned" or len(query) <= count:
            votes = _scattered(members, *_support_links(episode, 0, count), len(query)) / 2
            sum_neighbours = self.neighbour_sums(query)
            return lambda u: sum_neighbours(u) + votes
        # The authors' program stacks the supports' links above the queries', but then reads the
        # rows as if the queries came first. `support_edges=program` reproduces that.
        nearest = nearest_neighbours(query, count)
        values, rows = _support_links(episode, 1, count)
        weights = jnp.vstack([values, jnp.sum(query[nearest] * query[:, None], axis=2)])
        rows = jnp.vstack([rows, nearest])

        def misaligned_sums(u: Array) -> Array:
            gathered = jnp.sum(u[:, rows[: len(query)]] * weights[: len(query)], axis=2)
            return (gathered + _scattered(jnp.hstack([u, members]), weights, rows, len(query))) / 2

        return misaligned_sums

    def __call__(self, z: Array, support_labels: Array, context: Context) -> Classified:
        episode = self.episode(z, support_labels, context)
        # Variances of centred points lose less precision in float32.
        centre = episode.query.mean(0)
        support, members, query = episode.support - centre, episode.members, episode.query - centre
        support_shares = members / max(len(support), 1)
        support_sums, support_squares = (
            matmul(support_shares, support),
            matmul(support_shares, support**2).sum(0),
        )

        def likelihood(model: _Gaussians) -> Array:
            means, variances = model[0] - centre, model[1]
            offsets = jnp.sum(means**2 / variances, axis=1, keepdims=True) / 2
            return matmul(means / variances, query.T) - offsets

        def fit(weight: Array, u: Array) -> _Gaussians:
            sizes = u.mean(1, keepdims=True) + weight * support_shares.sum(1, keepdims=True)
            sums = matmul(u, query) / len(query) + weight * support_sums
            means = normalize(sums / jnp.maximum(sizes, 1e-30) + centre)
            squares = jnp.mean(query**2, axis=0) + weight * support_squares
            squares += jnp.sum((means - centre) * (sizes * (means - centre) - 2 * sums), axis=0)
            return means, jnp.maximum(squares / sizes.sum(), VARIANCE_FLOOR)

        usual_lam = 0.5 if len(support) else 1.0
        text = (usual_lam if self.lam is None else self.lam) * episode.logits
        if len(support):
            sum_neighbours = self._neighbour_sums_with_supports(episode)
        else:
            sum_neighbours = self.neighbour_sums(episode.query)

        def stage(state: _State, weight: Array) -> tuple[_State, None]:
            fitting = functools.partial(fit, weight)
            return self.alternate(state, text, sum_neighbours, likelihood, fitting, _STEPS), None

        start = episode.zero_shot, (_first_means(episode), jnp.full_like(centre, 1 / len(centre)))
        weights = jnp.array(_SUPPORT_WEIGHTS[: self.stages] if len(support) else [0], z.dtype)
        (u, _), _ = jax.lax.scan(stage, start, weights)
        return Classified(u.T)
