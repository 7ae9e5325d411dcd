"""Writes a run's folder. Files appear whole or not at all, and `results.json` comes last."""

import dataclasses
import importlib.metadata
import json
import os
import platform
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from hubjax.episodes import EPISODES_FORMAT_VERSION, Sampler
from hubjax.errors import InputError
from hubjax.evaluation.plan import Plan
from hubjax.evaluation.results import Results
from hubjax.outputs import npz_entry, scratch_in
from hubjax.paths import user_path
from hubjax.threads import chunks
from hubjax.version import __version__

RESULTS_FORMAT_VERSION = 1

_SUMMARY = "results.json"
_FILES = (_SUMMARY, "episodes.npz", "per_episode.npz", "diagnostics.npz", "predictions.npz")
_INDICES_PER_CHUNK = 2**18


def _holds_same_run(folder: Path, plan: Plan) -> bool:
    try:
        saved = json.loads((folder / _SUMMARY).read_bytes())
        current = saved["format_version"] <= RESULTS_FORMAT_VERSION
        return bool(current and saved["run_fingerprint"] == plan.fingerprint)
    except (OSError, ValueError, KeyError, TypeError):
        return False


def check_output_dir(output_dir: str | os.PathLike[str], plan: Plan) -> None:
    """Fails now if saving would fail later, or would replace something other than this run."""
    folder = user_path(output_dir)
    with scratch_in(folder, "output_dir"):
        existing = [name for name in _FILES if (folder / name).exists()]
    if existing and not plan.settings.overwrite and not _holds_same_run(folder, plan):
        raise InputError(
            f"{folder / existing[0]} is from other settings or other data. Choose another "
            "output_dir, or pass --overwrite to replace it."
        )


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


def _summary(plan: Plan, results: Results) -> str:
    packages = ("jax", "jaxlib", "optax", "numpy")
    document = {
        "format_version": RESULTS_FORMAT_VERSION,
        "run_fingerprint": plan.fingerprint,
        "settings": {
            **plan.settings.settings(),
            **plan.sampler.protocol(),
            "features": _named(plan.settings.features, plan.data.source),
            "base_features": _named(plan.settings.base_features, plan.base.source),
            "class_prior": None
            if plan.prior is None
            else dict(zip(map(str, plan.data.classes), plan.prior.tolist(), strict=True)),
            "embeddings": [plan.id_of(method) for method in plan.embeddings],
            "classifiers": [plan.id_of(method) for method in plan.classifiers],
            "parameters": {plan.id_of(method): method.settings() for method in plan.methods},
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
    }
    return json.dumps(document, indent=2, allow_nan=False, default=_plain) + "\n"


def save_results(output_dir: str | os.PathLike[str], plan: Plan, results: Results) -> None:
    """Saves a run. If writing fails, what the folder held before is untouched."""
    folder = user_path(output_dir)
    check_output_dir(folder, plan)  # Another run may have finished there in the meantime.
    save_arrays: Callable[..., None] = np.savez
    with scratch_in(folder, "output_dir") as scratch:
        _write_episodes(scratch / "episodes.npz", plan.sampler)
        save_arrays(scratch / "per_episode.npz", **results.per_episode)
        save_arrays(scratch / "diagnostics.npz", **results.diagnostics)
        if results.predictions:
            save_arrays(scratch / "predictions.npz", **results.predictions)
        (scratch / _SUMMARY).write_text(_summary(plan, results), encoding="utf-8")

        if not _holds_same_run(folder, plan):
            for name in _FILES:
                (folder / name).unlink(missing_ok=True)
        for name in reversed(_FILES):
            if (scratch / name).exists():
                (scratch / name).replace(folder / name)
