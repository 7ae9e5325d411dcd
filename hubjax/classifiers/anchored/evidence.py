"""What `anchored` measures of a task before it assigns any query."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.linalg import solve_triangular

from hubjax.classifiers.anchored.constants import Constants
from hubjax.math.geometry import class_means, gram, matmul, normalize, squared_norms, subtract_max

_HUB_NEIGHBOURS = 10  # As in CSLS (Conneau et al., ICLR 2018).


class Evidence(NamedTuple):
    """Whitened cosines and a neighbour graph among m points: supports first, then all queries.

    A large task has only some of its supports among the m points. `shots`, `to_supports` and
    `among_supports` still count them all.

    Attributes:
        present: (m,) False for padding, which has no cosine, no neighbour and no class.
        labelled: (K, m - n_Q) one-hot classes of the supports among the m points.
        cosines: (m, m). The diagonal is zero, so that a point is no evidence for its own class.
        walk: (m, m) transition probabilities of a random walk, from column to row.
        shots: (K, 1) the number of supports of each class.
        to_supports: (K, m) the sum of a point's cosines to the other supports of each class.
        among_supports: (K, 1) `to_supports`, summed over the class's own supports.
        plain_cosines: (K, n_Q) cosines to the supports' class means, without whitening.
    """

    present: Array
    labelled: Array
    cosines: Array
    walk: Array
    shots: Array
    to_supports: Array
    among_supports: Array
    plain_cosines: Array

    @property
    def real_queries(self) -> Array:
        """(n_Q,) which queries are not padding."""
        return self.present[self.labelled.shape[1] :]

    @property
    def points(self) -> Array:
        """How many of the m points are not padding."""
        return self.present.sum(dtype=self.cosines.dtype)

    @property
    def typical_cosine(self) -> Array:
        """The cosines' root mean square."""
        return jnp.sqrt(jnp.sum(self.cosines**2) / self.points**2 + 1e-6)


def _inverse_root(products: Array, z: Array, count: Array, ridge: float) -> tuple[Array, Array]:
    """Returns R with RᵀR = (products + λI)⁻¹, and λ. `products` is ZZᵀ or ZᵀZ."""
    pairs = jnp.sum(products**2) - jnp.sum(jnp.sum(z * z, axis=1) ** 2)
    typical_cosine = jnp.sqrt(jnp.maximum(pairs / count**2, 1e-4))
    lam, identity = ridge * count**0.5 / typical_cosine, jnp.eye(len(products), dtype=z.dtype)
    factor = jax.lax.linalg.cholesky(products + lam * identity, symmetrize_input=False)
    return solve_triangular(factor, identity, lower=True), lam


def whitened_cosines(
    z: Array, count: Array, rows: Array, members: Array, ridge: float
) -> tuple[Array, Array]:
    """Computes cosines under the metric (ZᵀZ + λI)⁻¹, by an (n, n) or a (d, d) system.

    Args:
        z: (n, d) unit points, and zeros for padding.
        count: How many of them are not padding.
        rows: (m,) distinct row indices, in rising order.
        members: (K, n) the weight of each point in each class.
        ridge: See `Constants`.

    Returns:
        The (m, m) cosines among those rows, and the (K, n) weighted sums of all cosines.
    """
    n, d = z.shape
    rows = slice(None) if len(rows) == n else rows  # type: ignore[assignment]
    if n > d:
        u = normalize(matmul(z, _inverse_root(matmul(z.T, z), z, count, ridge)[0].T))
        return gram(u[rows]), matmul(matmul(members, u), u.T)
    root, lam = _inverse_root(gram(z), z, count, ridge)
    products = jnp.eye(n, dtype=z.dtype) - lam * gram(root.T)
    scales = jax.lax.rsqrt(jnp.maximum(jnp.diag(products), 1e-4))
    cosines = products * scales * scales[:, None]
    return cosines[rows][:, rows], matmul(members, cosines)


def random_walk(cosines: Array, present: Array, locality: float) -> Array:
    """Builds the (m, m) transition matrix of a walk that steps from each point to similar ones.

    A hub is close to many points, so links to it are weakened by its mean cosine to its nearest.
    """
    nearest = jax.lax.top_k(jnp.where(present, cosines, -2), min(_HUB_NEIGHBOURS, len(cosines)))[0]
    hub_scores = nearest.mean(1, where=jnp.arange(nearest.shape[1]) < present.sum())
    nearness = cosines - hub_scores / 2
    sharpness = locality / jnp.maximum(nearness.std(where=present & present[:, None]), 1e-3)
    others = jnp.where(jnp.eye(len(cosines), dtype=bool) | ~present, -jnp.inf, nearness)
    links = jax.nn.softmax(sharpness * subtract_max(others)) * present[:, None]
    links += links.T
    return links / jnp.maximum(links.sum(0), 1e-6)


def _evenly_chosen(members: Array, count: int) -> Array:
    """Picks `count` supports, one of each class in turn, from their (K, n_S) one-hot classes."""
    turns = jnp.sum(members * members.cumsum(1), axis=0)
    return jnp.sort(jnp.argsort(jnp.where(turns > 0, turns, jnp.inf))[:count])


def _centre(z: Array, present: Array, supports: int) -> Array:
    """Finds the point to centre on: the task's mean, shrunk towards the supports' mean.

    If one class dominates the queries, the task's mean is nearly that class's, and centring on it
    would leave the class no direction. So the centre moves towards the supports' mean, by as much
    of their difference as sampling noise does not explain.
    """
    weights = present.astype(z.dtype)
    count, labelled = weights.sum(), weights[:supports].sum()
    mean = matmul(weights[None], z)[0] / count
    if not supports:
        return mean
    offset = matmul(weights[None, :supports], z[:supports])[0] / labelled - mean
    by_chance = jnp.sum(weights * squared_norms(z - mean)) / count * (1 / labelled - 1 / count)
    return mean + offset * jnp.maximum(1 - by_chance / (jnp.sum(offset**2) + 1e-12), 0)


def _plain_cosines(z: Array, support_labels: Array, ways: int) -> Array:
    """Computes the queries' (K, n_Q) cosines to the class means, without whitening.

    Both are centred on the average of the class means, which outlying queries cannot move.
    """
    support, queries = jnp.split(z, [len(support_labels)])
    means = class_means(support, support_labels, ways)
    centre = means.mean(0)
    return matmul(normalize(means - centre), normalize(queries - centre).T)


def gather_evidence(
    z: Array,
    present: Array,
    support_labels: Array,
    ways: int,
    graph_supports: int,
    constants: Constants,
) -> Evidence:
    """Centres and whitens (n, d) unit points, and builds their graph.

    All supports count in the class means, but at most `graph_supports` join the graph.
    """
    n, supports = len(z), len(support_labels)
    plain_cosines = _plain_cosines(z, support_labels, ways)
    z = normalize(z - _centre(z, present, supports)) * present[:, None]
    members = jnp.pad(
        jax.nn.one_hot(support_labels, ways, dtype=z.dtype, axis=0), ((0, 0), (0, n - supports))
    )
    rows, in_graph = jnp.arange(n), min(supports, graph_supports)
    if in_graph < supports:
        rows = jnp.hstack([_evenly_chosen(members[:, :supports], in_graph), rows[supports:]])
    cosines, sums = whitened_cosines(z, present.sum(dtype=z.dtype), rows, members, constants.ridge)
    cosines *= 1 - jnp.eye(len(rows), dtype=z.dtype)
    sums -= members
    return Evidence(
        present=present[rows],
        labelled=members[:, rows[:in_graph]],
        cosines=cosines,
        walk=random_walk(cosines, present[rows], constants.locality),
        shots=members.sum(1, keepdims=True),
        to_supports=sums[:, rows],
        among_supports=jnp.sum(members * sums, axis=1, keepdims=True),
        plain_cosines=plain_cosines,
    )
