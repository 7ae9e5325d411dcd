"""Feeds batches to the engine from several threads and processes, and collects the results."""

import contextlib
import dataclasses
from collections.abc import Callable, Generator
from pathlib import Path

import jax
import threadpoolctl

from hubjax.errors import InputError
from hubjax.evaluation import tuning
from hubjax.evaluation.engine import Engine
from hubjax.evaluation.journal import Journal, revisions_of
from hubjax.evaluation.measurements import Measurements
from hubjax.evaluation.plan import Plan, hubness_bytes
from hubjax.evaluation.results import Results, summarise
from hubjax.evaluation.study import Study
from hubjax.runtime import processes
from hubjax.runtime.devices import Batching, choose_batching, is_out_of_memory, memory_limit
from hubjax.runtime.threads import chunks, map_ahead

Progress = Callable[[int], object]
Pieces = Generator[tuple[Measurements, int], None, None]

# Processes exchange their measurements after so many batches on each thread.
_BATCHES_PER_EXCHANGE = 8


def _batching_for(plan: Plan) -> Batching:
    task = plan.task
    return choose_batching(
        jax.local_devices(),
        episodes=-(-plan.protocol.count // jax.process_count()),
        episode_bytes=max(hubness_bytes(task), *(m.working_bytes(task) for m in plan.methods)),
        memory=memory_limit(plan.settings.memory_gib),
        batch_size=plan.settings.batch_size,
    )


class _LocalWork:
    """This process's part of a plan. When memory runs out, it goes on in smaller batches."""

    def __init__(self, plan: Plan) -> None:
        self._plan, self.batching = plan, _batching_for(plan)
        self._engine: Engine | None = None

    def _attempt(self, episodes: range) -> Pieces:
        self._engine = engine = self._engine or Engine(self._plan, self.batching)
        batches, threads = chunks(episodes, self.batching.batch), self.batching.threads
        # LAPACK's own threads would compete with ours, and spin while they wait.
        with threadpoolctl.threadpool_limits(1 if threads > 1 else None, "blas"):
            yield from map_ahead(
                lambda batch: (engine.compute(batch), len(batch)), batches, threads
            )

    def compute(self, episodes: range) -> Pieces:
        while episodes:
            try:
                for found, count in self._attempt(episodes):
                    episodes = episodes[count:]
                    yield found, count
            except Exception as error:
                if not is_out_of_memory(error):
                    raise
                if (smaller := self.batching.halved()) is None:
                    raise InputError(
                        "The device ran out of memory on a single episode. Free its memory, or use "
                        "fewer points. With an output_dir, the finished episodes are kept."
                    ) from None
                self.batching, self._engine = smaller, None


def _computed(plan: Plan, episodes: range) -> Pieces:
    """Yields the measurements of all processes, in order, each with its number of episodes."""
    work = _LocalWork(plan)
    if jax.process_count() == 1:
        yield from work.compute(episodes)
        return
    size = _BATCHES_PER_EXCHANGE * work.batching.threads * work.batching.batch * jax.process_count()
    for segment in chunks(episodes, int(processes.from_writer({"size": size})["size"])):
        own = [found for found, _ in work.compute(processes.own_share(segment))]
        parts = [a for a in processes.exchange_arrays(Measurements.join(own).as_arrays()) if a]
        found = Measurements.join(list(map(Measurements.from_arrays, parts)))
        found.seconds.update({id: seconds / len(parts) for id, seconds in found.seconds.items()})
        yield found, len(segment)


def _resume(plan: Plan, folder: Path | None) -> Journal:
    """Opens the journal on every process, and computes the rows of revised methods again."""
    journal = Journal(plan, folder)
    if jax.process_count() > 1:
        state = {"done": journal.done, "revised": list(journal.revised)}
        saved = processes.from_writer(state | journal.measurements().as_arrays())
        done, journal.revised = int(saved.pop("done")), set(saved.pop("revised"))
        if not processes.is_writer():
            journal.restart(Measurements.from_arrays(saved), done)
    if stale := [v for v in plan.variants if any(m.name in journal.revised for m in v.methods)]:
        pieces = _computed(dataclasses.replace(plan, variants=stale), range(journal.done))
        again = Measurements.join([found for found, _ in pieces])
        journal.restart(journal.measurements().updated(again, [v.id for v in stale]), journal.done)
    return journal


def _measure(plan: Plan, folder: Path | None, progress: Progress) -> Measurements:
    journal = _resume(plan, folder)
    if journal.done:
        progress(journal.done)
    if remaining := range(journal.done, plan.protocol.count):
        with contextlib.closing(_computed(plan, remaining)) as pieces:
            try:
                for found, episodes in pieces:
                    journal.add(found, episodes)
                    progress(episodes)
            finally:
                journal.flush()
    return journal.measurements()


def run(study: Study, progress: Progress | None = None, folder: Path | None = None) -> Results:
    """Computes a study on all devices and processes.

    Args:
        study: What to compute.
        progress: Is told of finished episodes.
        folder: Where finished episodes are kept, and found again.
    """
    if jax.process_count() > 1:
        kept, revisions = study.settings.save_predictions, revisions_of(study.methods)
        processes.check_agreement(f"{study.fingerprint} {kept} {revisions}")
    progress, outcomes, choices = progress or (lambda _: None), [], []
    for plan, search in zip(study.plans, study.searches, strict=True):
        if search:
            plan, made = tuning.choose(plan, study.tune, search, _measure(search, folder, progress))
            choices += made
        outcomes.append((plan, _measure(plan, folder, progress)))
    device = _batching_for(study.plans[0]).describe() | {"precision": study.settings.precision}
    return summarise(outcomes, choices, device, study.notes)
