"""The command line: the only code that prints, exits or sets JAX's global configuration."""

import io
import os
import sys
import traceback
from collections.abc import Sequence

from hubjax.cli import evaluate, extract, hubness, predict, report, train
from hubjax.cli.flag_sets import wants_help
from hubjax.cli.runtime import leave_other_processes
from hubjax.errors import InputError, unknown_name
from hubjax.version import __version__

_COMMANDS = {
    "evaluate": evaluate,
    "predict": predict,
    "extract": extract,
    "train": train,
    "report": report,
    "hubness": hubness,
}


def _overview() -> str:
    commands = "\n".join(f"  {name:<10}{module.SUMMARY}" for name, module in _COMMANDS.items())
    return (
        "Transductive few-shot classification.\n\nUsage: hubjax COMMAND [--flag=value ...]\n\n"
        f"{commands}\n\n`hubjax COMMAND --help` lists a command's flags."
    )


def _dispatch(arguments: Sequence[str], program: str | None) -> None:
    if not arguments or arguments[0] in ("-h", "--help", "help"):
        print(_overview())
    elif arguments[0] == "--version":
        print(f"hubjax {__version__}")
    elif arguments[0] in _COMMANDS:
        command, program = _COMMANDS[arguments[0]], program or f"hubjax {arguments[0]}"
        if wants_help(arguments):
            print(f"{command.SUMMARY}\n\nUsage: {program} {command.USAGE}\n")
            print(command.flag_set().help())
        else:
            command.run(command.flag_set().parse(arguments[1:], program))
    else:
        raise unknown_name("command", arguments[0], _COMMANDS)


def main(arguments: Sequence[str] | None = None, program: str | None = None) -> int:
    """Runs a command and returns its exit status. `program` is how messages spell the command."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Not every console can print ± or κ.
    try:
        _dispatch(sys.argv[1:] if arguments is None else arguments, program)
        sys.stdout.flush()
        return 0
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        status = 2
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        status = 130
    except BrokenPipeError:
        # The reader, such as `head`, has left; keep Python's final flush quiet too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = 141
    except Exception:  # A fault of ours, which must not leave other processes waiting either.
        traceback.print_exc()
        status = 1
    leave_other_processes(status)
    return status
