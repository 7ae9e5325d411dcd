"""Matrix products. The platform that a program is lowered for chooses their form."""

import jax
import jax.numpy as jnp
from jax import Array

from hubjax.runtime.compiling import matmul_precision


def matmul(a: Array, b: Array) -> Array:
    """Computes `a @ b` in full float32, unlike JAX's default, unless `at_precision` is fast."""
    return jnp.matmul(a, b, precision=matmul_precision())


def gram(x: Array) -> Array:
    """Computes all inner products X Xᵀ, (n, d) -> (n, n)."""
    half = len(x) // 32 * 16  # A multiple of the CPU's vector width.
    if half == 0 or x.shape[1] < 128:
        return matmul(x, x.T)

    def mirrored(x: Array) -> Array:
        # XLA has no symmetric product; mirroring one block saves a quarter of the work.
        left, corner = matmul(x, x[:half].T), matmul(x[half:], x[half:].T)
        return jnp.hstack([left, jnp.vstack([left[half:].T, corner])])

    return jax.lax.platform_dependent(x, cpu=mirrored, default=lambda x: matmul(x, x.T))


def symmetric_matmul(a: Array, b: Array) -> Array:
    """Computes `a @ b` for a symmetric (n, n) a."""
    # XLA picks a faster CPU kernel for the transpose.
    return jax.lax.platform_dependent(a, b, cpu=lambda a, b: matmul(a.T, b), default=matmul)


def first_row(x: Array) -> Array:
    """Returns `x[0]`, in a form that is fast to subtract from (n, d) points."""
    # XLA's CPU code for `x - x[0]` is not vectorised, but it is for a product.
    return jax.lax.platform_dependent(
        x, cpu=lambda x: matmul(jax.nn.one_hot(0, len(x), dtype=x.dtype), x), default=lambda x: x[0]
    )
