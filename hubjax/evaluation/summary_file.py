"""`results.json`: how it is written, and how it and the arrays beside it are read."""

import dataclasses
import importlib.metadata
import json
import os
import platform
import typing
from pathlib import Path
from typing import Any

from hubjax.errors import InputError
from hubjax.evaluation.journal import revisions_of
from hubjax.evaluation.results import Rank, Results, Row
from hubjax.evaluation.study import Study
from hubjax.evaluation.tuning import Choice
from hubjax.files.numpy_files import NpzFile
from hubjax.files.paths import user_path
from hubjax.files.reading import read_errors
from hubjax.files.versions import check_version
from hubjax.version import __version__

FORMAT_VERSION = 1
SUMMARY = "results.json"

# What reports rely on, beside the rows.
_NEEDED = {
    "settings": {"features", "split", "published", "parameters"},
    "data": {"source", "rows", "dimensions", "classes", "fingerprint", "base", "provenance"},
    **dict.fromkeys(("versions", "device", "seconds"), frozenset[str]()),
}


def _named(given: Any, source: str) -> Any:
    return given if given is None or isinstance(given, str | os.PathLike) else source


def _plain(value: Any) -> str:
    return os.fspath(value) if isinstance(value, os.PathLike) else repr(value)


def to_json(value: Any, indent: int | None = None) -> str:
    """Encodes plain values, paths, and anything else by its `repr`."""
    return json.dumps(value, indent=indent, allow_nan=False, default=_plain)


def summary_text(study: Study, results: Results) -> str:
    """Writes the settings, the rows and all else that it takes to repeat a run."""
    plan, settings, data = study.plans[0], study.settings, study.plans[0].protocol.data
    packages = ("jax", "jaxlib", "optax", "numpy")
    document = {
        "format_version": FORMAT_VERSION,
        "run_fingerprint": study.fingerprint,
        "settings": {
            **settings.keywords(),
            **{k: None if k in plan.shape else v for k, v in plan.record().items()},
            "features": _named(settings.features, data.source),
            "base_features": _named(settings.base_features, plan.base.source),
            "class_features": _named(settings.class_features, "arrays in memory"),
            "class_prior": plan.named_prior,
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
        "revisions": revisions_of(study.methods),
        "titles": {method.name: method.title for method in study.methods},
        "device": results.device,
        "notes": results.notes,
        "results": [dataclasses.asdict(row) for row in results.rows],
        "ranking": [dataclasses.asdict(rank) for rank in results.ranking],
        "tuning": [dataclasses.asdict(choice) for choice in results.tuning],
        "seconds": results.seconds,
    }
    return to_json(document, indent=2) + "\n"


def _damaged(path: Path, detail: object) -> InputError:
    return InputError(
        f"{path} is truncated or damaged ({detail}). Copy it again, or repeat its `hubjax "
        "evaluate` command with --overwrite."
    )


def _records(kind: Any, document: dict[str, Any], key: str, path: Path) -> list[Any]:
    """Builds a dataclass from each entry. A field that an older file lacks takes its default."""
    if not isinstance(entries := document.get(key), list) or {*map(type, entries)} - {dict}:
        raise _damaged(path, f"it has no list of {key}")
    values: list[dict[str, Any]] = [{} for _ in entries]
    for name, hint in typing.get_type_hints(kind).items():
        allowed = typing.get_origin(hint) if typing.get_origin(hint) in (dict, list) else hint
        for entry, own in zip(entries, values, strict=True):
            own[name] = entry.get(name, getattr(kind, name, ...))
            if not isinstance(0.0 if type(own[name]) is int else own[name], allowed):
                raise _damaged(path, f"an entry of its {key} has no valid {name}")
    return [kind(**own) for own in values]


def read_summary(folder: Path) -> tuple[dict[str, Any], Results]:
    """Returns a folder's summary as it is stored, and as results without their arrays."""
    if not (path := folder / SUMMARY).is_file():
        raise InputError(
            f"{folder} has no {SUMMARY}. Pass an --output_dir of `hubjax evaluate`; if that run "
            "was interrupted, repeat its command first."
        )
    with read_errors(path):
        data = path.read_bytes()
    try:
        saved = dict(json.loads(data))
    except (ValueError, TypeError, RecursionError) as error:
        raise _damaged(path, error) from None
    check_version(saved.get("format_version"), FORMAT_VERSION, path)
    for key, inner in _NEEDED.items():
        if not isinstance(saved.get(key), dict) or not inner <= saved[key].keys():
            raise _damaged(path, f"its {key} are incomplete")
    if not (rows := _records(Row, saved, "results", path)):
        raise _damaged(path, "it has no rows")
    return saved, Results(
        rows=rows,
        ranking=_records(Rank, saved, "ranking", path),
        tuning=_records(Choice, saved, "tuning", path),
        notes=saved.get("notes", []),
        **{key: saved[key] for key in ("data", "device", "seconds")},
    )


def with_arrays(results: Results, folder: Path) -> Results:
    """Adds the arrays that lie beside a summary."""
    parts = ["per_episode", "diagnostics", *["predictions"] * (folder / "predictions.npz").exists()]
    arrays: dict[str, Any] = {part: dict(NpzFile(folder / f"{part}.npz")) for part in parts}
    return dataclasses.replace(results, **arrays)


def load_results(path: str | os.PathLike[str]) -> Results:
    """Reads what `evaluate` saved, from its folder or `results.json`. No plugin is imported."""
    folder = path.parent if (path := user_path(path)).name == SUMMARY else path
    return with_arrays(read_summary(folder)[1], folder)
