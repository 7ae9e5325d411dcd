"""Opens what earlier releases stored: their pickles name modules and fields that have changed."""

import importlib
import importlib.abc
import importlib.machinery
import sys
import types
from typing import Any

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
