"""Transductive few-shot classification in JAX."""

import importlib
import importlib.util
import sys
from typing import TYPE_CHECKING, Any

from hubjax.errors import InputError
from hubjax.legacy import Redirect
from hubjax.version import __version__

if TYPE_CHECKING:
    from hubjax import affinity, hubness, laplacian, losses, solvers, testing
    from hubjax.core import (
        Classified,
        Classifier,
        Context,
        Diagnostics,
        Embedded,
        Embedding,
        parameter,
    )
    from hubjax.core.plugins import load_plugin
    from hubjax.embeddings.nohub import NoHub, NoHubS
    from hubjax.evaluation import Results, evaluate, load_results
    from hubjax.evaluation.by_hand import base_statistics, draw_episodes, pipeline
    from hubjax.extraction.reading import encode_names, read_images
    from hubjax.features import FeatureSet, load_features
    from hubjax.prediction.estimator import TransductiveClassifier
    from hubjax.prediction.task import embed

__all__ = [
    "Classified",
    "Classifier",
    "Context",
    "Diagnostics",
    "Embedded",
    "Embedding",
    "FeatureSet",
    "InputError",
    "NoHub",
    "NoHubS",
    "Results",
    "TransductiveClassifier",
    "__version__",
    "affinity",
    "base_statistics",
    "draw_episodes",
    "embed",
    "encode_names",
    "evaluate",
    "hubness",
    "laplacian",
    "load_features",
    "load_plugin",
    "load_results",
    "losses",
    "parameter",
    "pipeline",
    "read_images",
    "solvers",
    "testing",
]

# Where each name is defined. JAX and scikit-learn take seconds to import, so it loads when used.
_HOMES = {
    "core": (
        "Classified",
        "Classifier",
        "Context",
        "Diagnostics",
        "Embedded",
        "Embedding",
        "parameter",
    ),
    "core.plugins": ("load_plugin",),
    "embeddings.nohub": ("NoHub", "NoHubS"),
    "evaluation": ("Results", "evaluate", "load_results"),
    "evaluation.by_hand": ("base_statistics", "draw_episodes", "pipeline"),
    "extraction.reading": ("encode_names", "read_images"),
    "features": ("FeatureSet", "load_features"),
    "prediction.estimator": ("TransductiveClassifier",),
    "prediction.task": ("embed",),
}

sys.meta_path.append(Redirect())


def __getattr__(name: str) -> Any:
    if name.isidentifier() and name[0] != "_" and importlib.util.find_spec(f"hubjax.{name}"):
        return importlib.import_module(f"hubjax.{name}")
    for home, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"hubjax.{home}"), name)
    raise AttributeError(f"module 'hubjax' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
