"""From names, objects and dotted hyper-parameters to the methods of a run."""

import collections
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from hubjax.errors import InputError
from hubjax.methods import Method

M = TypeVar("M", bound=Method)


def group_parameters(parameters: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """Checks {"METHOD.FIELD": value} and returns {METHOD: {FIELD: value}}."""
    grouped: dict[str, dict[str, Any]] = collections.defaultdict(dict)
    for key, value in parameters.items():
        method, _, field = key.partition(".")
        grouped[method][field] = value
    for method, settings in grouped.items():
        Method.named(method, **settings)
    return dict(grouped)


def select_methods(
    kind: type[M], wanted: str | M | Sequence[str | M], parameters: Mapping[str, dict[str, Any]]
) -> list[M]:
    """The distinct methods that `wanted` lists, in order."""
    if isinstance(wanted, str):
        wanted = [name.strip() for name in wanted.split(",") if name.strip()]
    methods: list[M] = []
    for item in wanted if isinstance(wanted, Sequence) else [wanted]:
        if isinstance(item, str):
            names = kind.registered() if item == "all" else [item]
            methods += [kind.named(name, **parameters.get(name, {})) for name in names]
        elif isinstance(item, kind):
            methods.append(item)
        else:
            raise InputError(
                f"{item!r} is not a name, nor an instance of a subclass of hubjax.{kind.__name__}."
            )
    if not methods:
        raise InputError(f"No {kind.kind} is listed. Choose from: {', '.join(kind.registered())}.")
    return [method for i, method in enumerate(methods) if method not in methods[:i]]


def distinguishing_settings(method: Method, among: Sequence[Method]) -> list[str]:
    """`METHOD.FIELD=value` for each field in which methods of the same name differ."""
    namesakes = [other for other in among if other.name == method.name]
    if any(type(other) is not type(method) for other in namesakes):
        raise InputError(f"Two different methods are called {method.name}; rename one.")
    return [
        f"{method.name}.{field}={value}"
        for field, value in method.settings().items()
        if any(getattr(other, field) != value for other in namesakes)
    ]
