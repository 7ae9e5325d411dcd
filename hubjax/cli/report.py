"""`hubjax report`."""

from hubjax.cli.flag_sets import CommandLine, FlagSet
from hubjax.core.parameters import Configurable, parameter
from hubjax.errors import InputError
from hubjax.files.paths import user_path

USAGE = "DIR [DIR ...] [--output_dir=DIR] [--flag=value ...]"
EXAMPLES = ("results/one_shot results/five_shots --output_dir=paper --formats=tex,pdf",)
MAIN_FLAGS = "output_dir formats overwrite"


class Output(Configurable):
    """What to write, and where."""

    output_dir: str | None = parameter(default=None, help="If unset: the first DIR.")
    formats: str = parameter(default="html,md,tex,csv,png,pdf", help="Separated by commas.")
    overwrite: bool = parameter(
        default=False, help="Replace files that were edited, or that no report wrote."
    )


def flag_set() -> FlagSet:
    """Declares the flags."""
    return FlagSet({"Output:": Output}, positional=True)


def run(line: CommandLine) -> None:
    """Writes the report and lists its files."""
    output, folders = line.build(Output), list(map(user_path, line.positional))
    if not folders:
        raise InputError(f"Name a folder of results: {line.program} {USAGE}")
    from hubjax.reports import write_report  # matplotlib is slow to import.

    formats = [name.strip() for name in output.formats.split(",")]
    target = user_path(output.output_dir or folders[0])
    print(*write_report(folders, target, formats=formats, overwrite=output.overwrite), sep="\n")
