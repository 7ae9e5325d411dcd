"""Opens what earlier releases stored. Nothing else in hubjax knows their layouts.

The functions here translate plain data, and import nothing of ours. `tests/released/` holds files
that each release wrote.
"""

import collections
import importlib
import importlib.abc
import importlib.machinery
import sys
import types
import zlib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import numpy as np

# Modules that pickles name, and where their classes are now.
_MOVED_MODULES = {
    "hubjax.context": "hubjax.core.context",
    "hubjax.graphs": "hubjax.math.graphs",
    "hubjax.prediction.corrected": __name__,
    "hubjax.prediction.review": "hubjax.estimator.review",
    "hubjax.records": "hubjax.core.records",
    "hubjax.single_task": __name__,
}

# The class in which the estimator's unversioned pickles hold its fitted state.
Learner = types.SimpleNamespace
# The one in which a pickled review held its task.
CorrectedTask = collections.namedtuple(
    "CorrectedTask", ["support", "queries", "names", "given", "query_of", "relabelled"]
)


class MovedModules(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Answers the import of a module that a pickle names with the one that took its place."""

    def find_spec(self, name: str, *_: Any, **__: Any) -> importlib.machinery.ModuleSpec | None:
        return importlib.machinery.ModuleSpec(name, self) if name in _MOVED_MODULES else None

    def exec_module(self, module: types.ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(_MOVED_MODULES[module.__name__])


def upgrade_sorted_record(record: dict[str, Any]) -> dict[str, Any]:
    """Upgrades version 1 of `.sorted.json`, which mapped each original to its placed file."""
    copies = {str(copy): {"path": path, "stamp": None} for path, copy in record["files"].items()}
    return {"copies": copies}


_MODEL_ARRAYS = (
    "support_features",
    "support_labels",
    "support_names",
    "class_features",
    "class_labels",
    "base_features",
    "base_labels",
    "base_mean",
    "unlabelled_features",
)


def upgrade_model_record(record: dict[str, Any], path: Path) -> dict[str, Any]:
    """Upgrades the JSON in version 1 of a saved model."""
    settings = dict(record["settings"])
    # Any hyper-parameter of cl2 used to select it in place of auto.
    has_cl2_parameter = any(key.startswith("cl2.") for key in settings["parameters"] or ())
    if settings["embedding"] == "auto" and has_cl2_parameter:
        settings["embedding"] = "cl2"
    # It did not list its arrays. A zip file spells each name twice, so one outlasts any damage.
    content = path.read_bytes()
    arrays = [name for name in _MODEL_ARRAYS if f"{name}.npy".encode() in content]
    return record | {"settings": settings, "arrays": arrays}


def _tag(value: Any) -> str | None:
    return value.get("hubjax_type") if isinstance(value, dict) else None


def _feature_set(fields: dict[str, Any]) -> dict[str, Any]:
    """Renames the fields of a pickled feature set to those of a saved model."""
    return fields | {
        "support_features": fields["features"],
        "support_labels": fields["labels"],
        "support_names": fields.get("names"),
    }


def _predictor_of(learner: Any) -> dict[str, Any]:
    """Puts the fitted state of an unversioned pickle in the layout of version 1."""
    return {
        "pipeline": {"embedding": learner.embedding, "classifier": learner.classifier},
        "support": vars(learner.support.contents),
        "base": {"classes": None, **vars(learner.base)},
        "prior": learner._prior,
        "seed": int(learner._seed),
        "precision": "exact",
        "reject_rate": None,
        "unlabelled": None,
    }


def _model_of(predictor: dict[str, Any], attributes: dict[str, Any]) -> dict[str, Any]:
    """Upgrades the fitted state. Its own settings count: the estimator's may have changed since."""
    settings = {
        "embedding": predictor["pipeline"]["embedding"],
        "classifier": predictor["pipeline"]["classifier"],
        "class_prior": None,
        "seed": predictor["seed"],
        "precision": predictor["precision"],
    }
    if predictor["prior"] is not None:
        classes, shares = attributes["classes_"].tolist(), predictor["prior"].tolist()
        settings["class_prior"] = list(zip(classes, shares, strict=True))
    if predictor["reject_rate"] is not None:
        settings |= {"unknown": attributes["unknown"], "reject_rate": predictor["reject_rate"]}
    examples, base = _feature_set(predictor["support"]), predictor["base"]
    return examples | {
        "settings": settings,
        "columns": attributes.get("feature_names_in_", examples["columns"]),
        "base_features": base["features"],
        "base_labels": base["classes"],
        "base_mean": base["mean"],
        "unlabelled_features": predictor["unlabelled"],
        "unlabelled": attributes.get("unlabelled"),
    }


def upgrade_estimator(state: dict[str, Any]) -> dict[str, Any]:
    """Upgrades the estimator's pickle from version 1, or from before it had a version."""
    attributes = {name: value for name, value in state.items() if name != "format_version"}
    predictor = attributes.pop("predictor_", None)
    if "learner_" in attributes:
        predictor = _predictor_of(attributes.pop("learner_"))
    feature_sets = {
        name: _feature_set(attributes.pop(name))
        for name, value in list(attributes.items())
        if _tag(value) == "feature_set"
    }
    model = _model_of(predictor, attributes) if predictor else None
    return {"attributes": attributes, "feature_sets": feature_sets, "model": model}


def upgrade_review(state: dict[str, Any]) -> dict[str, Any]:
    """Upgrades a pickled review that has a task and doubts, and not a workflow and findings."""
    task, doubts = state["task"], state["doubts"]
    classes, labels = task.support.plain_classes, task.support.class_index.tolist()
    findings: list[tuple[Any, ...]] = []
    for row, likelier in doubts.mislabelled.items():
        findings.append(("mislabelled", (row,), (labels[row], classes.index(likelier))))
    for original, row in doubts.duplicates:
        findings.append(("duplicate", (row, original), (labels[row], labels[original])))
    for pair in doubts.confused:
        findings.append(("confused", (), tuple(map(classes.index, pair))))
    confirmed = {str(task.names[row]): label for row, label in task.given.items()}
    return {
        **{name: state[name] for name in ("rows", "accuracy", "suggested", "unknown")},
        "classes": classes,
        "findings": findings,
        "examples": task.support,
        "items": task.queries,
        "row_names": task.names,
        "corrections": (confirmed, task.relabelled),
    }


_ORIGIN_FIELDS = {
    "source": "source",
    "files": "files",
    "splits": "splits",
    "notes": "notes",
    "taken": "column_roles",
    "no_labels": "why_no_labels",
}


def split_contents(stored: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Sorts the fields of an earlier `Contents` into those of today's, and those of its `Origin`.

    Class features are left out, since the `FeatureSet` around it holds them too.
    """
    fields = dict(stored)
    origin = {new: fields.pop(old) for old, new in _ORIGIN_FIELDS.items() if old in fields}
    fields["row_names"] = fields.pop("names")
    for dropped in ("some_labels", "class_features", "class_labels"):
        fields.pop(dropped, None)
    return fields, origin


# Results of `evaluate`, and features of `extract`.


def saved_precision(settings: Mapping[str, Any]) -> str:
    """Reads the precision of saved results or features. Before it was saved, all were exact."""
    return settings.get("precision", "exact")


def first_revisions(method_names: Iterable[str]) -> dict[str, int | str]:
    """Returns the revisions of results that were saved without any: each was the first."""
    return dict.fromkeys(method_names, 1)


def with_added_parameters(saved: dict[str, Any], defaults: dict[str, Any]) -> dict[str, Any]:
    """Completes a saved row's hyper-parameters. A field that was added since had its default."""
    return defaults | saved


def unknown_true_probabilities(episodes: int) -> "np.ndarray":
    """Returns NaN for each episode of a row that was saved without `true_probability`."""
    import numpy as np  # `import hubjax` loads this module, and should stay quick.

    return np.full(episodes, np.nan, np.float32)


def take_partial_features(
    folder: Path, split: str, network: str, precision: str, image_names: list[str], dimensions: int
) -> Iterator[list[tuple[str, bytes, "np.ndarray"]]]:
    """Reads the `.partial` file that an interrupted `extract` left, if any, and then deletes it.

    It has a row for each of the first images: its stamp, its features, and a checksum of both.

    Yields:
        The name, stamp and features of each undamaged row, a few rows at a time.
    """
    import numpy as np

    suffix = "" if precision == "exact" else f"-{precision}"
    path = folder / f".{split}-{network}{suffix}.partial"
    if not path.exists():
        return
    layout = np.dtype([("stamp", "V8"), ("features", "<f4", (dimensions,)), ("checksum", "<u4")])
    names_left = iter(image_names)
    with path.open("rb") as file:
        while data := file.read(1024 * layout.itemsize):
            rows = np.frombuffer(data, layout, len(data) // layout.itemsize)
            yield [
                (name, row["stamp"].tobytes(), row["features"])
                for row, name in zip(rows, names_left, strict=False)
                if zlib.crc32(row.tobytes()[:-4]) == row["checksum"]
            ]
    path.unlink()
