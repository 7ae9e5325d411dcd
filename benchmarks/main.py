"""Measures hubjax: `python -m benchmarks.main`. The rivals need `pip install torch`."""

import sys
import warnings
from collections.abc import Sequence
from pathlib import Path

from absl import app, flags, logging

from benchmarks import accuracy, extraction, loop, measures, names, own_data, quality, scale, speed
from hubjax.cli.runtime import Runtime

_PARTS = flags.DEFINE_multi_enum(
    "part",
    ["speed", "scale", "extraction"],
    ["speed", "scale", "extraction", "quality", "accuracy", "own_data", "loop", "names"],
    "What to measure; repeatable.",
)
_FEATURES = flags.DEFINE_multi_string(
    "features", None, "A folder of splits; repeatable. If unset: those of the reference material."
)
_SHARED = flags.DEFINE_string("shared", "../shared", "The reference material, if you have it.")
_ROUNDS = flags.DEFINE_integer("rounds", 3, "How often each contender runs.", lower_bound=1)
_EASYFSL = flags.DEFINE_string("easyfsl_python", None, "speed: a Python with easyfsl.")
_SETTINGS = flags.DEFINE_multi_enum(
    "setting", ["nohub_s"], list(quality.SETTINGS), "quality: published settings."
)
_WAYS = flags.DEFINE_multi_integer("ways", [5], "quality: numbers of ways.")
_SHOTS = flags.DEFINE_multi_integer("shots", [1, 5], "quality: numbers of shots.")
_EPISODES = flags.DEFINE_integer(
    "episodes", 2000, "quality, accuracy, names: episodes in a cell.", lower_bound=2
)
_TASKS = flags.DEFINE_integer("tasks", 40, "own_data, loop: tasks in a cell.", lower_bound=1)

_IMAGE_SETS = ("cifar_fs", "cub", "mini_conv4", "grocery_dinov2")
_USUAL_SETS = {
    "speed": _IMAGE_SETS[:1],
    "quality": _IMAGE_SETS,
    "accuracy": _IMAGE_SETS,
    "own_data": (*_IMAGE_SETS, "clinc"),
    "loop": (*_IMAGE_SETS, "clinc"),
    "names": (
        "clinc",
        "whurs19/clip_vit_b32",
        "whurs19/remoteclip_vit_b32",
        "whurs19/skyclip_vit_b32",
    ),
}


def _folders(part: str) -> list[Path]:
    usual = (Path(_SHARED.value, "features", name) for name in _USUAL_SETS[part])
    folders = list(map(Path, _FEATURES.value or usual))
    for folder in folders:
        if not folder.is_dir():
            sys.exit(f"{folder} is not a folder. Pass --features=DIR, as from `hubjax extract`.")
    return folders


def main(_: Sequence[str]) -> None:
    """Prints the hardware, then each part's table."""
    sets = {part: _folders(part) for part in _PARTS.value if part in _USUAL_SETS}
    warnings.simplefilter("ignore", UserWarning)
    logging.set_verbosity(logging.WARNING)
    Runtime().start()
    print(measures.describe_machine(), flush=True)
    for features in sets.get("speed", ()):
        baseline = Path(_SHARED.value, "baseline/nohub_torch.py")
        speed.report(features, _ROUNDS.value, baseline, _EASYFSL.value)
    if "scale" in _PARTS.value:
        scale.report()
    if "quality" in _PARTS.value:
        sizes = _WAYS.value, _SHOTS.value, _EPISODES.value
        quality.report(sets["quality"], _SETTINGS.value, *sizes)
    if "extraction" in _PARTS.value:
        extraction.report(_ROUNDS.value)
    if "accuracy" in _PARTS.value:
        accuracy.report(sets["accuracy"], _EPISODES.value)
    if "own_data" in _PARTS.value:
        own_data.report(sets["own_data"], _TASKS.value)
    if "loop" in _PARTS.value:
        loop.report(sets["loop"], _TASKS.value)
    if "names" in _PARTS.value:
        names.report(sets["names"], _EPISODES.value)


if __name__ == "__main__":
    app.run(main)
