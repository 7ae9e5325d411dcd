"""Classes that users choose by name: methods and protocols."""

import dataclasses
import functools
import importlib
import pkgutil
import re
from typing import Any, ClassVar, Self

from hubjax.core.parameters import Configurable, parameters_of
from hubjax.core.plugins import load_installed_plugins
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

    Attributes:
        source_fingerprint: That of the plugin which defined the class, if one did.
    """

    name: ClassVar[str]
    kind: ClassVar[str]
    source_fingerprint: ClassVar[str | None] = None
    _by_name: ClassVar[dict[str, Any]]
    _packages: ClassVar[tuple[str, ...]]

    def __init_subclass__(cls, name: str | None = None) -> None:
        super().__init_subclass__()
        cls.name, cls.source_fingerprint = name or cls.__name__, None
        if name is None:
            return
        if not cls.is_built_in():
            if not re.fullmatch(r"[^\W\d][\w-]*", name) or name == "all":
                raise InputError(f"{name!r} cannot be a flag's name. Use one such as my_method.")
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
    def is_versioned(cls) -> bool:
        """Whether a change of its code would be noticed, so that saved results can be reused."""
        return cls.is_built_in() or cls.source_fingerprint is not None

    @classmethod
    def registered(cls) -> dict[str, type[Self]]:
        """Lists the named classes of this kind."""
        _import_modules(cls._packages)
        load_installed_plugins()
        return {name: c for name, c in sorted(cls._by_name.items()) if issubclass(c, cls)}

    @classmethod
    def named(cls, name: str, **settings: Any) -> Self:
        """Makes the one of this kind that has that name, with these settings."""
        known = cls.registered()
        if name not in known:
            raise InputError(f"{unknown_name(cls.kind, name, known)} Your own needs its --plugin.")
        known[name]._check_fields(settings)
        return known[name](**settings)

    def with_settings(self, **settings: Any) -> Self:
        """Returns a copy in which these fields are changed."""
        self._check_fields(settings)
        return dataclasses.replace(self, **settings)

    @classmethod
    def _check_fields(cls, settings: dict[str, Any]) -> None:
        fields = parameters_of(cls)
        for field in settings:
            if field not in fields:
                raise unknown_name(f"{cls.name} setting", field, fields)
