"""Writes a run's folder. Files appear whole or not at all, and `results.json` comes last."""

import contextlib
import dataclasses
import importlib.metadata
import json
import os
import platform
import re
import shutil
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from hubjax.episodes import EPISODES_FORMAT_VERSION, Sampler
from hubjax.errors import InputError
from hubjax.evaluation.results import Results
from hubjax.evaluation.study import Study
from hubjax.files import manifest
from hubjax.files.writing import locked, npz_entry, scratch_in
from hubjax.runtime.threads import chunks
from hubjax.version import __version__

RESULTS_FORMAT_VERSION = 1

SUMMARY = "results.json"

_OWN_FILE = re.compile(
    r"results\.json|(per_episode|diagnostics|predictions|episodes(-(ways|shots)\d+)*)\.npz"
)
_UNFINISHED = ".unfinished-"
_INDICES_PER_CHUNK = 2**18


def _own_files(folder: Path) -> list[Path]:
    """The summary comes first."""
    files = (path for path in folder.iterdir() if _OWN_FILE.fullmatch(path.name))
    return sorted(files, key=lambda path: path.name != SUMMARY)


def _holds_same_run(folder: Path, study: Study) -> bool:
    try:
        saved = json.loads((folder / SUMMARY).read_bytes())
        current = saved["format_version"] <= RESULTS_FORMAT_VERSION
        return bool(current and saved["run_fingerprint"] == study.fingerprint)
    except (OSError, ValueError, KeyError, TypeError):
        return False


@contextlib.contextmanager
def claimed(folder: Path, study: Study) -> Iterator[Path]:
    """Holds a folder for one run, and yields the place in it for unfinished work.

    It fails at once if saving would fail later, or would replace something other than this run.
    """
    unfinished = folder / f"{_UNFINISHED}{study.fingerprint[:16]}"
    with locked(folder, "output_dir"):
        with scratch_in(folder, "output_dir"):
            others = [p for p in folder.glob(f"{_UNFINISHED}*") if p != unfinished]
            others = [p for p in others if any(p.glob("*.npz"))]
            # Without a summary, the files beside this run's journal are its own, half moved.
            half_saved = unfinished.exists() and not (folder / SUMMARY).exists()
            if not half_saved and not _holds_same_run(folder, study):
                others = [*_own_files(folder), *others]
        if others and not study.settings.overwrite:
            raise InputError(
                f"{others[0]} is from other settings or other data. Choose another output_dir, "
                "or pass --overwrite to replace it."
            )
        yield unfinished


def _write_episodes(path: Path, sampler: Sampler) -> None:
    """Draws the episodes again, piece by piece, so that they are never all in memory."""
    size = max(_INDICES_PER_CHUNK // (sampler.supports + sampler.queries), 1)
    np.savez(path, format_version=EPISODES_FORMAT_VERSION)
    with zipfile.ZipFile(path, "a") as archive:
        for name, width in (("support", sampler.supports), ("query", sampler.queries)):
            with npz_entry(archive, name, "<i4", (sampler.count, width)) as stream:
                for episodes in chunks(range(sampler.count), size):
                    stream.write(getattr(sampler.draw(episodes), name).astype("<i4").tobytes())


def _named(given: Any, source: str) -> Any:
    return given if given is None or isinstance(given, str | os.PathLike) else source


def _plain(value: Any) -> str:
    return os.fspath(value) if isinstance(value, os.PathLike) else repr(value)


def _summary(study: Study, results: Results) -> str:
    packages = ("jax", "jaxlib", "optax", "numpy")
    plan, settings, inputs = study.plans[0], study.settings, study.inputs
    protocol = {k: None if k in plan.shape else v for k, v in plan.sampler.protocol().items()}
    document = {
        "format_version": RESULTS_FORMAT_VERSION,
        "run_fingerprint": study.fingerprint,
        "settings": {
            **settings.settings(),
            **protocol,
            "features": _named(settings.features, inputs.data.source),
            "base_features": _named(settings.base_features, inputs.base.source),
            "class_prior": None
            if plan.prior is None
            else dict(zip(map(str, inputs.data.classes), plan.prior.tolist(), strict=True)),
            "embeddings": list(dict.fromkeys(row.embedding for row in results.rows)),
            "classifiers": list(dict.fromkeys(row.classifier for row in results.rows)),
            "parameters": {
                f"{method.name}.{field}": value
                for method in plan.methods
                for field, value in method.settings().items()
                if not any(f"{method.name}.{field}" in r.swept | r.tuned for r in results.rows)
            },
            "sweep": study.sweep,
            "tune": study.tune,
        },
        "data": results.data,
        "versions": {
            "hubjax": __version__,
            "python": platform.python_version(),
            **{name: importlib.metadata.version(name) for name in packages},
        },
        "device": results.device,
        "notes": results.notes,
        "results": [dataclasses.asdict(row) for row in results.rows],
        "ranking": [dataclasses.asdict(rank) for rank in results.ranking],
        "tuning": [dataclasses.asdict(choice) for choice in results.tuning],
        "seconds": results.seconds,
    }
    return json.dumps(document, indent=2, allow_nan=False, default=_plain) + "\n"


def save_results(folder: Path, study: Study, results: Results) -> None:
    """Saves a run in a folder that it has `claimed`. A failure leaves what was there."""
    save_arrays: Callable[..., None] = np.savez
    with scratch_in(folder, "output_dir") as scratch:
        for plan in study.plans:
            shape = "".join(f"-{name}{size}" for name, size in plan.shape.items())
            _write_episodes(scratch / f"episodes{shape}.npz", plan.sampler)
        save_arrays(scratch / "per_episode.npz", **results.per_episode)
        save_arrays(scratch / "diagnostics.npz", **results.diagnostics)
        if results.predictions:
            save_arrays(scratch / "predictions.npz", **results.predictions)
        (scratch / SUMMARY).write_text(_summary(study, results), encoding="utf-8")

        if not _holds_same_run(folder, study):
            manifest.remove_files(folder)
            for path in _own_files(folder):
                path.unlink()
        for path in reversed(_own_files(scratch)):
            path.replace(folder / path.name)
        for journal in folder.glob(f"{_UNFINISHED}*"):
            shutil.rmtree(journal)
