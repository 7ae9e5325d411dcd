"""Writes a run's folder. Files appear whole or not at all, and `results.json` comes last."""

import contextlib
import os
import re
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from hubjax.episodes.replay import write_episodes
from hubjax.errors import InputError
from hubjax.evaluation.journal import revised_since, saved_revisions
from hubjax.evaluation.results import Results
from hubjax.evaluation.study import Study
from hubjax.evaluation.summary_file import SUMMARY, read_summary, summary_text
from hubjax.files import manifest
from hubjax.files.paths import user_path
from hubjax.files.writing import locked, scratch_in
from hubjax.runtime.processes import is_writer

_OWN_FILE = re.compile(
    r"results\.json|(per_episode|diagnostics|predictions|episodes(-(ways|shots)\d+)*)\.npz"
)
_UNFINISHED = ".unfinished-"


def _own_files(folder: Path) -> list[Path]:
    """Lists the files of a saved run, with the summary first."""
    files = (path for path in folder.iterdir() if _OWN_FILE.fullmatch(path.name))
    return sorted(files, key=lambda path: path.name != SUMMARY)


class ResultsFolder:
    """A folder that one study has claimed.

    Attributes:
        unfinished: The place in it for the journals.
    """

    def __init__(self, path: Path, study: Study) -> None:
        self.path, self._study = path, study
        self.unfinished = path / f"{_UNFINISHED}{study.fingerprint[:16]}"
        saved: dict[str, Any] = {}
        try:
            saved, _ = read_summary(path)
        except InputError:
            if (path / SUMMARY).exists() and not study.settings.overwrite:
                raise
        is_same_run = saved.get("run_fingerprint") == study.fingerprint
        others = [p for p in path.glob(f"{_UNFINISHED}*") if p != self.unfinished]
        others = [p for p in others if any(p.glob("*.npz"))]
        # Without a summary, the files beside this run's journal are its own, half moved.
        if not is_same_run and ((path / SUMMARY).exists() or not self.unfinished.exists()):
            others = [*_own_files(path), *others]
        if others and not study.settings.overwrite:
            raise InputError(
                f"{others[0]} is from other settings or other data. Choose another output_dir, "
                "or pass --overwrite to replace it."
            )
        revised = revised_since(saved.get("revisions", {}), study.methods) if is_same_run else set()
        self._is_current = is_same_run and not revised
        revised.update(*(revised_since(r, study.methods) for r in saved_revisions(self.unfinished)))
        study.notes.extend(
            f"{name}: its figures in {path} are of another revision, so they are computed again."
            for name in sorted(revised)
        )

    def save(self, results: Results) -> None:
        """Saves the study's results. A failure leaves what was there."""
        save_arrays: Callable[..., None] = np.savez
        with scratch_in(self.path, "output_dir") as scratch:
            for plan in self._study.plans:
                shape = "".join(f"-{name}{size}" for name, size in plan.shape.items())
                write_episodes(scratch / f"episodes{shape}.npz", plan.protocol)
            save_arrays(scratch / "per_episode.npz", **results.per_episode)
            save_arrays(scratch / "diagnostics.npz", **results.diagnostics)
            if results.predictions:
                save_arrays(scratch / "predictions.npz", **results.predictions)
            (scratch / SUMMARY).write_text(summary_text(self._study, results), encoding="utf-8")

            if not self._is_current:
                manifest.remove_files(self.path)
                for path in _own_files(self.path):
                    path.unlink()
            for path in reversed(_own_files(scratch)):
                path.replace(self.path / path.name)
            for journal in self.path.glob(f"{_UNFINISHED}*"):
                shutil.rmtree(journal)


@contextlib.contextmanager
def claim_folder(
    path: str | os.PathLike[str] | None, study: Study
) -> Iterator[ResultsFolder | None]:
    """Holds a folder for one study, or yields None if this process is not to save.

    It fails at once if saving would fail later, or would replace something other than this run.
    """
    if not path or not is_writer():
        yield None
        return
    with locked(path := user_path(path), "output_dir"):
        with scratch_in(path, "output_dir"):
            folder = ResultsFolder(path, study)
        yield folder
