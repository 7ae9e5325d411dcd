"""Writes a run's folder. Files appear whole or not at all, and `results.json` comes last."""

import contextlib
import os
import re
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from hubjax.episodes import Protocol
from hubjax.episodes.replay import episode_file_name, write_episodes
from hubjax.errors import InputError
from hubjax.evaluation.journal import revised_since, saved_revisions
from hubjax.evaluation.results import Results
from hubjax.evaluation.reuse import SavedRun
from hubjax.evaluation.study import Study
from hubjax.evaluation.summary_file import SUMMARY, summary_text
from hubjax.files import manifest
from hubjax.files.paths import user_path
from hubjax.files.writing import locked, scratch_in
from hubjax.runtime.processes import is_writer

_UNFINISHED = ".unfinished-"


def _own_files(folder: Path) -> list[Path]:
    """Lists the files of a saved run, with the summary first."""
    swept = "|".join([*Protocol.flags(), "seed"])
    episodes = rf"episodes(-({swept})([\d.e+-]+|all|True|False|None))*"
    own = rf"results\.json|(per_episode|diagnostics|predictions|{episodes})\.npz"
    files = (path for path in folder.iterdir() if re.fullmatch(own, path.name))
    return sorted(files, key=lambda path: path.name != SUMMARY)


class ResultsFolder:
    """A folder that one study has claimed.

    Attributes:
        unfinished: The place in it for the journals.
        saved: The finished run that it holds, if the study repeats or extends that.
    """

    def __init__(self, path: Path, study: Study) -> None:
        self.path, self._study = path, study
        self.unfinished = path / f"{_UNFINISHED}{study.fingerprint[:16]}"
        self.saved: SavedRun | None = None
        if not study.settings.overwrite:
            self.saved = SavedRun(path, study) if (path / SUMMARY).exists() else None
            self._check_nothing_is_lost()
        revised = set(self.saved.revised if self.saved else ())
        revised.update(*(revised_since(r, study.methods) for r in saved_revisions(self.unfinished)))
        study.notes.extend(
            f"{name}: its figures in {path} are of another revision, so they are computed again."
            for name in sorted(revised)
        )
        try:
            if self.saved:
                self.saved.load()
        except InputError as error:
            study.notes.append(f"The saved rows are computed again. {error}")

    def _check_nothing_is_lost(self) -> None:
        advice = "Choose another output_dir, or pass --overwrite to replace it."
        if self.saved and (lost := self.saved.what_would_be_lost()):
            raise InputError(
                f"{self.path / SUMMARY} is of another run. This one would lose {lost}. {advice}"
            )
        for other in self.path.glob(f"{_UNFINISHED}*"):
            if other != self.unfinished and any(other.glob("*.npz")):
                raise InputError(
                    f"{other} is an unfinished run with other settings or other data. Repeat its "
                    f"command to finish it. {advice}"
                )
        # Without a summary, the files beside this run's journal are its own, half moved.
        if not self.saved and not self.unfinished.exists() and (files := _own_files(self.path)):
            raise InputError(f"{files[0]} is from another run. {advice}")

    @property
    def is_finished(self) -> bool:
        """Whether it already holds the study's results."""
        return bool(self.saved and self.saved.is_finished)

    def save(self, results: Results) -> None:
        """Saves the study's results. A failure leaves what was there."""
        if self.is_finished:
            return
        save_arrays: Callable[..., None] = np.savez
        with scratch_in(self.path, "output_dir") as scratch:
            for plan in self._study.plans:
                write_episodes(scratch / episode_file_name(plan.shape), plan.protocol)
            save_arrays(scratch / "per_episode.npz", **results.per_episode)
            save_arrays(scratch / "diagnostics.npz", **results.diagnostics)
            if results.predictions:
                save_arrays(scratch / "predictions.npz", **results.predictions)
            (scratch / SUMMARY).write_text(summary_text(self._study, results), encoding="utf-8")

            manifest.remove_files(self.path)
            for path in _own_files(self.path):
                path.unlink()
            for path in sorted(scratch.iterdir(), key=lambda path: path.name == SUMMARY):
                path.replace(self.path / path.name)
            for journal in self.path.glob(f"{_UNFINISHED}*"):
                shutil.rmtree(journal)


@contextlib.contextmanager
def claim_folder(
    path: str | os.PathLike[str] | None, study: Study
) -> Iterator[ResultsFolder | None]:
    """Holds a folder for one study, or yields None if this process is not to save.

    It fails at once if saving would fail later, or would lose something that is there.
    """
    if not path or not is_writer():
        yield None
        return
    with locked(path := user_path(path), "output_dir"):
        with scratch_in(path, "output_dir"):
            folder = ResultsFolder(path, study)
        yield folder
