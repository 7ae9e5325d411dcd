"""Feeds batches to the engine from several threads and collects their figures."""

from collections.abc import Callable, Iterable, Iterator

import jax
import numpy as np
import threadpoolctl

from hubjax.evaluation import processes
from hubjax.evaluation.devices import choose_layout, memory_limit
from hubjax.evaluation.engine import Engine, Figures
from hubjax.evaluation.plan import Plan, hubness_bytes
from hubjax.evaluation.results import Results, summarise
from hubjax.threads import chunks, map_ahead


def _compute_all(
    engine: Engine, batches: Iterable[range], threads: int
) -> Iterator[tuple[range, Figures]]:
    """Yields each batch's figures in order, with few batches waiting at any time."""
    # LAPACK's own threads would compete with ours, and spin while they wait.
    with threadpoolctl.threadpool_limits(1 if threads > 1 else None, "blas"):
        yield from map_ahead(lambda batch: (batch, engine.compute(batch)), batches, threads)


def _add(total: Figures, part: Figures, at: range, count: int, side_by_side: int) -> None:
    """Enters the figures of some episodes, computed by one of `side_by_side` workers."""
    pairs = ((total.per_episode, part.per_episode), (total.predictions, part.predictions))
    for whole, piece in pairs:
        for name, values in piece.items():
            if name not in whole:
                whole[name] = np.zeros((count, *values.shape[1:]), values.dtype)
            whole[name][at.start : at.stop] = values
    total.diagnostics.update(part.diagnostics)
    for name, seconds in part.seconds.items():
        total.seconds[name] = total.seconds.get(name, 0) + float(seconds) / side_by_side


def _gather(own: Figures, shares: list[range]) -> Figures:
    """Joins the figures of all processes."""
    total, busy = Figures({}, {}, {}, {}), sum(map(bool, shares))
    for share, arrays in zip(shares, processes.exchange_arrays(own.as_arrays()), strict=True):
        _add(total, Figures.from_arrays(arrays), share, sum(map(len, shares)), busy)
    return total


def run(plan: Plan, progress: Callable[[int], object] | None = None) -> Results:
    """Computes a plan on all devices and processes. `progress` is told of finished episodes."""
    shares = processes.shares(plan.sampler.count)
    own, task = shares[jax.process_index()], plan.task
    if len(shares) > 1:
        processes.check_agreement(f"{plan.fingerprint} {plan.settings.save_predictions}")
    layout = choose_layout(
        jax.local_devices(),
        episodes=max(len(own), 1),
        episode_bytes=max(hubness_bytes(task), *(m.working_bytes(task) for m in plan.methods)),
        memory=memory_limit(plan.settings.memory_gib),
        batch_size=plan.settings.batch_size,
    )
    engine = Engine(plan, layout)

    total, reported = Figures({}, {}, {}, {}), 0
    for batch, figures in _compute_all(engine, chunks(own, layout.batch), layout.threads):
        at = range(batch.start - own.start, batch.stop - own.start)
        _add(total, figures, at, len(own), layout.threads)
        if progress is not None:
            done = plan.sampler.count * at.stop // len(own)  # The others keep about the same pace.
            progress(done - reported)
            reported = done
    return summarise(plan, layout, _gather(total, shares) if len(shares) > 1 else total)
