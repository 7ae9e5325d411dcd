"""A finished run in the output folder, which a study may repeat or extend."""

import dataclasses
from pathlib import Path

import numpy as np

from hubjax.episodes.replay import episode_file_name, first_redrawn
from hubjax.evaluation.named_arrays import NamedArrays, descent_sums
from hubjax.evaluation.results import Results, Row
from hubjax.evaluation.saved.matching import match_rows
from hubjax.evaluation.saved.reuse import SavedRow, SavedRows
from hubjax.evaluation.saved.summary_file import read_summary, with_arrays
from hubjax.evaluation.study import Study
from hubjax.evaluation.tuning import Choice
from hubjax.evaluation.variants import RowId


def _saved_row(row: Row, results: Results, classes: np.ndarray) -> SavedRow | None:
    """Turns a row's arrays back into measurements. Returns None if the files lack them."""
    arrays = NamedArrays(
        per_episode=results.per_episode, diagnostics=results.diagnostics, seconds=results.seconds
    )
    if not arrays.has_row(row.id):
        return None
    for id in (row.embedding_id, row.id):
        sums = descent_sums(results.diagnostics, id, row.protocol["episodes"])
        if sums is not None:
            arrays.descents[id] = sums
    if row.id in results.predictions:
        positions = np.searchsorted(classes, results.predictions[row.id])
        arrays.predictions[row.id] = positions.astype(np.min_scalar_type(len(classes)))
    return SavedRow(arrays.embedding(row.embedding_id), arrays.row(row.id))


class FinishedRun:
    """A folder's `results.json`, seen from a study.

    Attributes:
        is_same: Whether the study is that very run.
        has_predictions: Whether the run saved its predictions.
    """

    def __init__(self, folder: Path, study: Study) -> None:
        self._folder, self._study = folder, study
        self._summary, self._results = read_summary(folder)
        self._matches = match_rows(self._summary["settings"], self._results, study)
        self.is_same = self._summary.get("run_fingerprint") == study.fingerprint
        self.has_predictions = (folder / "predictions.npz").exists()

    def what_would_be_lost(self) -> str | None:
        """Says what the run has that the study would not give again; None if nothing."""
        if self._matches.unmatched and not self.is_same:
            id, reason = next(iter(self._matches.unmatched.items()))
            return f"the row {id}: {reason}"
        number = self._first_redrawn_episode()
        if number is not None:
            name = self._study.plans[0].protocol.name
            return f"episode {number}: the protocol {name} now draws other rows for it"
        return None

    def _first_redrawn_episode(self) -> int | None:
        """Finds the first saved episode that a user's protocol now draws in another way."""
        matched = self._matches.rows
        for plan in self._study.plans:
            rows = [matched[variant.id] for variant in plan.variants if variant.id in matched]
            if plan.protocol.is_built_in() or not rows:
                continue
            # Swept values of the protocol have no dot, unlike a METHOD.FIELD.
            shape = {name: value for name, value in rows[0].swept.items() if "." not in name}
            path = self._folder / episode_file_name(shape)
            number = first_redrawn(path, plan.protocol) if path.exists() else None
            if number is not None:
                return number
        return None

    def read_rows(self) -> SavedRows:
        """Reads the arrays of the rows that the study has too."""
        results = with_arrays(self._results, self._folder)
        classes = self._study.plans[0].data.features.classes
        rows = {}
        for id, row in self._matches.rows.items():
            if saved := _saved_row(row, results, classes):
                rows[id] = saved
        return SavedRows(rows, [self._summary.get("revisions")])

    def choices(self) -> dict[RowId, Choice]:
        """Returns how the matching rows were tuned, under the study's ids."""
        saved: dict[str, Choice] = {choice.id: choice for choice in self._results.tuning}
        return {
            id: dataclasses.replace(saved[row.id], id=id)
            for id, row in self._matches.rows.items()
            if row.id in saved
        }
