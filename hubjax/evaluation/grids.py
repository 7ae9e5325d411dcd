"""The values that `sweep` and `tune` list, and the methods that they make."""

import contextlib
import dataclasses
import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeVar

from hubjax.core.methods import Method
from hubjax.core.parameters import Parameter, parameters_of
from hubjax.errors import InputError, unknown_name

M = TypeVar("M", bound=Method)
Grid = dict[str, list[Any]]

_WORDS = {"true": True, "false": False, "none": None}


def _entries(given: Any, flag: str) -> dict[str, Any]:
    """Splits NAME=VALUES entries. The last of a name counts; an empty one cancels all so far."""
    if isinstance(given, Mapping):
        return dict(given)
    entries: dict[str, Any] = {}
    for text in given if isinstance(given, list | tuple) else [given or ""]:
        name, equals, values = str(text).partition("=")
        if not text:
            entries.clear()
        elif not equals or "=" in values:
            raise InputError(
                f"{flag} must be like laplacianshot.lam=0.1,0.5, not {text!r}. Repeat the flag "
                "for each hyper-parameter."
            )
        else:
            entries[name.strip()] = values
    return entries


def _value(item: Any, spec: Parameter, label: str) -> Any:
    if isinstance(item, str) and (item := item.strip()) not in spec.choices:
        if item.lower() in _WORDS:
            item = _WORDS[item.lower()]
        elif spec.kind in (int, float):
            with contextlib.suppress(ValueError):  # The check words the error.
                item = spec.kind(item)
    return spec.check(item, label)


def parse_grid(
    given: Any, flag: str, methods: Sequence[Method], others: Mapping[str, Parameter]
) -> Grid:
    """Checks the values of each name, which is `METHOD.FIELD` or one of `others`."""
    owners: dict[str, type] = {**Method.registered(), **{m.name: type(m) for m in methods}}
    specs = dict(others)
    for name, owner in owners.items():
        specs |= {f"{name}.{field}": spec for field, spec in parameters_of(owner).items()}
    grid = {}
    for name, values in _entries(given, flag).items():
        if name not in specs:
            method = str(name).partition(".")[0]
            own = [known for known in specs if known.startswith(f"{method}.")]
            raise unknown_name(f"name to {flag}", str(name), own or [*others, "METHOD.FIELD"])
        items = values.split(",") if isinstance(values, str) else values
        if not isinstance(items, Iterable) or not (items := list(items)):
            raise InputError(f"{flag} lists no values for {name}. Give some.")
        grid[name] = list(dict.fromkeys(_value(item, specs[name], name) for item in items))
    return grid


def points(grid: Grid) -> list[dict[str, Any]]:
    """Lists every combination of the values, the last name changing fastest."""
    return [dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())]


def part_for(grid: Mapping[str, Any], *methods: Method) -> dict[str, Any]:
    """Picks the entries that concern these methods."""
    names = {method.name for method in methods}
    return {key: value for key, value in grid.items() if key.rpartition(".")[0] in names}


def with_values(method: M, values: Mapping[str, Any]) -> M:
    """Gives a method those of the `METHOD.FIELD` values that are its own."""
    own = {key.rpartition(".")[2]: value for key, value in part_for(values, method).items()}
    return dataclasses.replace(method, **own)


def expand(methods: Sequence[M], grid: Grid) -> list[M]:
    """Makes each method at every combination of its own values."""
    variants = [with_values(m, point) for m in methods for point in points(part_for(grid, m))]
    return [method for i, method in enumerate(variants) if method not in variants[:i]]


def idle_notes(grid: Grid, flag: str, methods: Sequence[Method]) -> list[str]:
    """Names the entries that concern no method of the run. It is an error if all do not."""
    idle = [key for key in grid if "." in key and key not in part_for(grid, *methods)]
    if idle and len(idle) == len(grid):
        raise InputError(
            f"{flag} has {idle[0]}, but the run has no such method. Add it to the embeddings or "
            f"classifiers, or pass an empty --{flag}=."
        )
    return [f"{flag}: {', '.join(idle)} has no effect on this run's methods."] if idle else []
