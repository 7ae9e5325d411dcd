"""Spreads a plan's episodes over threads, devices and processes, a batch at a time."""

import math
from collections.abc import Generator, Iterable
from typing import Any, TypeAlias

import jax
import numpy as np
import threadpoolctl

from hubjax.errors import InputError
from hubjax.evaluation.engine import Engine
from hubjax.evaluation.measurements import Measurements
from hubjax.evaluation.named_arrays import NamedArrays, flatten
from hubjax.evaluation.plan import Plan, hubness_bytes
from hubjax.runtime import processes
from hubjax.runtime.devices import Batching, choose_batching, is_out_of_memory
from hubjax.runtime.threads import chunks, map_ahead

# The measurements of consecutive episodes, in order.
Pieces: TypeAlias = Generator[Measurements, None, None]

# Processes exchange their measurements after so many batches on each thread.
_BATCHES_PER_EXCHANGE = 8


def _batching_for(plan: Plan) -> Batching:
    task = plan.task
    return choose_batching(
        jax.local_devices(),
        episodes=math.ceil(plan.protocol.count / jax.process_count()),
        episode_bytes=max(hubness_bytes(task), *(m.working_bytes(task) for m in plan.methods)),
        memory=plan.memory,
        batch_size=plan.batch_size,
    )


def describe_device(plan: Plan) -> dict[str, Any]:
    """Says what computes a plan, for saved results."""
    return _batching_for(plan).describe() | {"precision": plan.precision}


class _LocalRunner:
    """Computes episodes in this process. When memory runs out, it goes on in smaller batches."""

    def __init__(self, plan: Plan, features: np.ndarray) -> None:
        self._plan, self._features = plan, features
        self.batching = _batching_for(plan)
        self._engine: Engine | None = None

    def _attempt(self, episodes: range) -> Pieces:
        if self._engine is None:
            self._engine = Engine(self._plan, self._features, self.batching)
        batches, threads = chunks(episodes, self.batching.batch), self.batching.threads
        # LAPACK's own threads would compete with ours, and spin while they wait.
        with threadpoolctl.threadpool_limits(1 if threads > 1 else None, "blas"):
            yield from map_ahead(self._engine.compute, batches, threads)

    def compute(self, episodes: range) -> Pieces:
        """Yields the measurements of each batch."""
        while episodes:
            try:
                for found in self._attempt(episodes):
                    episodes = episodes[found.episodes :]
                    yield found
            except Exception as error:
                if not is_out_of_memory(error):
                    raise
                smaller = self.batching.halved()
                if smaller is None:
                    raise InputError(
                        "The device ran out of memory on a single episode. Free its memory, or use "
                        "fewer points. With an output_dir, the finished episodes are kept."
                    ) from None
                self.batching, self._engine = smaller, None


def compute_locally(plan: Plan, features: np.ndarray, parts: Iterable[range]) -> Measurements:
    """Measures a few ranges of episodes on these (N, D) features, without the other processes."""
    runner = _LocalRunner(plan, features)
    return Measurements.join(found for part in parts for found in runner.compute(part))


def _gathered(own: Measurements, plan: Plan) -> Measurements:
    """Joins what all processes have measured of their shares of some episodes."""
    shares = [NamedArrays.from_flat(a) for a in processes.exchange_arrays(flatten(own)) if a]
    for share in shares:  # They ran at the same time.
        share.seconds.update({id: seconds / len(shares) for id, seconds in share.seconds.items()})
    return Measurements.join(share.measurements(plan.variants) for share in shares)


def compute(plan: Plan, episodes: range) -> Pieces:
    """Measures episodes with all processes. Each of them yields all the measurements."""
    runner = _LocalRunner(plan, plan.data.features.features)
    if not processes.is_shared():
        yield from runner.compute(episodes)
        return
    batches = _BATCHES_PER_EXCHANGE * runner.batching.threads * jax.process_count()
    # The machines may differ, but all must cut the episodes at the same places.
    size = int(processes.from_writer({"size": batches * runner.batching.batch})["size"])
    for segment in chunks(episodes, size):
        own = Measurements.join(runner.compute(processes.own_share(segment)))
        yield _gathered(own, plan)
