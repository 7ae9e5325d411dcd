"""Feeds batches to the engine from several threads and processes, and collects the results."""

import contextlib
import dataclasses
import json
from collections.abc import Callable, Collection, Generator, Sequence
from pathlib import Path
from typing import Any

import jax
import threadpoolctl

from hubjax.errors import InputError
from hubjax.evaluation import tuning
from hubjax.evaluation.engine import Engine
from hubjax.evaluation.journal import Journal, revisions_of
from hubjax.evaluation.measurements import Measurements
from hubjax.evaluation.plan import Plan, hubness_bytes
from hubjax.evaluation.repeating import first_change
from hubjax.evaluation.results import Results, summarise
from hubjax.evaluation.reuse import SavedRun
from hubjax.evaluation.saving import ResultsFolder
from hubjax.evaluation.study import Study
from hubjax.evaluation.variants import Variant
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


def _from_writer(value: Any) -> Any:
    """Gives every process the plain value that the one which saves has."""
    if jax.process_count() == 1:
        return value
    return json.loads(str(processes.from_writer({"json": json.dumps(value)})["json"]))


def _extend(journal: Journal, plan: Plan, episodes: int, progress: Progress) -> Measurements:
    """Computes what a journal lacks of the first so many episodes."""
    if remaining := range(journal.done, episodes):
        with contextlib.closing(_computed(plan, remaining)) as pieces:
            try:
                for found, count in pieces:
                    journal.add(found, count)
                    progress(count)
            finally:
                journal.flush()
    return journal.measurements()


def _shared(journal: Journal) -> Journal:
    """Gives every process the journal that the one which saves has."""
    if jax.process_count() > 1:
        done, revised = _from_writer([journal.done, list(journal.revised)])
        arrays = processes.from_writer(journal.measurements().as_arrays())
        if not processes.is_writer():
            journal.restart(Measurements.from_arrays(arrays), done)
            journal.revised = set(revised)
    return journal


def _is_current(row: Variant, found: Measurements, revised: Collection[str]) -> bool:
    """Tells whether a row was measured, by the present revisions of its methods."""
    is_revised = any(method.name in revised for method in row.methods)
    return f"{row.id}/accuracy" in found.per_episode and not is_revised


def _compute_here(plan: Plan, parts: Sequence[range]) -> Measurements:
    """Measures a few episodes without the other processes."""
    work = _LocalWork(plan)
    return Measurements.join([found for part in parts for found, _ in work.compute(part)])


def _first_change(
    plan: Plan, saved: Measurements, count: int, revised: Collection[str] = ()
) -> str | None:
    """Describes any change in the saved rows that would be reused."""
    if not (rows := [row for row in plan.variants if _is_current(row, saved, revised)]):
        return None
    return first_change(dataclasses.replace(plan, variants=rows), saved, count, _compute_here)


def _refusal(change: str) -> InputError:
    return InputError(
        f"The saved figures cannot be reused. {change} Something that it depends on has changed, "
        "such as a checkpoint, a library or the protocol. Choose another output_dir, or pass "
        "--overwrite to compute everything anew."
    )


def _checked(journal: Journal, plan: Plan) -> Journal:
    """Returns a journal if its figures still hold. If not, `overwrite` empties it."""
    if change := _first_change(plan, journal.measurements(), journal.done, journal.revised):
        if not plan.settings.overwrite:
            raise _refusal(change)
        journal.discard()
    return journal


def _starting_point(plan: Plan, folder: Path | None, saved: SavedRun | None) -> Journal:
    """Opens a plan's journal, or fills it from the finished run if that has more episodes."""
    journal = Journal(plan, folder)
    finished, count = saved.measurements(plan) if saved else (Measurements(), 0)
    if count <= journal.done:
        return _checked(journal, plan)
    if change := _first_change(plan, finished, count):
        raise _refusal(change)
    journal.discard()
    journal.restart(finished, count)
    return journal


def _measure(
    plan: Plan, folder: Path | None, progress: Progress, saved: SavedRun | None = None
) -> Measurements:
    """Starts from what was saved, brings new and revised rows level with it, then goes on."""
    journal = _shared(_starting_point(plan, folder, saved))
    found, done = journal.measurements(), journal.done
    behind = [row for row in plan.variants if not _is_current(row, found, journal.revised)]
    if done and behind:
        part = dataclasses.replace(plan, variants=behind)
        own = _shared(_checked(Journal(part, folder, done, revisions_of(part.methods)), part))
        progress(own.done)
        again = _extend(own, part, done, progress)
        journal.restart(found.updated(again, [v.id for v in behind]), done)
    elif done:
        progress(done)
    return _extend(journal, plan, plan.protocol.count, progress)


def run(
    study: Study, progress: Progress | None = None, folder: ResultsFolder | None = None
) -> Results:
    """Computes a study on all devices and processes.

    Args:
        study: What to compute.
        progress: Is told of finished episodes.
        folder: Where finished rows and episodes are kept, and found again.
    """
    kept, saved = study.settings.save_predictions, folder.saved if folder else None
    if jax.process_count() > 1:
        processes.check_agreement(f"{study.fingerprint} {kept} {revisions_of(study.methods)}")
    journals = folder.unfinished if folder and not folder.is_finished else None
    kept = _from_writer(kept or bool(saved and saved.keeps_predictions))
    earlier = _from_writer([vars(choice) for choice in saved.choices().values()] if saved else [])
    choices = {choice["id"]: tuning.Choice(**choice) for choice in earlier}
    progress, outcomes = progress or (lambda _: None), []
    for plan, search in zip(study.plans, study.searches, strict=True):
        plan = dataclasses.replace(
            plan, settings=dataclasses.replace(plan.settings, save_predictions=kept)
        )
        if search:
            if (left := tuning.remaining(search, plan, study.tune, choices)).variants:
                found = _measure(left, journals, progress)
            else:
                progress(search.protocol.count)
            for row in plan.variants:
                if row.id not in choices and tuning.candidates(row, study.tune):
                    choices[row.id] = tuning.choice_for(row, study.tune, search, found)
            plan = tuning.tuned(plan, list(choices.values()))
        outcomes.append((plan, _measure(plan, journals, progress, saved)))
    made = [choices[v.id] for plan in study.plans for v in plan.variants if v.id in choices]
    device = _batching_for(study.plans[0]).describe() | {"precision": study.settings.precision}
    return summarise(outcomes, made, device, study.notes)
