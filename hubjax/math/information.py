"""The loss that TIM, α-TIM and Oblique Manifold share (Boudiaf et al., NeurIPS 2020)."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

_FLOOR = 1e-12


class InformationLoss(NamedTuple):
    """TIM's loss: λ₁ CE(supports) - λ₂ H(mean query prediction) + λ₃ mean H(query prediction).

    Attributes:
        cross_entropy_weight, marginal_weight, conditional_weight: λ₁, λ₂ and λ₃.
        prior: (K,) class shares at which the marginal term is least.
        order: Tsallis's α for both entropies, or None for Shannon's.
        floor_cross_entropy: Whether CE takes ln(p + 1e-12), as TIM does, or the exact ln p.
    """

    cross_entropy_weight: float
    marginal_weight: float
    conditional_weight: float
    prior: Array
    order: float | None = None
    floor_cross_entropy: bool = True

    def value(self, logits: Array, support_labels: Array) -> Array:
        """Computes the loss from the (K, n) logits of the supports, then the queries."""
        ways, supports = len(logits), len(support_labels)
        log_p = jax.nn.log_softmax(logits, axis=0)
        p = jnp.exp(log_p)
        if self.floor_cross_entropy:
            log_p = jnp.log(p + _FLOOR)
        truth = jax.nn.one_hot(support_labels, ways, dtype=p.dtype, axis=0)
        cross_entropy = -jnp.sum(truth * log_p[:, :supports]) / supports

        query = p[:, supports:]
        mean, prior = query.mean(1) + _FLOOR, jnp.maximum(self.prior, 1e-6)
        # Subtracting the entropy's tangent at the prior moves its maximum there. For an even
        # prior that tangent is constant.
        if self.order is None:
            marginal = -jnp.sum(mean * jnp.log(mean / prior))
            conditional = -jnp.sum(query * jnp.log(query + _FLOOR), axis=0)
        else:
            excess = self.order - 1
            marginal = jnp.sum(mean * (self.order * prior**excess - mean**excess)) / excess
            conditional = (1 - jnp.sum((query + _FLOOR) ** self.order, axis=0)) / excess
        return (
            self.cross_entropy_weight * cross_entropy
            - self.marginal_weight * marginal
            + self.conditional_weight * conditional.mean()
        )
