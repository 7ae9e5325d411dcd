"""Measures hubjax: `python -m benchmarks.main`. The rivals need `pip install torch`."""

import sys
import warnings
from collections.abc import Sequence
from pathlib import Path

from absl import app, flags, logging

from benchmarks import accuracy, extraction, loop, measures, own_data, quality, scale, speed
from hubjax.cli.runtime import Runtime

_PARTS = flags.DEFINE_multi_enum(
    "part",
    ["speed", "scale", "extraction"],
    ["speed", "scale", "extraction", "quality", "accuracy", "own_data", "loop"],
    "What to measure; repeatable.",
)
_SHARED = flags.DEFINE_string("shared", "../shared", "The folder with baseline/ and features/.")
_FEATURES = flags.DEFINE_string(
    "features", None, "speed: any folder with train and test splits. If unset: the shared cifar_fs."
)
_ROUNDS = flags.DEFINE_integer("rounds", 3, "How often each contender runs.", lower_bound=1)
_EASYFSL = flags.DEFINE_string("easyfsl_python", None, "speed: a Python with easyfsl.")
_SETTINGS = flags.DEFINE_multi_enum(
    "setting", ["nohub_s"], list(quality.SETTINGS), "quality: published settings."
)
_WAYS = flags.DEFINE_multi_integer("ways", [5], "quality: numbers of ways.")
_EPISODES = flags.DEFINE_integer(
    "episodes", 2000, "quality, accuracy: episodes in a cell.", lower_bound=2
)
_TASKS = flags.DEFINE_integer("tasks", 40, "own_data, loop: tasks in a cell.", lower_bound=1)


def main(_: Sequence[str]) -> None:
    """Prints the hardware, then each part's table."""
    shared = Path(_SHARED.value)
    features = Path(_FEATURES.value or shared / "features/cifar_fs")
    if "speed" in _PARTS.value and not features.is_dir():
        sys.exit(f"{features} is not a folder. Pass --features=DIR.")
    if set(_PARTS.value) - {"speed", "scale", "extraction"} and not (shared / "features").is_dir():
        sys.exit(f"{shared} has no features folder. Pass --shared=DIR.")
    warnings.simplefilter("ignore", UserWarning)
    logging.set_verbosity(logging.WARNING)
    Runtime().start()
    print(measures.describe_machine(), flush=True)
    if "speed" in _PARTS.value:
        speed.report(features, _ROUNDS.value, shared / "baseline/nohub_torch.py", _EASYFSL.value)
    if "scale" in _PARTS.value:
        scale.report()
    if "quality" in _PARTS.value:
        quality.report(shared, _SETTINGS.value, _WAYS.value, _EPISODES.value)
    if "extraction" in _PARTS.value:
        extraction.report(_ROUNDS.value)
    if "accuracy" in _PARTS.value:
        accuracy.report(shared, _EPISODES.value)
    if "own_data" in _PARTS.value:
        own_data.report(shared, _TASKS.value)
    if "loop" in _PARTS.value:
        loop.report(shared, _TASKS.value)


if __name__ == "__main__":
    app.run(main)
