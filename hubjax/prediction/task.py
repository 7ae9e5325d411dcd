"""Runs a pipeline on one task that the user brings."""

import dataclasses
import functools
import numbers
import types
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import jax
import numpy as np
from numpy.typing import ArrayLike

from hubjax.core.base import BaseSet
from hubjax.core.context import Task
from hubjax.core.method_pair import MethodPair
from hubjax.core.methods import Classifier, Embedding
from hubjax.core.parameters import Configurable, parameter
from hubjax.core.pipeline import Episode, Pipeline
from hubjax.core.selection import group_parameters, select_one, unused_settings
from hubjax.errors import InputError
from hubjax.features import Contents, FeatureSet, FeatureSource, Origin, load_base
from hubjax.features.priors import class_weights
from hubjax.prediction import conformal
from hubjax.prediction.folds import Answers
from hubjax.prediction.padding import padded
from hubjax.runtime.compiling import PRECISION_HELP, Precision, at_precision, compiler_options
from hubjax.runtime.devices import is_out_of_memory, memory_limit

Learner = types.SimpleNamespace  # What released pickles of the estimator hold their supports in.
_ALL = slice(None)


@functools.cache
def _jitted(function: Callable[..., Any]) -> Any:
    return jax.jit(function, compiler_options=compiler_options(jax.default_backend()))


def _as_bytes(rows: np.ndarray) -> np.ndarray:
    """Views each of (n, D) rows as one value, which can be sorted and compared."""
    return np.ascontiguousarray(rows).view(f"V{rows.itemsize * rows.shape[1]}")[:, 0]


def _log_odds_against(found: Answers) -> np.ndarray:
    """Scores each class by its best rival, which still tells sure answers apart as they near 1."""
    logs = np.log(np.maximum(found.probabilities, 1e-300))
    second, first = np.sort(logs, axis=1)[:, -2:].T[:, :, None]
    return np.where(logs == first, second, first) - logs


class PredictorSettings(Configurable):
    """How one task is solved. The flags of `hubjax predict` come from these fields."""

    embedding: str | Embedding = parameter(default="auto", help="The embedding's name.")
    classifier: str | Classifier = parameter(default="anchored", help="The classifier's name.")
    parameters: Mapping[str, Any] | None = None
    class_prior: str | Mapping[Any, float] | None = parameter(
        default=None,
        help="How common each class is among the queries, for the classifiers that balance them: "
        "LABEL:WEIGHT,LABEL:WEIGHT,...",
    )
    unknown: str | int | None = parameter(
        default=None, help="The label for queries that fit no class. If unset, each gets a class."
    )
    reject_rate: float = parameter(
        default=0.05,
        above=0,
        below=1,
        help="The share of the known classes' queries that may wrongly be labelled unknown.",
    )
    seed: int = parameter(default=0, at_least=0, below=2**32, help="Seeds any random start.")
    precision: Precision = parameter(default="exact", help=PRECISION_HELP)

    def pipeline(self) -> tuple[MethodPair, list[str]]:
        """Makes the two methods, and notes the hyper-parameters that concern neither."""
        grouped = group_parameters({} if self.parameters is None else self.parameters)
        # Flags of cl2 meant the default embedding when that was cl2, and still select it.
        name = "cl2" if self.embedding == "auto" and "cl2" in grouped else self.embedding
        embedding = select_one(Embedding, name, grouped)
        classifier = select_one(Classifier, self.classifier, grouped)
        pipeline = MethodPair(embedding.before(classifier), classifier)
        return pipeline, unused_settings(grouped, name, self.classifier)

    def for_supports(self, support: FeatureSet, base: BaseSet) -> "Predictor":
        """Checks the settings against the supports."""
        pipeline, notes = self.pipeline()
        if len(support.classes) < 2:
            raise InputError(f"{support.source} has only one class. Give two or more.")
        prior = None if self.class_prior is None else class_weights(self.class_prior, support)
        if prior is not None and not pipeline.classifier.takes_prior:
            notes.append("class_prior has no effect on this classifier.")
        if support.named.any() and not pipeline.classifier.takes_names:
            notes.append("The class features have no effect on this classifier.")
        if len(support.classes) > 2 and {-1, "-1"} & set(support.classes.tolist()):
            notes.append(
                "The label -1 is taken for a class. If it marks unlabelled rows, pass "
                "unlabelled=-1 in Python, or give `hubjax predict` this table with no --query."
            )
        rate = None if self.unknown is None else self.reject_rate
        if rate is not None:
            conformal.check_supports(support, rate, f"reject_rate={rate:g}")
            classes = support.classes.tolist()
            if self.unknown in classes or str(self.unknown) in map(str, classes):
                raise InputError(f"unknown={self.unknown} is a class. Choose another label.")
        return Predictor(
            pipeline, support, base, prior, self.seed, tuple(notes), self.precision, rate
        )


@dataclasses.dataclass(frozen=True)
class Predictor:
    """Supports, with the pipeline that is to place or label queries beside them."""

    pipeline: MethodPair
    support: FeatureSet
    base: BaseSet
    prior: np.ndarray | None = None
    seed: int = 0
    standing_notes: tuple[str, ...] = ()
    precision: Precision = "exact"
    reject_rate: float | None = None
    unlabelled: np.ndarray | None = None  # Rows that join the queries of every call.

    @functools.cached_property
    def _on_device(self) -> Pipeline:
        return jax.device_put(self.pipeline.bind(self.base, len(self.support.classes)))

    def _task(self, queries: np.ndarray) -> Task:
        ways, known = len(self.support.classes), self.support.features
        named, sizes = self.support.named, self.support.class_sizes
        has = {"has_names": named.any(), "all_named": named.all(), "all_supported": sizes.all()}
        flags = {name: bool(value) for name, value in has.items()}
        return self.base.task(ways, len(known), len(queries), known, queries, **flags)

    def _episode(self, queries: np.ndarray, kept: np.ndarray | slice = _ALL) -> Episode:
        self.pipeline.check(self._task(queries), memory_limit())
        return Episode(
            np.vstack([self.support.features[kept], queries]),
            self.support.class_index[kept].astype(np.int32),
            None if self.prior is None else self.prior.astype(np.float32),
            (np.uint32(self.seed), np.int32(0)),
            self.support.class_features,
        )

    def _run(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Calls a function of an episode, compiled. Its first output must be finite."""
        names = self.pipeline.name
        try:
            with at_precision(self.precision):
                found = jax.tree.map(np.array, _jitted(function)(*arguments))
        except Exception as error:
            if not is_out_of_memory(error):
                raise
            raise InputError(
                f"{names} ran out of memory. Free some, or use fewer points."
            ) from None
        if not np.isfinite(jax.tree.leaves(found)[0]).all():
            raise InputError(f"{names} gave NaN or infinite values. Use less extreme settings.")
        return found

    def notes(self, queries: np.ndarray) -> list[str]:
        """Says what the user should know about the task with these queries."""
        notes = [*self.pipeline.notes(self._task(queries)), *self.standing_notes]
        # In one or two dimensions, zero is a value like any other.
        if queries.shape[1] > 2 and len(zeros := np.flatnonzero(~queries.any(1))):
            notes.append(
                f"Query {zeros[0]} (from 0) is all zeros ({len(zeros):,} in all). If that marks a "
                "missing or failed embedding, its label means nothing: remove such rows."
            )
        if self.prior is None and self.pipeline.classifier.assumes_balance:
            notes.append(
                f"{self.pipeline.classifier.name}: assumes equally many queries of each class. If "
                "that is not so, give a class_prior or use another classifier."
            )
        return notes

    def embed(self, queries: np.ndarray) -> np.ndarray:
        """Returns the (n_S + n_Q, d) embedded points, for checked (n_Q, D) queries."""
        return self._run(Pipeline.embed, self._on_device, self._episode(queries)).points

    def classify(self, queries: np.ndarray, kept: np.ndarray | slice = _ALL) -> Answers:
        """Answers for checked (n_Q, D) queries, from all supports or those that a mask keeps."""
        count = len(queries)
        if self.unlabelled is not None:
            # A row that is also a query would be its own nearest neighbour.
            others = ~np.isin(_as_bytes(self.unlabelled), _as_bytes(queries))
            queries = np.vstack([queries, self.unlabelled[others]])
        # In an order of their own, so that not even rounding or ties depend on the user's.
        order = _as_bytes(queries).argsort(kind="stable")
        episode, back = self._episode(queries[order], kept), order.argsort()[:count]
        if self.pipeline.takes_padding:
            episode = padded(episode, len(self.support.features))
        found, novelty = self._run(Pipeline.run, self._on_device, episode)
        probabilities = found.probabilities[back].astype(np.float64)
        probabilities /= probabilities.sum(1, keepdims=True)
        return Answers(probabilities, found.labels[back], novelty[back].astype(np.float64))

    def label(self, queries: np.ndarray) -> Answers:
        """Classifies. Given a `reject_rate`, queries that fit no class get the winner K."""
        found = self.classify(queries)
        if self.reject_rate is None:
            return found
        p = conformal.plausibility(
            self.support, queries, found, self.classify, lambda fold: fold.novelty[:, None]
        )
        known = p[:, 0] > self.reject_rate
        return found._replace(winners=np.where(known, found.winners, len(self.support.classes)))

    def plausible_classes(self, queries: np.ndarray, coverage: float) -> np.ndarray:
        """Returns an (n_Q, K) mask that holds the true class of about `coverage` of the queries."""
        if not isinstance(coverage, numbers.Real) or not 0 < coverage < 1:
            raise InputError(f"coverage must lie between 0 and 1, such as 0.9, not {coverage!r}.")
        conformal.check_supports(self.support, 1 - coverage, f"coverage={coverage:g}")
        found = self.classify(queries)
        p = conformal.plausibility(self.support, queries, found, self.classify, _log_odds_against)
        return p > 1 - coverage


def embed(
    support: ArrayLike,
    support_labels: ArrayLike,
    query: ArrayLike,
    *,
    embedding: str | Embedding = "nohub_s",
    base_features: FeatureSource | ArrayLike | None = None,
    seed: int = 0,
    precision: Precision = "exact",
) -> np.ndarray:
    """Embeds the points of one task.

    Args:
        support: (n_S, D) labelled features; classes may differ in size.
        support_labels: (n_S,) whole numbers or text.
        query: (n_Q, D) unlabelled features.
        embedding: A name, or a method such as `Embedding.named("nohub", alpha=0.3)`.
        base_features: Features of other classes from the same backbone, as an (N, D) array or
            as anything that `load_features` takes. With none, the task's own statistics serve.
        seed: Seeds a random start.
        precision: "fast" lets a GPU or TPU round the operands of products.

    Returns:
        (n_S + n_Q, d) points: the supports, then the queries.
    """
    labelled = FeatureSet(support, support_labels, source="the support set")
    queries = labelled.align(Contents(features=query, origin=Origin("the query set")))
    settings = PredictorSettings(
        embedding=embedding, classifier="simpleshot", seed=seed, precision=precision
    )
    base = load_base(base_features, labelled)
    predictor = Predictor(
        settings.pipeline()[0], labelled, base, seed=settings.seed, precision=precision
    )
    for note in predictor.notes(queries):
        warnings.warn(note, stacklevel=2)
    return predictor.embed(queries)
