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
    """Whitened cosines and neighbours among m points: some or all of the supports, then queries.

    Attributes:
        present: (m,) False for padding, which has no cosine, no neighbour and no class.
        labelled: (K, m - n_Q) one-hot classes of those supports.
        cosines: (m, m), with a zero diagonal, so that no point speaks for itself.
        walk: (m, m) chances of a step from the point of each column to that of each row.
        shots: (K, 1) how many supports each class has in all.
        to_supports: (K, m) each point's summed cosines to all other supports of each class.
        among_supports: (K, 1) the same, summed over the class's own supports.
        plain: (K, n_Q) cosines to the supports' class means, without whitening.
    """

    present: Array
    labelled: Array
    cosines: Array
    walk: Array
    shots: Array
    to_supports: Array
    among_supports: Array
    plain: Array

    @property
    def asked(self) -> Array:
        """(n_Q,) which queries are not padding."""
        return self.present[self.labelled.shape[1] :]

    @property
    def points(self) -> Array:
        """How many of the m are not padding."""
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
    """Takes cosines under the metric (ZᵀZ + λI)⁻¹, in the smaller of its two forms.

    Args:
        z: (n, d) unit points, and zeros for padding.
        count: How many are not padding.
        rows: (m,) distinct points, in order.
        members: (K, n) weights.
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
    """Links each point to its neighbours, less so to hubs, which are near to all."""
    nearest = jax.lax.top_k(jnp.where(present, cosines, -2), min(_HUB_NEIGHBOURS, len(cosines)))[0]
    crowding = nearest.mean(1, where=jnp.arange(nearest.shape[1]) < present.sum())
    nearness = cosines - crowding / 2
    sharpness = locality / jnp.maximum(nearness.std(where=present & present[:, None]), 1e-3)
    others = jnp.where(jnp.eye(len(cosines), dtype=bool) | ~present, -jnp.inf, nearness)
    links = jax.nn.softmax(sharpness * subtract_max(others)) * present[:, None]
    links += links.T
    return links / jnp.maximum(links.sum(0), 1e-6)


def _evenly_chosen(members: Array, count: int) -> Array:
    """Picks `count` of the (K, n_S) supports, taking one of each class in turn."""
    turns = jnp.sum(members * members.cumsum(1), axis=0)
    return jnp.sort(jnp.argsort(jnp.where(turns > 0, turns, jnp.inf))[:count])


def _centre(z: Array, present: Array, supports: int) -> Array:
    """Finds the task's mean, moved towards the supports' as far as the two differ beyond chance.

    The mean of a task that one class dominates is that class's, which would be left no direction.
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
    """Measures about the middle of the class means, which foreign rows cannot move."""
    support, queries = jnp.split(z, [len(support_labels)])
    centre = (means := class_means(support, support_labels, ways)).mean(0)
    return matmul(normalize(means - centre), normalize(queries - centre).T)


def gather_evidence(
    z: Array,
    present: Array,
    support_labels: Array,
    ways: int,
    linked_supports: int,
    constants: Constants,
) -> Evidence:
    """Measures (n, d) unit points. All supports count in the means, and so many in the graph."""
    n, supports = len(z), len(support_labels)
    plain = _plain_cosines(z, support_labels, ways)
    z = normalize(z - _centre(z, present, supports)) * present[:, None]
    members = jnp.pad(
        jax.nn.one_hot(support_labels, ways, dtype=z.dtype, axis=0), ((0, 0), (0, n - supports))
    )
    rows, linked = jnp.arange(n), min(supports, linked_supports)
    if linked < supports:
        rows = jnp.hstack([_evenly_chosen(members[:, :supports], linked), rows[supports:]])
    cosines, sums = whitened_cosines(z, present.sum(dtype=z.dtype), rows, members, constants.ridge)
    cosines *= 1 - jnp.eye(len(rows), dtype=z.dtype)
    sums -= members
    return Evidence(
        present=present[rows],
        labelled=members[:, rows[:linked]],
        cosines=cosines,
        walk=random_walk(cosines, present[rows], constants.locality),
        shots=members.sum(1, keepdims=True),
        to_supports=sums[:, rows],
        among_supports=jnp.sum(members * sums, axis=1, keepdims=True),
        plain=plain,
    )
