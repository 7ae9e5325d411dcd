"""Times every method beside the PyTorch baseline.

Machines are noisy, so all contenders take turns, and each keeps its median round.
"""

import collections
import json
import math
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import hubjax
from benchmarks import measures
from hubjax.cli.tables import align

_BASELINE_BATCHES = (16, 32, 64)
_GFLOP_PER_EPISODE = 4 * 100**2 * 400 * 150 / 1e9  # 4 n² d in each of Adam's steps.

# The noHub authors' program, in ms per episode, on a machine where the baseline takes 62 ms.
_BASELINE_MS_THERE = 62
_AUTHORS_MS = {
    "laplacianshot": 1.9,
    "siamese": 13,
    "ilpc": 110,
    "tim": 140,
    "alpha_tim": 140,
    "oblique": 400,
    "rerep": 19,
    "ease": 3.8,
    "tcpr": 2.2,
}
_NEWER = ("bdcspn", "ptmap", "anchored")
_EPISODES = {"tim": 64, "alpha_tim": 64, "oblique": 128, "ilpc": 128, "adam": 128, "lowrank": 2048}


def _own_ms(features: Path, name: str) -> float:
    """One stage of 5-way 5-shot episodes; classifiers get cl2's points."""
    settings: dict[str, object] = {"embeddings": name, "classifiers": "simpleshot"}
    stage = name
    if name in ("adam", "lowrank"):
        stage, parameters = "nohub_s", {**measures.NOHUB_S, "nohub_s.solver": name}
        settings.update(embeddings=stage, parameters=parameters)
    elif name in hubjax.Classifier.registered():
        stage, settings = f"cl2/{name}", {"embeddings": "cl2", "classifiers": name}
    return measures.stage_ms(features, stage, _EPISODES.get(name, 1024), **settings)


def _easyfsl_ms(python: str, features: Path) -> dict[str, float]:
    script = Path(__file__).with_name("easyfsl_methods.py")
    done = subprocess.run([python, script, features], capture_output=True, text=True, check=False)
    if done.returncode:
        print(f"easyfsl is left out: {done.stderr.splitlines()[-1]}")
    return {} if done.returncode else json.loads(done.stdout)


def _one_round(shared: Path, easyfsl_python: str) -> Iterator[tuple[str, float]]:
    features = shared / "features" / "cifar_fs"
    for batch in _BASELINE_BATCHES:
        program = shared / "baseline" / "nohub_torch.py"
        yield f"baseline {batch}", measures.baseline_ms(program, features, batch)
    for name in ("adam", "lowrank"):
        yield name, _own_ms(features, name)
    yield "product", measures.product_gflops()
    for name in (*_AUTHORS_MS, *_NEWER):
        yield name, _own_ms(features, name)
    for name, ms in _easyfsl_ms(easyfsl_python, features).items():
        yield f"easyfsl {name}", ms


def _command_seconds(features: Path) -> tuple[float, float, float]:
    """Whole runs of 10,000 cheap episodes: with an empty cache, again, and without the page."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "hubjax", "evaluate", f"--features={features}"]
        command += ["--embeddings=cl2", "--classifiers=laplacianshot", "--shots=5"]
        command += [f"--cache_dir={folder}/cache", f"--output_dir={folder}/results"]

        def run() -> None:
            subprocess.run(command, check=True, capture_output=True)

        first, second = measures.seconds_of(run), measures.seconds_of(run)
        command.append("--noreport")
        return first, second, measures.seconds_of(run)


def report(shared: Path, rounds: int, easyfsl_python: str) -> None:
    """Prints each method's time, and its ratio to the program that it replaces."""
    samples = collections.defaultdict(list)
    for _ in range(rounds):
        for name, value in _one_round(shared, easyfsl_python):
            samples[name].append(value)
    median = {name: statistics.median(values) for name, values in samples.items()}
    batch = min(_BASELINE_BATCHES, key=lambda size: median[f"baseline {size}"])
    baseline = median[f"baseline {batch}"]
    rivals = {"adam": baseline, "lowrank": baseline}
    rivals.update({name: ms * baseline / _BASELINE_MS_THERE for name, ms in _AUTHORS_MS.items()})
    columns = {
        "Method": list(rivals),
        "ms": [f"{median[name]:.3g}" for name in rivals],
        "Range": [f"{min(samples[name]):.3g} to {max(samples[name]):.3g}" for name in rivals],
        "PyTorch ms": [f"{ms:.3g}" for ms in rivals.values()],
        "Times faster": [f"{ms / median[name]:.1f}" for name, ms in rivals.items()],
        "easyfsl ms": [f"{ms:.3g}" if (ms := median.get(f"easyfsl {n}")) else "" for n in rivals],
    }
    print(align(columns))
    for name in _NEWER:
        rival = "lowrank" if name == "anchored" else f"easyfsl {name}"
        print(f"{name}: {median[name]:.3g} ms; {rival}: {median.get(rival, math.nan):.3g} ms")
    own_rate = 1e3 * _GFLOP_PER_EPISODE / median["adam"]
    print(
        f"The baseline is best at batch {batch}. Adam runs at {own_rate:.0f} GFLOP/s, "
        f"{own_rate / median['product']:.0%} of a large product's {median['product']:.0f}."
    )
    first, second, bare = _command_seconds(shared / "features" / "cifar_fs")
    print(
        f"10,000 episodes of cl2/laplacianshot, whole command: {first:.1f} s, then {second:.1f} s, "
        f"or {bare:.1f} s with --noreport"
    )
