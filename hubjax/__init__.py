"""Transductive few-shot classification in JAX. docs/api.md lists the public interface."""

import sys
from typing import TYPE_CHECKING, Any

from hubjax import affinity, hubness, laplacian, losses, solvers
from hubjax import classifiers as classifiers  # Importing these two registers the methods.
from hubjax import embeddings as embeddings
from hubjax.core.context import Context
from hubjax.core.methods import Classifier, Embedding
from hubjax.core.parameters import parameter
from hubjax.core.records import Classified, Diagnostics, Embedded
from hubjax.errors import InputError
from hubjax.evaluation import Results, evaluate
from hubjax.features import FeatureSet, load_features
from hubjax.prediction.task import embed
from hubjax.renamed import Redirect
from hubjax.version import __version__

if TYPE_CHECKING:
    from hubjax.prediction.estimator import TransductiveClassifier

sys.meta_path.append(Redirect())

__all__ = [
    "Classified",
    "Classifier",
    "Context",
    "Diagnostics",
    "Embedded",
    "Embedding",
    "FeatureSet",
    "InputError",
    "Results",
    "TransductiveClassifier",
    "__version__",
    "affinity",
    "embed",
    "evaluate",
    "hubness",
    "laplacian",
    "load_features",
    "losses",
    "parameter",
    "solvers",
]


def __getattr__(name: str) -> Any:
    if name == "TransductiveClassifier":  # scikit-learn takes a second to import.
        from hubjax.prediction.estimator import TransductiveClassifier

        return TransductiveClassifier
    raise AttributeError(f"module 'hubjax' has no attribute {name!r}")
