"""What a method is, what it is told and returns, and how two of them make a pipeline."""

import importlib
from typing import TYPE_CHECKING, Any

from hubjax.core.parameters import parameter

if TYPE_CHECKING:
    from hubjax.core.context import Context
    from hubjax.core.methods import Classifier, Embedding
    from hubjax.core.records import Classified, Diagnostics, Embedded

__all__ = [
    "Classified",
    "Classifier",
    "Context",
    "Diagnostics",
    "Embedded",
    "Embedding",
    "parameter",
]


def __getattr__(name: str) -> Any:
    # These import JAX, which code that only declares parameters should not wait for.
    for home in ("context", "records", "methods") if name in __all__ else ():
        if hasattr(module := importlib.import_module(f"hubjax.core.{home}"), name):
            return getattr(module, name)
    raise AttributeError(f"module 'hubjax.core' has no attribute {name!r}")
