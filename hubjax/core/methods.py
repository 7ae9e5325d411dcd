"""What a method is, and the registry of the methods that have a name."""

import abc
import dataclasses
import importlib
import pkgutil
from collections.abc import Iterable
from typing import Any, ClassVar, Self

import jax
from jax import Array

from hubjax.core.context import BaseStatistic, Context, Task, too_few_queries
from hubjax.core.parameters import Configurable, parameters_of
from hubjax.core.records import Classified, Embedded
from hubjax.errors import InputError, unknown_name

_REGISTRY: dict[str, type["Method"]] = {}


class Method(Configurable, abc.ABC):
    """Hyper-parameters bound to a pure function of one episode.

    Every subclass is a frozen dataclass and a pytree. Its float fields are traced, so changing
    one does not recompile; the others are static. `class Mine(Embedding, name="mine")` also
    registers it, which gives it flags; without a name it can still be passed as an object.
    """

    name: ClassVar[str]
    kind: ClassVar[str]

    def __init_subclass__(cls, name: str | None = None) -> None:
        super().__init_subclass__()
        cls.name = name or cls.__name__
        jax.tree_util.register_pytree_node(cls, cls._flatten, cls._unflatten)
        if name is None:
            return
        taken = _REGISTRY.get(name, cls)
        # A notebook that runs a class definition again replaces its own method.
        if (taken.__module__, taken.__qualname__) != (cls.__module__, cls.__qualname__):
            raise InputError(f"{taken.__qualname__} already has the name {name!r}; pick another.")
        _REGISTRY[name] = cls

    def _flatten(self) -> tuple[list[dict[str, Any]], tuple[tuple[str, Any], ...]]:
        specs, values = parameters_of(type(self)), self.settings()
        traced = {name: value for name, value in values.items() if specs[name].kind is float}
        return [traced], tuple(item for item in values.items() if item[0] not in traced)

    @classmethod
    def _unflatten(cls, static: tuple[tuple[str, Any], ...], traced: Iterable[Any]) -> Self:
        # JAX rebuilds pytrees around placeholders, which must not meet the range checks.
        method = object.__new__(cls)
        vars(method).update(static, **next(iter(traced)))
        return method

    def _label(self, field: str) -> str:
        return f"{self.name}.{field}"

    @classmethod
    def registered(cls) -> dict[str, type[Self]]:
        """The named methods of this kind, by name."""
        return {name: m for name, m in sorted(_REGISTRY.items()) if issubclass(m, cls)}

    @classmethod
    def named(cls, name: str, **settings: Any) -> Self:
        """The registered method of this kind with that name and these hyper-parameters."""
        known = cls.registered()
        if name not in known:
            raise unknown_name(getattr(cls, "kind", "method"), name, known)
        fields = parameters_of(known[name])
        for field in settings.keys() - fields.keys():
            raise unknown_name(f"{name} setting", field, fields)
        return known[name](**settings)

    def base_statistics(self) -> tuple[BaseStatistic, ...]:
        """The fields of `context.base` that this method reads."""
        return ()

    def obstacle(self, task: Task) -> str | None:
        """Why this method cannot run on the task and what to do about it, or None if it can."""
        return None

    def notes(self, task: Task) -> list[str]:
        """Sentences that tell the user where this task makes the method depart from its paper."""
        return []

    def settings_for(self, task: Task) -> dict[str, Any]:
        """The hyper-parameters, with the values that the method picks for any that are unset."""
        return self.settings()

    def working_bytes(self, task: Task) -> int:
        """Roughly how much memory one episode takes. Batches are sized from it."""
        return 4 * task.points * (3 * task.dimensions + 4 * task.ways)


class Embedding(Method):
    """Maps all points of an episode to new ones.

    Attributes:
        keeps_axes: Whether its coordinates still mean what the features' do.
    """

    kind: ClassVar[str] = "embedding"
    keeps_axes: ClassVar[bool] = False

    def context_after(self, context: Context) -> Context:
        """What still holds for its points."""
        base = context.base if self.keeps_axes else context.base._replace(nuisance=None)
        return dataclasses.replace(context, base=base)

    @abc.abstractmethod
    def __call__(self, x: Array, support_labels: Array, context: Context) -> Embedded:
        """Embeds (n, D) features, of which the first n_S have the (n_S,) labels in [0, K)."""


class Classifier(Method):
    """Gives class probabilities for an episode's queries.

    Attributes:
        takes_prior: Whether it pulls the queries' class shares towards `context.class_shares()`.
        assumes_balance: Whether it does real harm when the queries do not have those shares.
    """

    kind: ClassVar[str] = "classifier"
    takes_prior: ClassVar[bool] = False
    assumes_balance: ClassVar[bool] = False

    @abc.abstractmethod
    def __call__(self, z: Array, support_labels: Array, context: Context) -> Classified:
        """Classifies those of the (n, d) points that follow the n_S labelled ones."""

    def notes(self, task: Task) -> list[str]:
        if self.takes_prior and too_few_queries(task.queries, task.ways):
            return ["there are fewer than two queries a class, so it does not balance them."]
        return []


def import_methods(package: str) -> None:
    """Imports every module of a package, so that adding a method is adding one file."""
    for module in pkgutil.iter_modules(importlib.import_module(package).__path__):
        importlib.import_module(f"{package}.{module.name}")
