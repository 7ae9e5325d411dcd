"""The folders that `hubjax train` writes, with orbax. Only the latest step is kept."""

import contextlib
import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from hubjax.errors import InputError
from hubjax.files.damage import parsing
from hubjax.files.writing import write_errors

CHECKPOINT_FORMAT_VERSION = 1

_STEPS = "checkpoints"


@dataclasses.dataclass(frozen=True)
class Checkpoint:
    """A training run at one step.

    Attributes:
        record: Its `backbone`, `preprocessing`, `settings`, `step` and `history`.
        arrays: Tensors by name, under `last`, `best`, `heads` and `optimiser`.
    """

    record: dict[str, Any]
    arrays: dict[str, dict[str, np.ndarray]]

    def age(self, which: str) -> str:
        """How far the `best` or `last` weights were trained, in words."""
        done, planned = len(self.record["history"]), self.record["settings"]["epochs"]
        best = self.record["best_epoch"] if which == "best" else None
        state = f"epoch {best}, the best of {done}" if best else f"the last, after epoch {done}"
        return state if done == planned else f"{state}; UNFINISHED, of {planned}"


def has_checkpoint(folder: Path) -> bool:
    """Whether a training run has saved a whole step there."""
    return any(step.name.isdecimal() for step in folder.glob(f"{_STEPS}/*"))


@contextlib.contextmanager
def _manager(folder: Path, *, writing: bool) -> Iterator[tuple[Any, Any]]:
    import orbax.checkpoint as ocp  # Slow to import.

    options = ocp.CheckpointManagerOptions(
        max_to_keep=1,
        create=writing,
        cleanup_tmp_directories=writing,
        enable_async_checkpointing=False,
    )
    with ocp.CheckpointManager(folder.resolve() / _STEPS, options=options) as manager:
        yield manager, ocp.args


def save_checkpoint(folder: Path, checkpoint: Checkpoint) -> None:
    """Adds a step whole or not at all, and then removes the one before."""
    record = {**checkpoint.record, "format_version": CHECKPOINT_FORMAT_VERSION}
    with write_errors(folder, "output_dir"), _manager(folder, writing=True) as (manager, args):
        items = {"record": args.JsonSave(record), "arrays": args.StandardSave(checkpoint.arrays)}
        try:
            manager.save(record["step"], args=args.Composite(**items), force=True)
        except ValueError as error:  # How tensorstore reports a full disk.
            raise OSError(str(error).partition(" [")[0]) from None


def load_checkpoint(folder: Path) -> Checkpoint:
    """The latest whole step."""
    with parsing(folder, Exception), _manager(folder, writing=False) as (manager, args):
        step = manager.latest_step()
        record = manager.restore(step, args=args.Composite(record=args.JsonRestore())).record
        if (version := record["format_version"]) > CHECKPOINT_FORMAT_VERSION:
            raise InputError(f"{folder} has format version {version}. Upgrade hubjax to read it.")
        arrays = manager.restore(step, args=args.Composite(arrays=args.StandardRestore())).arrays
    return Checkpoint(record, arrays)
