"""Times hubjax beside a PyTorch baseline: `python -m benchmarks.main`. Needs `pip install torch`.

Machines are noisy, so all contenders take turns in one run, and each keeps its median round.
"""

import collections
import functools
import statistics
from collections.abc import Callable, Sequence
from pathlib import Path

from absl import app, flags

from benchmarks import measures

_SHARED = flags.DEFINE_string(
    "shared", "../shared", "The folder with baseline/nohub_torch.py and features/cifar_fs."
)
_ROUNDS = flags.DEFINE_integer("rounds", 5, "How often each contender runs.", lower_bound=1)

_BASELINE_BATCHES = (8, 16, 32, 64, 128)
_GFLOP_PER_EPISODE = 4 * 100**2 * 400 * 150 / 1e9  # 4 n² d in each step.


def main(_: Sequence[str]) -> None:
    """Prints the ratios."""
    features = Path(_SHARED.value, "features", "cifar_fs")
    program = Path(_SHARED.value, "baseline", "nohub_torch.py")
    contenders: dict[str, Callable[[], float]] = {
        f"baseline at batch {batch}": functools.partial(
            measures.baseline_ms, program, features, batch
        )
        for batch in _BASELINE_BATCHES
    }
    contenders["product"] = measures.product_gflops
    contenders["adam"] = functools.partial(
        measures.hubjax_ms, features, 256, embeddings="nohub_s", parameters=measures.NOHUB_S
    )
    rounds = collections.defaultdict(list)
    for _round in range(_ROUNDS.value):
        for name, measure in contenders.items():
            rounds[name].append(measure())
    medians = {name: statistics.median(values) for name, values in rounds.items()}
    print(measures.describe_machine())
    for name, values in rounds.items():
        print(f"{name}: {medians[name]:.1f} ({min(values):.1f} to {max(values):.1f})")
    baseline = min(value for name, value in medians.items() if name.startswith("baseline"))
    share = _GFLOP_PER_EPISODE / medians["adam"] * 1e3 / medians["product"]
    print(f"{baseline / medians['adam']:.1f} times the baseline, {share:.0%} of the product rate")


if __name__ == "__main__":
    app.run(main)
