"""Nearest-neighbour graphs over an episode's queries."""

import functools
from typing import Literal, get_args

import chex
import jax
import jax.numpy as jnp
from jax import Array

from hubjax.errors import unknown_name
from hubjax.geometry import nearest_neighbours

GraphKind = Literal["symmetric", "directed", "psd"]


@functools.partial(jax.jit, static_argnames=("neighbours", "kind"))
def neighbour_graph(z: Array, *, neighbours: int = 2, kind: GraphKind = "symmetric") -> Array:
    """The affinity matrix W of LaplacianShot.

    Args:
        z: (n, d) points.
        neighbours: How many nearest other points each one links to; at most n - 1 are used.
        kind: `directed` has W_ij = 1 for those links, `symmetric` is its (W + Wᵀ) / 2, and `psd`
            adds |λ_min| I to that, so that no update can raise the energy.

    Returns:
        (n, n) weights.
    """
    chex.assert_rank(z, 2)
    if kind not in get_args(GraphKind):
        raise unknown_name("graph", kind, get_args(GraphKind))
    n = len(z)
    links = jax.nn.one_hot(nearest_neighbours(z, neighbours), n, dtype=z.dtype).sum(1)
    if kind == "directed":
        return links
    graph = (links + links.T) / 2
    if kind == "psd":
        graph -= jnp.linalg.eigvalsh(graph)[0] * jnp.eye(n, dtype=z.dtype)
    return graph
