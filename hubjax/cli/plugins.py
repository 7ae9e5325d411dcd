"""`--plugin`, which is read before all other flags, since a plugin adds its own."""

from collections.abc import Sequence

from hubjax.cli.flagfiles import expand_flagfiles
from hubjax.core.parameters import Configurable, parameter
from hubjax.core.plugins import PLUGIN_HELP, load_plugin

OWN_METHODS = "Your own methods:"


class Plugins(Configurable):
    """The files that hold the user's own methods."""

    plugin: Sequence[str] | None = parameter(default=None, help=PLUGIN_HELP)


def load_plugins(arguments: Sequence[str]) -> None:
    """Runs the files that the arguments, or their flag files, name with `--plugin`."""
    remaining = iter(expand_flagfiles(arguments))
    for argument in remaining:
        name, equals, value = argument.partition("=")
        if name in ("--plugin", "-plugin"):
            path = value if equals else next(remaining, "")
            if path:
                load_plugin(path)
