"""Makes absl flags, and their help, from declared parameters."""

import dataclasses
import difflib
import inspect
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

from absl import flags

from hubjax.cli.flagfiles import expand_flagfiles
from hubjax.errors import InputError
from hubjax.methods import Classifier, Embedding
from hubjax.parameters import Parameter, parameters_of

_HELP_WIDTH = 100
_DEFINERS: dict[type | None, Any] = {
    bool: flags.DEFINE_boolean,
    int: flags.DEFINE_integer,
    float: flags.DEFINE_float,
}


def _help_entry(spec: Parameter) -> str:
    default = str(spec.default).lower() if spec.kind is bool else spec.default
    shown = "" if default is None else f"={default}"
    needs = f" Must be {spec.requirement}." if spec.choices or spec.limits else ""
    indent = " " * 6
    text = textwrap.fill(
        spec.help + needs, _HELP_WIDTH, initial_indent=indent, subsequent_indent=indent
    )
    return f"  --{spec.name}{shown}\n{text}"


class FlagSet:
    """One command's flags, in titled groups. They never touch absl's global `FLAGS`."""

    def __init__(self) -> None:
        self._groups: list[tuple[str, list[Parameter]]] = []

    def add(self, title: str, specs: Iterable[Parameter]) -> None:
        """Adds a flag for each parameter."""
        self._groups.append((title, list(specs)))

    def add_methods(self) -> None:
        """Adds `--METHOD.FIELD` for every hyper-parameter of every registered method."""
        for kind in (Embedding, Classifier):
            for name, method in kind.registered().items():
                summary = (inspect.getdoc(method) or "").partition("\n")[0]
                specs = parameters_of(method).values()
                self.add(
                    f"{kind.__name__} {name}: {summary}",
                    (dataclasses.replace(spec, name=f"{name}.{spec.name}") for spec in specs),
                )

    def help(self) -> str:
        """Every flag with its default."""
        return "\n\n".join(
            "\n".join([title, *map(_help_entry, specs)]) for title, specs in self._groups
        )

    def parse(self, arguments: Sequence[str]) -> dict[str, Any]:
        """The values of the flags that were given. Of repeated flags, the last counts."""
        values = flags.FlagValues()
        values.set_gnu_getopt()
        for _, specs in self._groups:
            for spec in specs:
                define = _DEFINERS.get(spec.kind, flags.DEFINE_string)
                define(spec.name, None, spec.help, flag_values=values)
        try:
            _, *stray = values(["hubjax", *expand_flagfiles(arguments)])
        except flags.UnrecognizedFlagError as error:
            nearest = difflib.get_close_matches(error.flagname, list(values), n=3)
            hint = f" Did you mean {' or '.join(f'--{n}' for n in nearest)}?" if nearest else ""
            raise InputError(f"Unknown flag --{error.flagname}.{hint} --help lists all.") from None
        except flags.Error as error:
            raise InputError(f"{str(error).rstrip('.')}. --help says what each takes.") from None
        if stray:
            raise InputError(
                f"Unexpected argument {stray[0]!r}. Write every setting as --flag=value, with "
                "commas and no spaces in a list."
            )
        return {name: values[name].value for name in values if values[name].present}


def wants_help(arguments: Sequence[str]) -> bool:
    """Whether any argument asks for help, in one of absl's spellings."""
    return any(a in ("-h", "-?", "-help", "--help", "--helpshort", "--helpfull") for a in arguments)
