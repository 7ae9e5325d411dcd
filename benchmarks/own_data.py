"""The default estimator beside what people would run instead, on tasks as they bring them."""

import collections
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from sklearn import datasets
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer, StandardScaler, normalize

import hubjax
from benchmarks.tasks import FOREIGN, SHAPES, LabelledTask, Shape
from hubjax.cli.tables import align

_BINS = 10


def _default(task: LabelledTask, unknown: int | None = None) -> hubjax.TransductiveClassifier:
    return hubjax.TransductiveClassifier(unknown=unknown).fit(task.support, task.labels)


def _probe(task: LabelledTask) -> np.ndarray:
    model = LogisticRegression(C=10, class_weight="balanced", max_iter=500)
    return make_pipeline(Normalizer(), model).fit(task.support, task.labels).predict(task.query)


def _scaled_probe(task: LabelledTask) -> np.ndarray:
    model = make_pipeline(StandardScaler(), LogisticRegression())
    return model.fit(task.support, task.labels).predict(task.query)


def _nearest_mean(task: LabelledTask) -> np.ndarray:
    points = normalize(np.vstack([task.support, task.query]))
    support, query = np.split(normalize(points - points.mean(0)), [len(task.support)])
    means = normalize(np.eye(task.labels.max() + 1)[task.labels].T @ support)
    return (query @ means.T).argmax(1)


def _laplacianshot(task: LabelledTask) -> np.ndarray:
    model = hubjax.TransductiveClassifier("cl2", "laplacianshot")
    return model.fit(task.support, task.labels).predict(task.query)


_CONTENDERS = {
    "default": lambda task: _default(task).predict(task.query),
    "logistic regression": _probe,
    "nearest mean": _nearest_mean,
    "cl2/laplacianshot": _laplacianshot,
}


def _among_known(
    tasks: Sequence[LabelledTask], measure: Callable[[LabelledTask], np.ndarray]
) -> float:
    return 100 * float(np.mean([measure(task)[task.truth != FOREIGN].mean() for task in tasks]))


def _accuracy(tasks: Sequence[LabelledTask], run: Callable[[LabelledTask], np.ndarray]) -> float:
    return _among_known(tasks, lambda task: run(task) == task.truth)


def _calibration_error(tasks: Sequence[LabelledTask]) -> float:
    found = np.vstack([_default(task).predict_proba(task.query) for task in tasks])
    truth = np.hstack([task.truth for task in tasks])
    found, truth = found[truth != FOREIGN], truth[truth != FOREIGN]
    bins = np.minimum(found.max(1) * _BINS, _BINS - 1).astype(int)
    gaps = np.bincount(bins, found.max(1) - (found.argmax(1) == truth))
    return 100 * float(np.abs(gaps).sum()) / len(bins)


def _covered(task: LabelledTask) -> np.ndarray:
    return _default(task).predict_set(task.query)[np.arange(len(task.truth)), task.truth]


def _trust(name: str, tasks: Sequence[LabelledTask]) -> dict[str, float]:
    """Measures how far the default's probabilities, sets and rejections can be believed."""
    found = {"calibration error": _calibration_error(tasks)}
    if name in ("long tail", "foreign rows"):
        found["coverage at 90"] = _among_known(tasks, _covered)
    if name == "foreign rows":
        rejected = np.array([_default(t, FOREIGN).predict(t.query) == FOREIGN for t in tasks])
        foreign = np.array([task.truth == FOREIGN for task in tasks])
        found["known rows rejected at 5"] = 100 * rejected[~foreign].mean()
        found["foreign rows rejected at 5"] = 100 * rejected[foreign].mean()
        novelty = (_default(task).novelty(task.query) for task in tasks)
        found["AUROC"] = 100 * np.mean(list(map(roc_auc_score, foreign, novelty)))
    return found


def _embeddings(folders: list[Path], count: int) -> None:
    accuracy, trust = collections.defaultdict(list), collections.defaultdict(list)
    for folder in folders:
        data = hubjax.load_features(folder)
        for name, shape in SHAPES.items():
            tasks = list(shape.draw(data.features, data.class_index, count))
            accuracy[name].append([_accuracy(tasks, run) for run in _CONTENDERS.values()])
            for measure, value in _trust(name, tasks).items():
                trust[measure].append(value)
    columns = {"Accuracy": [*_CONTENDERS, "least lead on a set"]}
    for name, sets in accuracy.items():
        lead = min(ours - max(others) for ours, *others in sets)
        columns[name] = [*(f"{mean:.1f}" for mean in np.mean(sets, axis=0)), f"{lead:+.1f}"]
    print(align(columns))
    for measure, values in trust.items():
        print(f"{measure}: {np.mean(values):.1f}, from {min(values):.1f} to {max(values):.1f}")


def _tables(count: int) -> None:
    tables = {
        "iris": datasets.load_iris(return_X_y=True),
        "wine": datasets.load_wine(return_X_y=True),
        "breast cancer": datasets.load_breast_cancer(return_X_y=True),
        "two moons": datasets.make_moons(400, noise=0.15, random_state=0),
    }
    for name, (x, y) in tables.items():
        for shots in (1, 5):
            tasks = list(Shape((shots,) * 3, queries=90, zipf=0).draw(x, y, count))
            ours, theirs = (
                _accuracy(tasks, run) for run in (_CONTENDERS["default"], _scaled_probe)
            )
            print(f"{name}, {shots}-shot: {ours:.1f}; scaled logistic regression {theirs:.1f}")


def _time() -> None:
    x = np.random.default_rng(0).standard_normal((500, 512), np.float32)
    model, seconds = hubjax.TransductiveClassifier().fit(x[:50], np.arange(50) % 10), []
    for _ in range(30):
        start = time.perf_counter()
        model.predict(x[50:])
        seconds.append(time.perf_counter() - start)
    print(f"500 points of 512 dimensions: {1e3 * np.median(seconds):.0f} ms")


def report(folders: list[Path], count: int) -> None:
    """Prints accuracy and trustworthiness over `count` tasks a cell, then tables, then time."""
    _embeddings(folders, count)
    _tables(count)
    _time()
