"""Feeds batches to the engine from several threads and processes, and collects their figures."""

import contextlib
from collections.abc import Callable, Generator
from pathlib import Path

import jax
import threadpoolctl

from hubjax.evaluation import tuning
from hubjax.evaluation.engine import Engine
from hubjax.evaluation.journal import Journal
from hubjax.evaluation.measurements import Measurements
from hubjax.evaluation.plan import Plan, hubness_bytes
from hubjax.evaluation.results import Results, summarise
from hubjax.evaluation.study import Study
from hubjax.runtime import processes
from hubjax.runtime.devices import Batching, choose_batching, memory_limit
from hubjax.runtime.threads import chunks, map_ahead

Progress = Callable[[int], object]
Pieces = Generator[tuple[Measurements, int], None, None]

# Processes exchange their figures after so many batches on each thread.
_BATCHES_PER_EXCHANGE = 8


def _batching_for(plan: Plan) -> Batching:
    task = plan.task
    return choose_batching(
        jax.local_devices(),
        episodes=-(-plan.sampler.count // jax.process_count()),
        episode_bytes=max(hubness_bytes(task), *(m.working_bytes(task) for m in plan.methods)),
        memory=memory_limit(plan.settings.memory_gib),
        batch_size=plan.settings.batch_size,
    )


def _computed_here(engine: Engine, batching: Batching, episodes: range) -> Pieces:
    def compute(batch: range) -> tuple[Measurements, int]:
        return engine.compute(batch).beside(batching.threads), len(batch)

    # LAPACK's own threads would compete with ours, and spin while they wait.
    with threadpoolctl.threadpool_limits(1 if batching.threads > 1 else None, "blas"):
        yield from map_ahead(compute, chunks(episodes, batching.batch), batching.threads)


def _computed_by_all(engine: Engine, batching: Batching, episodes: range) -> Pieces:
    size = _BATCHES_PER_EXCHANGE * batching.threads * batching.batch * jax.process_count()
    for segment in chunks(episodes, int(processes.from_writer({"size": size})["size"])):
        own = processes.own_share(segment)
        found = Measurements.join([figures for figures, _ in _computed_here(engine, batching, own)])
        parts = [
            Measurements.from_arrays(a) for a in processes.exchange_arrays(found.as_arrays()) if a
        ]
        yield Measurements.join(parts).beside(len(parts)), len(segment)


def _run_plan(plan: Plan, folder: Path | None, progress: Progress) -> Measurements:
    journal, batching = Journal(plan, folder), _batching_for(plan)
    if not (alone := jax.process_count() == 1):
        saved = processes.from_writer({"done": journal.done, **journal.figures().as_arrays()})
        if not processes.is_writer():
            done = int(saved.pop("done"))
            journal.add(Measurements.from_arrays(saved), done)
            journal.flush()
    if journal.done:
        progress(journal.done)
    if remaining := range(journal.done, plan.sampler.count):
        compute = _computed_here if alone else _computed_by_all
        with contextlib.closing(compute(Engine(plan, batching), batching, remaining)) as pieces:
            try:
                for figures, episodes in pieces:
                    journal.add(figures, episodes)
                    progress(episodes)
            finally:
                journal.flush()
    return journal.figures()


def run(study: Study, progress: Progress | None = None, folder: Path | None = None) -> Results:
    """Computes a study on all devices and processes.

    Args:
        study: What to compute.
        progress: Is told of finished episodes.
        folder: Where finished episodes are kept, and found again.
    """
    if jax.process_count() > 1:
        processes.check_agreement(f"{study.fingerprint} {study.settings.save_predictions}")
    progress, outcomes, choices = progress or (lambda _: None), [], []
    for plan, trials in zip(study.plans, study.trials, strict=True):
        if trials:
            plan, made = tuning.choose(
                plan, study.tune, trials, _run_plan(trials, folder, progress)
            )
            choices += made
        outcomes.append((plan, _run_plan(plan, folder, progress)))
    return summarise(study, _batching_for(study.plans[0]), outcomes, choices)
