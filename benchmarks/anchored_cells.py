"""Validation tasks for `anchored`, prepared so that its constants can be varied cheaply.

A cell is one data set under one kind of task. Its tasks are padded to a few sizes, since each size
is compiled, and their geometry is measured once.
"""

import dataclasses
import functools
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from sklearn.preprocessing import normalize

import hubjax
from benchmarks import data, validation
from benchmarks.tasks import FOREIGN, LABELLINGS, SHAPES, Shape, draw_whole
from hubjax.classifiers.anchored.constants import Constants
from hubjax.classifiers.anchored.geometry import Geometry, measure
from hubjax.classifiers.anchored.names import Names
from hubjax.core.context import Context
from hubjax.embeddings.auto import Auto
from hubjax.features import load_base

_SHAPES = {
    **SHAPES,
    "even": Shape((3,) * 15, zipf=0),
    "lopsided pair": Shape((2, 20), queries=100, zipf=0),
}
_WHOLE_TASKS, _SMALL_TASKS, _EPISODES = 32, 16, 64
_BATCH = 64  # The number of items in a task with class names.


class Problem(NamedTuple):
    """A padded task. `truth` has the class of each row that is scored, and `FOREIGN` elsewhere."""

    geometry: Geometry
    rows: np.ndarray
    labels: np.ndarray
    names: Names | None
    truth: np.ndarray


@dataclasses.dataclass(frozen=True)
class Cell:
    """Tasks of one kind from one data set."""

    group: str
    ways: int
    problems: list[Problem]


@functools.partial(jax.jit, static_argnums=2)
def _measure(x: jax.Array, present: jax.Array, constants: Constants) -> Geometry:
    return measure(x, present, constants)


def _padded(values: np.ndarray, size: int, fill: int = 0) -> np.ndarray:
    widths = [(0, size - len(values))] + [(0, 0)] * (values.ndim - 1)
    return np.pad(values, widths, constant_values=fill)


def _room(count: int) -> int:
    return 128 * math.ceil(count / 128)


def _small_problem(
    x: np.ndarray,
    y: np.ndarray,
    supports: int,
    constants: Constants,
    class_features: np.ndarray | None = None,
) -> Problem:
    """Prepares (n, D) points and their classes, of which the first `supports` are examples."""
    size = _room(len(x))
    x, present = _padded(x, size), np.arange(size) < len(x)
    names = None
    if class_features is not None:
        named = np.ones((len(class_features), 1), bool)
        names = Names(*jax.device_put((named, normalize(class_features) @ x.T)))
    room = 32 if supports <= 32 else _room(supports)
    return Problem(
        _measure(x, present, constants),
        _padded(np.arange(supports), room),
        _padded(y[:supports], room, -1),
        names,
        _padded(np.r_[np.full(supports, FOREIGN), y[supports:]], size, FOREIGN),
    )


def _whole_cells(x: np.ndarray, y: np.ndarray, constants: Constants) -> Iterator[Cell]:
    """Yields a cell for each labelling. All their tasks share the set's geometry."""
    points = Auto()(jnp.asarray(x, jnp.float32), jnp.zeros(0, int), Context(ways=0)).points
    geometry = _measure(points, np.ones(len(x), bool), constants)
    row_numbers, ways = np.arange(len(x)), y.max() + 1
    for labelling in LABELLINGS:
        room = len(x) // 2 if labelling == "half" else max(len(x) // 10, 5 * ways)
        problems = []
        for task in draw_whole(row_numbers, y, labelling, _WHOLE_TASKS, validation.SEED):
            truth = np.where(np.isin(row_numbers, task.support), FOREIGN, y)
            rows, labels = _padded(task.support, room), _padded(task.labels, room, -1)
            problems.append(Problem(geometry, rows, labels, None, truth))
        yield Cell("Whole sets", ways, problems)


def _small_cells(x: np.ndarray, y: np.ndarray, constants: Constants) -> Iterator[Cell]:
    for shape in _SHAPES.values():
        problems = []
        for task in shape.draw(normalize(x), y, _SMALL_TASKS):
            points, classes = np.vstack([task.support, task.query]), np.r_[task.labels, task.truth]
            problems.append(_small_problem(points, classes, len(task.labels), constants))
        yield Cell("Small tasks", task.labels.max() + 1, problems)


def _episode_rows(
    y: np.ndarray, shots: int, balanced: bool, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Draws the rows and classes of a five-way episode with 75 queries, supports first."""
    while True:
        counts = [15] * 5 if balanced else random.multinomial(75, random.dirichlet([2] * 5))
        pools = [np.flatnonzero(y == c) for c in random.permutation(y.max() + 1)[:5]]
        if all(len(pool) >= shots + count for pool, count in zip(pools, counts, strict=True)):
            break
    pools = [random.permutation(pool) for pool in pools]
    rows = [pool[:shots] for pool in pools]
    rows += [pool[shots : shots + count] for pool, count in zip(pools, counts, strict=True)]
    return np.hstack(rows), np.r_[np.repeat(range(5), shots), np.repeat(range(5), counts)]


def _episode_cells(folder: Path, split: data.DataSet, constants: Constants) -> Iterator[Cell]:
    """Yields cells of five-way episodes, centred and damped by the folder's base classes."""
    x, y = split
    base = load_base(folder, hubjax.FeatureSet(x, y)).statistics(["nuisance"])
    axes, x = np.asarray(base.nuisance), normalize(x - base.mean)
    x, random = x - x @ axes @ axes.T, np.random.default_rng(validation.SEED)
    for shots in (1, 5):
        for balanced in (True, False):
            draws = (_episode_rows(y, shots, balanced, random) for _ in range(_EPISODES))
            problems = [_small_problem(x[rows], own, 5 * shots, constants) for rows, own in draws]
            yield Cell("Episodes", 5, problems)


def _name_cells(
    x: np.ndarray, y: np.ndarray, class_features: np.ndarray, constants: Constants
) -> Iterator[Cell]:
    """Yields cells of batches that hold few, some or all classes, and one of up to 1,024 rows."""
    x, ways, random = normalize(x), len(class_features), np.random.default_rng(validation.SEED)
    kinds = [(1, 4, 0, _BATCH), (2, 10, 0, _BATCH), (ways, ways, 0, _BATCH), (2, 10, 1, _BATCH)]
    for fewest, most, shots, items in [*kinds, (ways, ways, 0, 1024)]:
        problems = []
        for _ in range(_EPISODES if items == _BATCH else 2):
            supports = np.hstack(
                [random.choice(np.flatnonzero(y == c), shots) for c in range(ways)]
            )
            held = random.permutation(ways)[: random.integers(fewest, most + 1)]
            pool = np.setdiff1d(np.flatnonzero(np.isin(y, held)), supports)
            rows = np.r_[supports, random.permutation(pool)[:items]]
            problems.append(
                _small_problem(x[rows], y[rows], len(supports), constants, class_features)
            )
        yield Cell("Names", ways, problems)


def prepare(features: Path, constants: Constants) -> Sequence[Cell]:
    """Draws all cells from the reference material's features, always the same ones."""
    cells: list[Cell] = []
    for x, y in validation.whole_sets(features).values():
        cells += _whole_cells(x, y, constants)
    for name, split in validation.few_shot_sets(features).items():
        cells += _small_cells(*split, constants)
        if name in validation.IMAGE_SETS:
            cells += _episode_cells(features / name, split, constants)
    for named_set in validation.named_sets(features).values():
        cells += _name_cells(*named_set, constants)
    return cells
