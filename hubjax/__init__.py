"""Transductive few-shot classification in JAX."""

import sys

import lazy_loader

from hubjax import legacy

# JAX and scikit-learn take seconds to import, so the names in __init__.pyi load when first used.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

sys.meta_path.append(legacy.MovedModules())
