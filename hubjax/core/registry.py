"""Classes that users choose by name: methods and protocols."""

import functools
import importlib
import pkgutil
from typing import Any, ClassVar, Self

from hubjax.core.parameters import Configurable, parameters_of
from hubjax.errors import InputError, unknown_name


@functools.cache
def _import_modules(packages: tuple[str, ...]) -> None:
    for package in packages:
        for module in pkgutil.iter_modules(importlib.import_module(package).__path__):
            importlib.import_module(f"{package}.{module.name}")


class Registered(Configurable):
    """Registers each subclass that is declared with `name=`.

    The root of a family sets its own `_by_name`, and the `_packages` that hold a module for each
    built-in member.
    """

    name: ClassVar[str]
    kind: ClassVar[str]
    _by_name: ClassVar[dict[str, Any]]
    _packages: ClassVar[tuple[str, ...]]

    def __init_subclass__(cls, name: str | None = None) -> None:
        super().__init_subclass__()
        cls.name = name or cls.__name__
        if name is None:
            return
        if not cls.is_built_in():
            _import_modules(cls._packages)
        taken = cls._by_name.get(name, cls)
        # A notebook that runs a class definition again replaces its own class.
        if (taken.__module__, taken.__qualname__) != (cls.__module__, cls.__qualname__):
            raise InputError(f"{taken.__qualname__} already has the name {name!r}; pick another.")
        cls._by_name[name] = cls

    @classmethod
    def summary(cls) -> str:
        """Returns the first line of the docstring, for help texts."""
        return (cls.__doc__ or "").partition("\n")[0]

    @classmethod
    def is_built_in(cls) -> bool:
        """Tells hubjax's own classes from those of its users."""
        return cls.__module__.startswith("hubjax.")

    @classmethod
    def registered(cls) -> dict[str, type[Self]]:
        """Lists the named classes of this kind."""
        _import_modules(cls._packages)
        return {name: c for name, c in sorted(cls._by_name.items()) if issubclass(c, cls)}

    @classmethod
    def named(cls, name: str, **settings: Any) -> Self:
        """Makes the one of this kind that has that name, with these settings."""
        known = cls.registered()
        if name not in known:
            raise unknown_name(cls.kind, name, known)
        fields = parameters_of(known[name])
        for field in settings.keys() - fields.keys():
            raise unknown_name(f"{name} setting", field, fields)
        return known[name](**settings)
