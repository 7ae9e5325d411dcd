"""The bounded loop of every method that stops on a convergence test."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import Array

from hubjax.errors import InputError

State = TypeVar("State")
_Carry = tuple[Any, Array, Array]  # The state, the steps taken, and whether it has converged.


@jax.custom_batching.custom_vmap
def _true_for_whole_batch(flag: Array) -> Array:
    """Returns a flag; under `vmap`, one flag that says whether it is set for every episode."""
    return flag


@_true_for_whole_batch.def_vmap
def _all_of_batch(size: int, is_batched: list[bool], flags: Array) -> tuple[Array, bool]:
    return _true_for_whole_batch(flags.all()), False


def _choose(flag: Array, if_set: Any, otherwise: Any) -> Any:
    """Applies `jnp.where` to each pair of arrays in two pytrees."""
    return jax.tree.map(lambda a, b: jnp.where(flag, a, b), if_set, otherwise)


def iterate(
    step: Callable[[Array, State], tuple[State, Array]], start: State, max_steps: int
) -> tuple[State, Array, Array]:
    """Repeats `state, converged = step(i, state)` for i = 0, 1, … up to `max_steps` times.

    Returns the last state, the number of steps taken and whether it converged. Under `vmap` each
    episode stops on its own test. Derivatives are those of the steps that were taken.
    """
    first = (start, jnp.int32(0), jnp.bool_(False))
    # A derivative rule cannot see what `step` closes over, so that becomes an argument.
    traced, shapes = jax.make_jaxpr(step, return_shape=True)(first[1], start)
    program, structure = traced.jaxpr, jax.tree.structure(shapes)

    def advance(closed_over: list[Any], carry: _Carry) -> _Carry:
        state, steps, _ = carry
        outputs = jax.core.eval_jaxpr(program, closed_over, steps, *jax.tree.leaves(state))
        state, converged = jax.tree.unflatten(structure, outputs)
        return state, steps + 1, converged

    def is_running(carry: _Carry) -> Array:
        _, steps, converged = carry
        return ~converged & (steps < max_steps)

    @jax.custom_jvp
    def loop(closed_over: list[Any], carry: _Carry) -> _Carry:
        return jax.lax.while_loop(is_running, lambda c: advance(closed_over, c), carry)

    def advance_unless_converged(closed_over: list[Any], carry: _Carry) -> _Carry:
        # `lax.cond` cannot do this: with a flag for each episode, it has no reverse mode. A step
        # that is thrown away sees constants, so that its NaNs cannot reach the gradient.
        converged, inputs = carry[2], (closed_over, carry)
        inputs = _choose(converged, jax.lax.stop_gradient(inputs), inputs)
        return _choose(converged, carry, advance(*inputs))

    # A while loop has no reverse-mode gradient, so derivatives use this scan of fixed length. The
    # checkpoints make it recompute each step's intermediate values instead of storing them.
    @jax.checkpoint
    def bounded(closed_over: list[Any], carry: _Carry) -> _Carry:
        @jax.checkpoint
        def scan_step(carry: _Carry, _: None) -> tuple[_Carry, None]:
            finished = _true_for_whole_batch(carry[2])
            branches = (lambda _, unchanged: unchanged), advance_unless_converged
            return jax.lax.cond(finished, *branches, closed_over, carry), None

        return jax.lax.scan(scan_step, carry, length=max_steps)[0]

    loop.defjvp(lambda primals, tangents: jax.jvp(bounded, primals, tangents))
    return loop(list(traced.consts), first)


def record(history: Array | None, i: Array, value: Array) -> Array | None:
    """Writes `value` to the history, if any, from entry i on, so that it repeats after a stop."""
    return None if history is None else jnp.where(jnp.arange(len(history)) >= i, value, history)


def without_gradient(x: Array, why: str) -> Array:
    """Returns x. Differentiating through it raises an error with that message."""

    def refuse(*_: Any) -> Any:
        raise InputError(why)

    same = jax.custom_jvp(lambda x: x)
    same.defjvp(refuse)
    return same(x)
