"""What `predict` offers beyond labels: how far to trust them, what to check, and how soon."""

import collections
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

import hubjax
from benchmarks import measures
from benchmarks.tasks import FOREIGN, SHAPES, LabelledTask, Shape
from hubjax.cli.tables import align

_PHOTOS, _CLASSES = 5000, 10


def _fit(support: np.ndarray, labels: np.ndarray) -> hubjax.TransductiveClassifier:
    return hubjax.TransductiveClassifier().fit(support, labels)


def _estimate(task: LabelledTask) -> dict[str, float]:
    model = _fit(task.support, task.labels)
    truth = (model.predict(task.query) == task.truth)[task.truth != FOREIGN].mean()
    estimate, low, high = model.estimate_accuracy(task.query)
    return {
        "Estimate's error": abs(estimate - truth),
        "Interval holds the truth": low <= truth <= high,
        "Interval's width": high - low,
    }


def _doubts(task: LabelledTask, random: np.random.Generator) -> dict[str, float]:
    count, ways = len(task.labels), task.labels.max() + 1
    swapped = random.permutation(count) < count // 10
    labels = (task.labels + swapped * random.integers(1, ways, count)) % ways
    doubts = _fit(task.support, labels).doubtful_supports(task.query)
    flagged = np.isin(range(count), list(doubts.mislabelled))
    return {
        "Swapped labels found": flagged[swapped].mean(),
        "Good ones flagged": flagged[~swapped].mean(),
    }


def _suggestions(task: LabelledTask, random: np.random.Generator) -> dict[str, float]:
    count = 2 * len(task.labels)
    ours = _fit(task.support, task.labels).suggest(task.query, count)
    picks, right = (ours, random.permutation(len(task.query))[:count]), []
    for rows in picks:
        model = _fit(
            np.vstack([task.support, task.query[rows]]), np.r_[task.labels, task.truth[rows]]
        )
        rest = np.setdiff1d(range(len(task.query)), rows)
        hits = model.predict(task.query[rest]) == task.truth[rest]
        right.append(hits[~np.isin(rest, picks)].mean())
    return {"Suggestions' gain on random picks": right[0] - right[1]}


def _trust(folders: Sequence[Path], count: int) -> None:
    columns = {}
    for folder in folders:
        data, random = hubjax.load_features(folder), np.random.default_rng(0)
        x, y = data.features, data.class_index
        shapes = [shape for shape in SHAPES.values() if min(shape.shots) >= 3]
        found = [_estimate(task) for shape in shapes for task in shape.draw(x, y, count)]
        found += [_doubts(task, random) for task in Shape((10,) * 10).draw(x, y, count)]
        found += [_suggestions(task, random) for task in SHAPES["one shot"].draw(x, y, count)]
        values = collections.defaultdict(list)
        for figures in found:
            for name, value in figures.items():
                values[name].append(100 * value)
        columns[folder.name] = [np.mean(own) for own in values.values()]
    columns["Mean"] = list(np.mean(list(columns.values()), axis=0))
    texts = {name: [f"{value:.1f}" for value in own] for name, own in columns.items()}
    print(align({"Per cent": list(values), **texts}), flush=True)


def _service() -> None:
    x = np.random.default_rng(0).standard_normal((550, 512), np.float32)
    model = _fit(x[:50], np.arange(50) % _CLASSES)
    first = [measures.seconds_of(lambda n=n: model.predict(x[-n:])) for n in range(1, 501)]  # type: ignore[misc]
    slow = [seconds for seconds in first if seconds > 0.3]
    ten = np.median([measures.seconds_of(lambda: model.predict(x[-10:])) for _ in range(50)])
    print(f"1 to 500 rows: {len(slow)} slow calls, {sum(slow):.1f} s; ten rows: {1e3 * ten:.1f} ms")


def _rerun() -> None:
    """Times `predict` on a folder of photos, and again after each of two corrections.

    A rerun does not load the network, so using a small one only shortens the first run.
    """
    random = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        names = [f"examples/{i % _CLASSES}/{i}.jpg" for i in range(5 * _CLASSES)]
        for name in (*names, *(f"photos/{i}.jpg" for i in range(_PHOTOS))):
            path = Path(folder, name)
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(random.integers(0, 256, (8, 8, 3), np.uint8)).resize((160, 120)).save(
                path
            )
        Path(folder, "fix.csv").write_text("name,label\n7.jpg,3\n")
        Path(folder, "new.csv").write_text("name,label\n7.jpg,new\n")
        command = [sys.executable, "-m", "hubjax", "predict", "--support=examples", "photos"]
        command += ["--backbone=conv4", "--weights=random", "--resize=48", "--crop=48"]
        command += ["--page=page.html", f"--cache_dir={folder}/cache"]
        environment = {**os.environ, "PYTHONPATH": str(Path(__file__).parents[1])}
        runs = {"first run": "", "a changed label": "fix.csv", "a new class": "new.csv"}
        for name, file in runs.items():
            start, flags = time.perf_counter(), [*command, f"--corrections={file}"]
            subprocess.run(flags, cwd=folder, env=environment, check=True, capture_output=True)
            print(f"{_PHOTOS:,} photos and their page, {name}: {time.perf_counter() - start:.1f} s")


def report(folders: list[Path], count: int) -> None:
    """Prints the times, and then the figures over `count` tasks a cell."""
    _rerun()
    _service()
    _trust(folders, count)
