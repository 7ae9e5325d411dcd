"""Shares a run among the processes of `jax.distributed`.

Episodes are independent, so each process computes its own on its own devices. They talk only
through the coordinator's key-value store, which works alike on every platform. If one dies, its
heartbeat stops, and JAX ends the others.
"""

import io
import itertools
import math
from typing import Any

import jax
import numpy as np

from hubjax.errors import InputError

_PIECE_BYTES = 2**20
_POLL_MS, _TRANSFER_MS = 500, 600_000
_exchange_numbers = itertools.count()


def is_writer() -> bool:
    """Tells whether this is the one process that reports and saves."""
    return jax.process_index() == 0


def is_shared() -> bool:
    """Tells whether other processes take part in the run."""
    return jax.process_count() > 1


def own_share(episodes: range) -> range:
    """Picks this process's part of some episodes. It can be empty, except for process 0."""
    size = math.ceil(len(episodes) / jax.process_count())
    return episodes[jax.process_index() * size :][:size]


def _store() -> Any:
    """Returns the coordinator's key-value store, on which JAX has no public handle.

    JAX's public collectives would not do. On a CPU they listen on the host's network address
    whatever the coordinator's is, they give up on a slow process, and no signal interrupts them.
    """
    from jax._src.distributed import global_state

    return global_state.client


def _wait_for(key: str) -> str:
    """Reads a key, however late it is set. Between short waits, Python can handle signals."""
    while True:
        try:
            return _store().blocking_key_value_get(key, _POLL_MS)
        except jax.errors.JaxRuntimeError as error:
            if "DEADLINE_EXCEEDED" not in str(error):
                raise


def _exchange(data: bytes) -> list[bytes]:
    """Gathers every process's bytes, in order. All processes must call this equally often."""
    store, prefix = _store(), f"hubjax/{next(_exchange_numbers)}"
    own, starts = f"{prefix}/{jax.process_index()}", range(0, len(data), _PIECE_BYTES)
    for piece, start in enumerate(starts):
        store.key_value_set_bytes(f"{own}/{piece}", data[start : start + _PIECE_BYTES])
    store.key_value_set(f"{own}/pieces", str(len(starts)))

    def read(key: str) -> bytes:
        pieces = (f"{key}/{piece}" for piece in range(int(_wait_for(f"{key}/pieces"))))
        return b"".join(store.blocking_key_value_get_bytes(piece, _TRANSFER_MS) for piece in pieces)

    return [read(f"{prefix}/{process}") for process in range(jax.process_count())]


def check_agreement(description: str) -> None:
    """Fails on every process unless all describe the same run."""
    if len(set(_exchange(description.encode()))) > 1:
        raise InputError(
            "The processes have different settings or data. Give each the same command and files."
        )


def exchange_arrays(arrays: dict[str, Any]) -> list[dict[str, np.ndarray]]:
    """Gathers every process's arrays, in order."""
    buffer = io.BytesIO()
    np.savez(buffer, **arrays)
    return [dict(np.load(io.BytesIO(data))) for data in _exchange(buffer.getvalue())]


def from_writer(arrays: dict[str, Any]) -> dict[str, np.ndarray]:
    """Hands the first process's arrays to every process."""
    return exchange_arrays(arrays if is_writer() else {})[0]
