"""What a method is, what it is told and returns, and how two of them make a pipeline."""

from hubjax.core.context import Context
from hubjax.core.methods import Classifier, Embedding
from hubjax.core.parameters import parameter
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
