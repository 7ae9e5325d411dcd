"""Keeps the module names of earlier releases importable, for old programs and old pickles."""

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
