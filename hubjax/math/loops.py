"""The bounded loop of every method that stops on a convergence test."""

from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
from jax import Array

State = TypeVar("State")


def iterate(
    step: Callable[[Array, State], tuple[State, Array]], start: State, max_steps: int
) -> tuple[State, Array, Array]:
    """Repeats `state, converged = step(i, state)` for i = 0, 1, … up to `max_steps` times.

    Returns the last state, the number of steps taken and whether it converged. Under `vmap` each
    episode stops on its own test. There is no reverse-mode gradient.
    """

    def advance(carry: tuple[State, Array, Array]) -> tuple[State, Array, Array]:
        state, converged = step(carry[1], carry[0])
        return state, carry[1] + 1, converged

    first = (start, jnp.int32(0), jnp.bool_(False))
    return jax.lax.while_loop(lambda carry: ~carry[2] & (carry[1] < max_steps), advance, first)


def record(history: Array | None, i: Array, value: Array) -> Array | None:
    """Writes `value` to the history, if any, from entry i on, so that it repeats after a stop."""
    return None if history is None else jnp.where(jnp.arange(len(history)) >= i, value, history)
