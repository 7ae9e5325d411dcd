"""Opens what earlier releases stored: their pickles name modules and fields that have changed."""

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

NEW_NAMES = {
    "hubjax.context": "hubjax.core.context",
    "hubjax.estimator": "hubjax.prediction.estimator",
    "hubjax.geometry": "hubjax.math.geometry",
    "hubjax.graphs": "hubjax.math.graphs",
    "hubjax.methods": "hubjax.core.methods",
    "hubjax.parameters": "hubjax.core.parameters",
    "hubjax.records": "hubjax.core.records",
    "hubjax.single_task": "hubjax.prediction.task",
}


class Redirect(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Answers the import of an old name with the module of the new one."""

    def find_spec(self, name: str, *_: Any, **__: Any) -> importlib.machinery.ModuleSpec | None:
        return importlib.machinery.ModuleSpec(name, self) if name in NEW_NAMES else None

    def exec_module(self, module: types.ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(NEW_NAMES[module.__name__])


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
