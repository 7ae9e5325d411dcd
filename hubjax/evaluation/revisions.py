"""A method's revision says which of its saved figures still hold. It rises when results change."""

from collections.abc import Iterable, Mapping
from typing import TypeAlias

from hubjax import legacy
from hubjax.core.methods import Method

# Each method's revision, by its name.
Revisions: TypeAlias = Mapping[str, int | str]


def revision_of(method: Method) -> int | str:
    """Returns a method's revision, as it is saved. A plugin's includes its fingerprint."""
    source = method.source_fingerprint
    return f"{method.revision} {source}" if source else method.revision


def revisions_of(methods: Iterable[Method]) -> Revisions:
    """Lists the revisions by name. Where one depends on a method's fields, the highest counts."""
    return {m.name: revision_of(m) for m in sorted(methods, key=lambda m: m.revision)}


def revised_since(saved: Revisions | None, methods: Iterable[Method]) -> set[str]:
    """Names the methods that were saved at another revision. `saved` is None if a file has none."""
    current = revisions_of(methods)
    if saved is None:
        saved = legacy.first_revisions(current)
    return {name for name in current if name in saved and saved[name] != current[name]}
