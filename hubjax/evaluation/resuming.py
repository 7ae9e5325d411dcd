"""Measures a plan, starting from what is saved of it and saving as it goes."""

import contextlib
import dataclasses
import json
from collections.abc import Callable
from typing import TypeAlias

from hubjax.errors import InputError
from hubjax.evaluation import runner
from hubjax.evaluation.measurements import Measurements
from hubjax.evaluation.named_arrays import NamedArrays, flatten
from hubjax.evaluation.plan import Plan
from hubjax.evaluation.revisions import revisions_of
from hubjax.evaluation.saved.folder import ResultsFolder
from hubjax.evaluation.saved.journal import Journal
from hubjax.evaluation.saved.repeating import first_change
from hubjax.evaluation.saved.reuse import SavedWork, measurements_of
from hubjax.evaluation.study import Study
from hubjax.evaluation.tuning import Choice
from hubjax.runtime import processes

# Is called with the number of episodes that have just been finished.
Progress: TypeAlias = Callable[[int], object]


def saved_work(study: Study, folder: ResultsFolder | None) -> SavedWork:
    """Returns what a study can start from. Of several processes, only the first has the folder."""
    asked_for_predictions = study.settings.save_predictions
    saved = folder.saved_work if folder else SavedWork(keeps_predictions=asked_for_predictions)
    if not processes.is_shared():
        return saved
    revisions = revisions_of(study.methods)
    processes.check_agreement(f"{study.fingerprint} {asked_for_predictions} {revisions}")
    choices = json.dumps([dataclasses.asdict(choice) for choice in saved.choices.values()])
    sent = processes.from_writer({"choices": choices, "predictions": saved.keeps_predictions})
    return dataclasses.replace(
        saved,
        choices={entry["id"]: Choice(**entry) for entry in json.loads(str(sent["choices"]))},
        keeps_predictions=bool(sent["predictions"]),
    )


def _starting_point(plan: Plan, journal: Journal, saved: SavedWork) -> Measurements:
    """Returns the reusable rows of the journal or of the finished run, whichever go further."""
    unfinished = journal.read().reusable(plan.variants, plan.protocol, plan.keeps_predictions)
    candidates = [measurements_of(plan, unfinished), measurements_of(plan, saved.finished_rows)]
    found = max(candidates, key=lambda candidate: candidate.episodes)
    if change := first_change(plan, found):
        if not saved.overwrite:
            raise InputError(
                f"The saved figures cannot be reused. {change} Something that it depends on has "
                "changed, such as a checkpoint, a library or the protocol. Choose another "
                "output_dir, or pass --overwrite to compute everything anew."
            )
        found = Measurements()
    if processes.is_shared():
        sent = processes.from_writer(flatten(found))
        found = NamedArrays.from_flat(sent).measurements(plan.variants)
    return found


def _extend(
    plan: Plan, journal: Journal, found: Measurements, episodes: int, progress: Progress
) -> Measurements:
    """Extends what was found to the first so many episodes."""
    journal.start_from(found)
    if found.episodes < episodes:
        with contextlib.closing(runner.compute(plan, range(found.episodes, episodes))) as pieces:
            try:
                for piece in pieces:
                    journal.add(piece)
                    progress(piece.episodes)
            finally:
                journal.flush()
    return journal.measurements()


def _catch_up(plan: Plan, episodes: int, saved: SavedWork, progress: Progress) -> Measurements:
    """Measures new and revised rows on the episodes that the other rows already have."""
    journal = Journal(plan, saved.journal_folder, episodes, revisions_of(plan.methods))
    found = _starting_point(plan, journal, saved)
    if found.episodes:
        progress(found.episodes)
    return _extend(plan, journal, found, episodes, progress)


def measure(plan: Plan, saved: SavedWork, progress: Progress | None) -> Measurements:
    """Measures all rows of a plan on all its episodes, but computes only what is not saved."""
    progress = progress or (lambda _: None)
    if not plan.variants:
        progress(plan.protocol.count)
        return Measurements()
    journal = Journal(plan, saved.journal_folder)
    found = _starting_point(plan, journal, saved)
    behind = [variant for variant in plan.variants if variant.id not in found.rows]
    if found.episodes and behind:
        only_journals = dataclasses.replace(saved, finished_rows={})
        caught_up = _catch_up(plan.with_variants(behind), found.episodes, only_journals, progress)
        found = found.with_rows(caught_up)
    elif found.episodes:
        progress(found.episodes)
    return _extend(plan, journal, found, plan.protocol.count, progress)
