"""Feeds batches to the engine from several threads and collects their figures."""

import collections
import itertools
from collections.abc import Callable, Iterable, Iterator
from concurrent import futures

import jax
import numpy as np
import threadpoolctl

from hubjax.evaluation.devices import choose_layout, memory_limit
from hubjax.evaluation.engine import Engine, Figures, hubness_bytes
from hubjax.evaluation.plan import Plan
from hubjax.evaluation.results import Results, summarise


def chunks(count: int, size: int) -> Iterator[range]:
    """Cuts range(count) into consecutive pieces of at most `size`."""
    return (range(start, min(start + size, count)) for start in range(0, count, size))


def _compute_all(
    engine: Engine, batches: Iterable[range], threads: int
) -> Iterator[tuple[range, Figures]]:
    """Yields each batch's figures in order, with few batches waiting at any time."""
    pool = futures.ThreadPoolExecutor(threads)
    submitted = ((batch, pool.submit(engine.compute, batch)) for batch in batches)
    # LAPACK's own threads would compete with ours, and spin while they wait.
    limits = threadpoolctl.threadpool_limits(1 if threads > 1 else None, "blas")
    try:
        pending = collections.deque(itertools.islice(submitted, 2 * threads))
        while pending:
            batch, future = pending.popleft()
            yield batch, future.result()
            pending.extend(itertools.islice(submitted, 1))
    finally:
        pool.shutdown(cancel_futures=True)
        limits.restore_original_limits()


def _place(
    whole: dict[str, np.ndarray], part: dict[str, np.ndarray], at: range, count: int
) -> None:
    for name, values in part.items():
        if name not in whole:
            whole[name] = np.zeros((count, *values.shape[1:]), values.dtype)
        whole[name][at.start : at.stop] = values


def run(plan: Plan, progress: Callable[[int], object] | None = None) -> Results:
    """Computes a plan on all local devices. `progress` is told the size of each finished batch."""
    count = plan.sampler.count
    episode_bytes = max(hubness_bytes(plan), *(m.working_bytes(plan.task) for m in plan.methods))
    layout = choose_layout(
        jax.local_devices(),
        episodes=count,
        episode_bytes=episode_bytes,
        memory=memory_limit(plan.settings.memory_gib),
        batch_size=plan.settings.batch_size,
    )
    engine = Engine(plan, layout)

    total = Figures({}, {}, {}, collections.defaultdict(float))
    for batch, figures in _compute_all(engine, chunks(count, layout.batch), layout.threads):
        _place(total.per_episode, figures.per_episode, batch, count)
        _place(total.predictions, figures.predictions, batch, count)
        total.diagnostics.update(figures.diagnostics)
        for name, seconds in figures.seconds.items():
            total.seconds[name] += seconds / layout.threads  # The threads wait side by side.
        if progress is not None:
            progress(len(batch))
    return summarise(plan, layout, total)
