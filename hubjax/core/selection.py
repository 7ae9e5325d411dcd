"""From names, objects and dotted hyper-parameters to the methods of a run."""

import collections
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from hubjax.core.context import Task
from hubjax.core.methods import Method
from hubjax.errors import InputError

M = TypeVar("M", bound=Method)


def group_parameters(parameters: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """Checks {"METHOD.FIELD": value} and returns {METHOD: {FIELD: value}}."""
    if not isinstance(parameters, Mapping):
        raise InputError('parameters must be a dictionary such as {"nohub.alpha": 0.3}.')
    grouped: dict[str, dict[str, Any]] = collections.defaultdict(dict)
    for key, value in parameters.items():
        method, _, field = str(key).partition(".")
        grouped[method][field] = value
    for method, settings in grouped.items():
        Method.named(method, **settings)
    return dict(grouped)


def _items(wanted: str | M | Sequence[str | M]) -> list[str | M]:
    if isinstance(wanted, str):
        return [name.strip() for name in wanted.split(",") if name.strip()]
    return list(wanted) if isinstance(wanted, Sequence) else [wanted]


def select_methods(
    kind: type[M], wanted: str | M | Sequence[str | M], parameters: Mapping[str, dict[str, Any]]
) -> list[M]:
    """The distinct methods that `wanted` lists, in order."""
    methods: list[M] = []
    for item in _items(wanted):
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


def select_one(kind: type[M], wanted: str | M, parameters: Mapping[str, dict[str, Any]]) -> M:
    """The one method that `wanted` names."""
    method, *others = select_methods(kind, wanted, parameters)
    if others:
        raise InputError(f"Give one {kind.kind}, not {wanted!r}.")
    return method


def too_large(task: Task, needed: int, memory: int) -> str:
    """Why something that needs more than `memory` bytes is refused."""
    return (
        f"one task of {task.points:,} points needs about {needed / 2**30:.3g} GiB, and the limit "
        f"(memory_gib) is {memory / 2**30:.3g} GiB. Raise that or use fewer points."
    )


def obstacle_for(method: Method, task: Task, memory: int) -> str | None:
    """Why a method cannot run on a task within `memory` bytes, or None if it can."""
    needed = method.working_bytes(task)
    if needed <= memory:
        return method.obstacle(task)
    return (
        f"{too_large(task, needed, memory)} The methods that need least are cl2 with simpleshot "
        "or laplacianshot."
    )


def drop_inapplicable(
    methods: list[M], wanted: str | M | Sequence[str | M], task: Task, memory: int
) -> tuple[list[M], list[str]]:
    """Skips, with a note, what only `all` asked for and cannot run. Anything else is an error."""
    asked, kept = _items(wanted), []
    notes: list[str] = []
    for method in methods:
        if (reason := obstacle_for(method, task, memory)) is None:
            kept.append(method)
        elif method in asked or method.name in asked or len(notes) + 1 == len(methods):
            raise InputError(f"{method.name} cannot run: {reason}")
        else:
            notes.append(f"{method.name} is skipped: {reason}")
    return kept, notes


def method_notes(methods: Sequence[Method], task: Task) -> list[str]:
    """What the methods have to say about a task, without repeats."""
    return list(dict.fromkeys(f"{m.name}: {note}" for m in methods for note in m.notes(task)))


def named_in(wanted: str | M | Sequence[str | M], kind: type[M]) -> set[str]:
    """The methods that are asked for by name, and so take dotted hyper-parameters."""
    names = {item for item in _items(wanted) if isinstance(item, str)}
    return set(kind.registered()) if "all" in names else names
