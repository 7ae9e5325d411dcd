"""The built-in classifiers, a file each."""

from hubjax.core.methods import import_methods

import_methods(__name__)
