"""Makes absl flags, and their help, from declared parameters."""

import dataclasses
import difflib
import re
import textwrap
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from absl import flags

from hubjax.cli.flagfiles import expand_flagfiles
from hubjax.core.methods import Classifier, Embedding
from hubjax.core.parameters import Configurable, Parameter, parameters_of
from hubjax.errors import InputError, unknown_name

C = TypeVar("C", bound=Configurable)

READING = "For files that are ambiguous:"

_HELP_WIDTH = 100
_DEFINERS: dict[type | None, Any] = {
    bool: flags.DEFINE_boolean,
    int: flags.DEFINE_integer,
    float: flags.DEFINE_float,
}


def _help_entry(spec: Parameter) -> str:
    default = str(spec.default).lower() if spec.kind is bool else spec.default
    shown = "" if spec.default is None else f"={default}"
    needs = f" Must be {spec.requirement}." if spec.choices or spec.limits else ""
    indent = " " * 6
    text = textwrap.fill(
        spec.help + needs, _HELP_WIDTH, initial_indent=indent, subsequent_indent=indent
    )
    return f"  --{spec.name}{shown}\n{text}"


def _brief_entry(spec: Parameter, column: int) -> str:
    sentence = re.split(r"(?<=\.) (?=[A-Z])", spec.help)[0]
    sentence = f"One of {', '.join(spec.choices)}." if len(spec.choices) > 3 else sentence
    shown = spec.default not in (None, 0)
    text = f"{sentence} [{spec.default}]" if shown else sentence
    start = f"  --{spec.name}".ljust(column)
    return textwrap.fill(text, _HELP_WIDTH, initial_indent=start, subsequent_indent=" " * column)


def _help_group(title: str, specs: Sequence[Parameter]) -> str:
    return "\n".join([title, *map(_help_entry, specs)])


@dataclasses.dataclass(frozen=True)
class CommandLine:
    """A parsed command line.

    Attributes:
        program: How messages spell the command.
        arguments: As they were typed.
        values: The flags that were given.
        positional: The other arguments.
        flagfiles: The flag files that were read.
    """

    program: str
    arguments: Sequence[str]
    values: dict[str, Any]
    positional: list[str]
    flagfiles: list[Path]

    @property
    def parameters(self) -> dict[str, Any]:
        """The methods' hyper-parameters, as `METHOD.FIELD`."""
        return {name: value for name, value in self.values.items() if "." in name}

    def values_for(self, owner: type[Configurable]) -> dict[str, Any]:
        """Picks the values that were given for a class's flags."""
        return {name: self.values[name] for name in owner.flags() if name in self.values}

    def build(self, owner: type[C], **replaced: Any) -> C:
        """Makes the settings of a class from the flags that are its fields."""
        return owner(**self.values_for(owner) | replaced)


class FlagSet:
    """One command's flags, in titled groups. They never touch absl's global `FLAGS`."""

    def __init__(
        self,
        groups: Mapping[str, type[Configurable]],
        *,
        without: Collection[str] = (),
        repeatable: Collection[str] = (),
        positional: bool = False,
        tied: Mapping[str, Collection[str]] | None = None,
    ) -> None:
        """Makes a flag for each field of some classes.

        Args:
            groups: The classes, by their titles in the help. A field that several have is listed
                under the last.
            without: Fields that get no flag.
            repeatable: Flags that may be given several times.
            positional: Whether the command takes arguments that are not flags.
            tied: As for `expand_flagfiles`.
        """
        self._tied = tied
        self._groups: list[tuple[str, list[Parameter]]] = []
        self.methods: dict[str, tuple[str, list[Parameter]]] = {}
        self._positional, self._repeatable, taken = positional, repeatable, set(without)
        for title, owner in reversed(list(groups.items())):
            specs = [spec for spec in owner.flags().values() if spec.name not in taken]
            taken.update(spec.name for spec in specs)
            self._groups.insert(0, (title, specs))

    def add_methods(self) -> None:
        """Adds `--METHOD.FIELD` for every hyper-parameter of every registered method."""
        for kind in (Embedding, Classifier):
            for name, method in kind.registered().items():
                specs = parameters_of(method).values()
                dotted = [dataclasses.replace(spec, name=f"{name}.{spec.name}") for spec in specs]
                self.methods[name] = f"{kind.__name__} {name}: {method.summary()}", dotted
        self._groups += self.methods.values()

    def _specs(self) -> dict[str, Parameter]:
        return {spec.name: spec for _, specs in self._groups for spec in specs}

    def brief_help(self, names: Sequence[str]) -> str:
        """Gives each of some flags a line or two."""
        specs, column = self._specs(), max(map(len, names)) + 6
        return "\n".join(_brief_entry(specs[name], column) for name in names)

    def help_on(self, topic: str) -> str:
        """Describes a method and its flags, or one flag, or lists the methods."""
        if topic == "methods" and self.methods:
            return "\n".join(title for title, _ in self.methods.values())
        if topic in self.methods:
            return _help_group(*self.methods[topic])
        flag, specs = topic.lstrip("-"), self._specs()
        if flag in specs:
            return _help_entry(specs[flag])
        raise unknown_name("method or flag", topic, self.methods or specs)

    def help(self) -> str:
        """Lists every flag with its default."""
        return "\n\n".join(_help_group(*group) for group in self._groups)

    def parse(self, arguments: Sequence[str], program: str) -> CommandLine:
        """Reads a command line. Of a repeated flag the last counts, unless it is `repeatable`."""
        values, opened = flags.FlagValues(), list[Path]()
        values.set_gnu_getopt()
        for _, specs in self._groups:
            for spec in specs:
                define = _DEFINERS.get(spec.kind, flags.DEFINE_string)
                define = flags.DEFINE_multi_string if spec.name in self._repeatable else define
                define(spec.name, None, spec.help, flag_values=values)
        try:
            _, *stray = values(["hubjax", *expand_flagfiles(arguments, opened, self._tied)])
        except flags.UnrecognizedFlagError as error:
            nearest = difflib.get_close_matches(error.flagname, list(values), n=3)
            hint = f" Did you mean {' or '.join(f'--{n}' for n in nearest)}?" if nearest else ""
            raise InputError(
                f"Unknown flag --{error.flagname}.{hint} --helpfull lists all."
            ) from None
        except flags.Error as error:
            raise InputError(
                f"{str(error).rstrip('.')}. --helpfull says what each takes."
            ) from None
        if stray and not self._positional:
            raise InputError(
                f"Unexpected argument {stray[0]!r}. Write every setting as --flag=value, with "
                "commas and no spaces in a list."
            )
        given = {name: values[name].value for name in values if values[name].present}
        return CommandLine(program, arguments, given, stray, opened)
