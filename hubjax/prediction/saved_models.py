"""Supports, settings and the backbone's identity in one file: an .npz of arrays and some JSON."""

import dataclasses
import io
import json
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hubjax.core.base import BaseSet
from hubjax.core.methods import Method
from hubjax.errors import InputError
from hubjax.features import Contents, FeatureSet, Origin, check_features, load_base
from hubjax.files.numpy_files import NpzFile
from hubjax.files.reading import damaged, parsing, read_errors
from hubjax.files.recognition import format_of
from hubjax.files.versions import check_version
from hubjax.prediction.task import Predictor, PredictorSettings
from hubjax.version import __version__

MODEL_FORMAT_VERSION = 1

_RECORD = "hubjax_model"


class Model(NamedTuple):
    """All that labels queries. `marker` is the label that stood for the `unlabelled` rows."""

    settings: PredictorSettings
    support: FeatureSet
    base: BaseSet
    unlabelled: np.ndarray | None = None
    marker: str | int | None = None

    def predictor(self) -> Predictor:
        """Checks the settings against the supports."""
        predictor = self.settings.for_supports(self.support, self.base)
        return dataclasses.replace(predictor, unlabelled=self.unlabelled)


def _as_json(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, Method) and value.is_versioned() and value.name in Method.registered():
        return {"name": value.name, "settings": value.settings()}
    raise InputError(
        f"{value!r} cannot be saved in a model, since loading one runs no code. Use a built-in "
        "method or a plugin's, or pickle the estimator."
    )


def model_bytes(model: Model) -> bytes:
    """Encodes a model. Equal models give equal bytes."""
    settings, found, base = model.settings.settings(), model.support.contents, model.base
    if isinstance(prior := settings["class_prior"], Mapping):
        settings["class_prior"] = list(prior.items())  # JSON would make text of numbers as keys.
    record = {
        "format_version": MODEL_FORMAT_VERSION,
        "hubjax_version": __version__,
        "settings": settings,
        "unlabelled": model.marker,
        "columns": found.columns,
        "provenance": found.provenance,
    }
    named = model.support.labelled_class_features
    arrays: dict[str, Any] = {
        _RECORD: json.dumps(record, default=_as_json),
        "support_features": found.features,
        "support_labels": found.labels,
        "support_names": None if found.row_names is None else np.array(list(found.row_names), str),
        "class_features": named.features if named else None,
        "class_labels": named.labels if named else None,
        "base_features": base.features,
        "base_labels": base.classes,
        "base_mean": base.mean,
        "unlabelled_features": model.unlabelled,
    }
    stream = io.BytesIO()
    np.savez(stream, **{name: values for name, values in arrays.items() if values is not None})
    return stream.getvalue()


def _settings(saved: dict[str, Any]) -> PredictorSettings:
    for kind in ("embedding", "classifier"):
        if isinstance(method := saved[kind], dict):
            saved[kind] = Method.named(method["name"], **method["settings"])
    if isinstance(saved["class_prior"], list):
        saved["class_prior"] = dict(saved["class_prior"])
    return PredictorSettings(**saved)


def _base(arrays: NpzFile, support: FeatureSet) -> BaseSet:
    rows, labels = arrays.get("base_features"), arrays.get("base_labels")
    found = Contents(features=rows, labels=labels, origin=Origin(support.source))
    return load_base(None if rows is None else found, support, own_split=True)


def load_model(path: Path) -> Model:
    """Reads what `model_bytes` wrote. No code in the file can run."""
    with read_errors(path):
        is_archive = format_of(path) == "npz" and zipfile.is_zipfile(path)
    if not is_archive or _RECORD not in (arrays := NpzFile(path)):
        raise InputError(
            f"{path} is not a model. Pass a file of --save_model, or give features as --support."
        )
    with parsing(path, AttributeError):
        record = json.loads(arrays[_RECORD].item())
        check_version(record["format_version"], MODEL_FORMAT_VERSION, path)
        settings, marker = _settings(record["settings"]), record["unlabelled"]
        found = Contents(
            features=arrays["support_features"],
            labels=arrays["support_labels"],
            row_names=arrays.get("support_names"),
            base_mean=arrays.get("base_mean"),
            columns=tuple(map(str, record["columns"])),
            provenance=record["provenance"] and dict(record["provenance"]),
            origin=Origin(str(path), files=(path,)),
        )
        named = None
        if "class_features" in arrays:
            named = Contents(features=arrays["class_features"], labels=arrays["class_labels"])
        support, pool = FeatureSet.from_contents(found, named), arrays.get("unlabelled_features")
    if pool is not None and (pool := check_features(pool)).shape[1] != support.features.shape[1]:
        raise damaged(path, "its rows differ in length")
    return Model(settings, support, _base(arrays, support), pool, marker)
