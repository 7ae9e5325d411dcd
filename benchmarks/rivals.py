"""hubjax's default classifier, and the ordinary ones that people would run instead."""

from collections.abc import Callable

import numpy as np
from scipy.sparse import csgraph
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import pairwise_distances_argmin
from sklearn.neighbors import NearestNeighbors
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import Normalizer, StandardScaler, normalize

import hubjax
from benchmarks.tasks import LabelledTask

# Returns a label for each of a task's queries.
Contender = Callable[[LabelledTask], np.ndarray]


def fit_default(task: LabelledTask, unknown: int | None = None) -> hubjax.TransductiveClassifier:
    """Fits hubjax's default classifier to the supports."""
    return hubjax.TransductiveClassifier(unknown=unknown).fit(task.support, task.labels)


def default(task: LabelledTask) -> np.ndarray:
    """Labels the queries with hubjax's default classifier."""
    return fit_default(task).predict(task.query)


def fit_logistic(task: LabelledTask) -> Pipeline:
    """Fits logistic regression to the supports as unit vectors, with every class weighted alike."""
    model = LogisticRegression(C=10, class_weight="balanced", max_iter=500)
    return make_pipeline(Normalizer(), model).fit(task.support, task.labels)


def logistic(task: LabelledTask) -> np.ndarray:
    """Labels the queries by logistic regression on unit vectors."""
    return fit_logistic(task).predict(task.query)


def standardised(task: LabelledTask) -> np.ndarray:
    """Labels the queries by logistic regression on standardised columns."""
    scaler = StandardScaler().fit(task.support)
    model = LogisticRegression(max_iter=300).fit(scaler.transform(task.support), task.labels)
    return model.predict(scaler.transform(task.query))


def _on_centred_sphere(task: LabelledTask) -> list[np.ndarray]:
    """Returns the supports and the queries, normalised, centred together and normalised again."""
    points = normalize(np.vstack([task.support, task.query]))
    return np.split(normalize(points - points.mean(0)), [len(task.support)])


def nearest_mean(task: LabelledTask) -> np.ndarray:
    """Gives each query the class whose mean is nearest by cosine."""
    support, query = _on_centred_sphere(task)
    means = normalize(np.eye(task.labels.max() + 1)[task.labels].T @ support)
    return (query @ means.T).argmax(1)


def nearest_neighbour(task: LabelledTask) -> np.ndarray:
    """Gives each query the label of the support that is nearest by cosine."""
    support, query = _on_centred_sphere(task)
    return task.labels[pairwise_distances_argmin(query, support, metric="cosine")]


def label_spreading(task: LabelledTask) -> np.ndarray:
    """Spreads the labels over a nearest-neighbour graph of all rows (Zhou et al., 2004).

    Each class's supports share one unit of mass, so that having more of them is no advantage.
    """
    neighbours, alpha, steps = 10, 0.9, 40
    points = np.vstack(_on_centred_sphere(task))
    edges = NearestNeighbors(n_neighbors=neighbours).fit(points).kneighbors_graph()
    laplacian = csgraph.laplacian(edges + edges.T, normed=True).tocsr()

    shots, supports = np.bincount(task.labels), len(task.labels)
    seeds = np.zeros((len(points), len(shots)))
    seeds[np.arange(supports), task.labels] = 1 / shots[task.labels]
    mass = seeds
    for _ in range(steps):
        mass = seeds + alpha * (mass - laplacian @ mass)
    return mass[supports:].argmax(1)


RIVALS: dict[str, Contender] = {
    "logistic": logistic,
    "standardised": standardised,
    "nearest mean": nearest_mean,
    "neighbour": nearest_neighbour,
    "spreading": label_spreading,
}
