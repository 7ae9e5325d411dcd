"""The scikit-learn interface."""

import dataclasses
import numbers
import os
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from hubjax.core.context import NO_BASE
from hubjax.core.methods import Classifier, Embedding
from hubjax.core.parameters import parameters_of
from hubjax.errors import InputError
from hubjax.features import (
    Contents,
    FeatureSet,
    FeatureSource,
    Origin,
    check_features,
    load_base,
    row_names_of,
)
from hubjax.features.class_features import named_supports, read_class_features
from hubjax.files.paths import user_path
from hubjax.files.versions import check_version
from hubjax.files.writing import replacing
from hubjax.prediction import plain_data
from hubjax.prediction.accuracy import AccuracyEstimate, estimate_accuracy
from hubjax.prediction.corrected import apply_corrections
from hubjax.prediction.corrections import read_corrections
from hubjax.prediction.doubts import Doubts, find_doubts
from hubjax.prediction.folds import hold_out
from hubjax.prediction.review import Review, review
from hubjax.prediction.saved_models import Model, load_model, model_bytes
from hubjax.prediction.suggestions import suggest
from hubjax.prediction.task import PredictorSettings
from hubjax.runtime.compiling import Precision

_FLOATS = (np.float32, np.float64)


def _as_matrix(X: Any) -> Any:
    """Makes sparse rows dense and drops axes of length one, which scikit-learn would refuse."""
    return check_features(X, "X") if sparse.issparse(X) or getattr(X, "ndim", 2) > 2 else X


class TransductiveClassifier(ClassifierMixin, BaseEstimator):
    """Labels queries from a few supports, and from one another.

    `fit` keeps the supports, and labels any `unlabelled` rows. The work is done in `predict`, on
    all its rows together, so a row's label depends on the others: pass all your queries at once.

    Args:
        embedding: A name, or a method such as `Embedding.named("nohub", alpha=0.3)`.
        classifier: The same for the classifier.
        parameters: Hyper-parameters of the methods given by name: {"nohub.alpha": 0.3}.
        base_features: Features of other classes from the same backbone, as an (N, D) array or
            as anything that `load_features` takes. With none, the task's own statistics serve.
        class_features: Features of the classes' names, with one or more rows a label: as
            {label: rows}, or as anything that `load_features` takes. Such a class needs no support.
        class_prior: Each label's weight among the queries, for classifiers that balance them.
        unknown: The label that `predict` gives to queries that fit no class, if any.
        reject_rate: The share of the known classes' queries that may wrongly get that label.
        unlabelled: The label, such as -1, of the rows in `fit` that have none. They join the
            queries of every call.
        seed: Seeds a random start.
        precision: "fast" lets a GPU or TPU round the operands of products.

    Attributes:
        classes_: (K,) sorted labels, in the order of `predict_proba`'s columns.
        n_features_in_: D.
        transduction_: With `unlabelled`, the given or inferred label of each row in `fit`.
    """

    __module__ = "hubjax"  # So pickles name the public path, which stays.

    def __init__(
        self,
        embedding: str | Embedding = PredictorSettings.embedding,
        classifier: str | Classifier = PredictorSettings.classifier,
        *,
        parameters: Mapping[str, Any] | None = None,
        base_features: FeatureSource | ArrayLike | None = None,
        class_features: FeatureSource | ArrayLike | None = None,
        class_prior: Mapping[Any, float] | None = None,
        unknown: str | int | None = None,
        reject_rate: float = PredictorSettings.reject_rate,
        unlabelled: str | int | None = None,
        seed: int = 0,
        precision: Precision = "exact",
    ) -> None:
        self.embedding = embedding
        self.classifier = classifier
        self.parameters = parameters
        self.base_features = base_features
        self.class_features = class_features
        self.class_prior = class_prior
        self.unknown = unknown
        self.reject_rate = reject_rate
        self.unlabelled = unlabelled
        self.seed = seed
        self.precision = precision

    def _examples(self, X: Any, y: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Checks the rows of `fit`; returns them, their labels, and which labels are missing."""
        if self.class_features is not None and (X is None or np.shape(X)[0] == 0):
            return np.zeros((0, 0)), np.zeros(0, int), np.zeros(0, bool)
        if self.class_features is not None and y is None:
            rows = validate_data(self, _as_matrix(X), dtype=_FLOATS)
            return rows, np.zeros(len(rows), int), np.ones(len(rows), bool)
        rows, given = validate_data(self, _as_matrix(X), y, dtype=_FLOATS)
        marks = () if self.unlabelled is None else (self.unlabelled, str(self.unlabelled))
        missing = np.array([label in marks for label in given.tolist()])
        if missing.all() and self.class_features is None:
            raise InputError(f"Every label is {self.unlabelled}. Label some rows of each class.")
        with warnings.catch_warnings():
            # One example of each class is the point here, not a sign of a regression problem.
            warnings.filterwarnings("ignore", "The number of unique classes")
            check_classification_targets(given if missing.all() else given[~missing])
        return rows, given, missing

    def fit(self, X: ArrayLike | None = None, y: ArrayLike | None = None) -> Self:
        """Keeps a copy of (n_S, D) supports with their (n_S,) labels. Class features need none."""
        rows, given, missing = self._examples(X, y)
        labels, support = given[~missing], None
        if len(labels):
            support = FeatureSet(rows[~missing], labels, source="the support set")  # A copy.
        self.classes_ = np.unique(labels)
        if self.class_features is not None:
            support = named_supports(support, read_class_features(self.class_features))
            self.classes_, self.n_features_in_ = support.classes, support.features.shape[1]
        assert support is not None
        pool = (
            support.align(Contents(features=rows[missing], origin=Origin("X")))
            if missing.any()
            else None
        )
        base = load_base(self.base_features, support)
        self.predictor_ = Model(self._settings(), support, base, pool).predictor()
        for note in self.predictor_.standing_notes:
            warnings.warn(note, stacklevel=2)
        if self.unlabelled is not None or pool is not None:
            places = np.zeros(len(given), int)
            places[~missing] = support.class_index
            places[missing] = [] if pool is None else self.predictor_.classify(pool).winners
            self.transduction_ = self.classes_[places]
        return self

    def _settings(self) -> PredictorSettings:
        names = parameters_of(PredictorSettings)
        return PredictorSettings(**{name: getattr(self, name) for name in names})

    def _model(self) -> Model:
        check_is_fitted(self)
        fitted = self.predictor_
        titles = tuple(getattr(self, "feature_names_in_", fitted.support.contents.columns))
        support = FeatureSet.from_contents(
            dataclasses.replace(fitted.support.contents, columns=titles),
            fitted.support.labelled_class_features,
        )
        return Model(self._settings(), support, fitted.base, fitted.unlabelled, self.unlabelled)

    def _queries(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        rows = validate_data(self, _as_matrix(X), dtype=_FLOATS, reset=False)
        queries = check_features(rows, "The queries")
        for note in self.predictor_.notes(queries):
            said = note in self.predictor_.standing_notes
            if not said and (self.base_features is not None or NO_BASE not in note):
                warnings.warn(note, stacklevel=3)
        return queries

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Returns the (n_Q,) labels of (n_Q, D) queries: those given to `fit`, or `unknown`."""
        queries, labels = self._queries(X), self.classes_
        if self.predictor_.reject_rate is not None:
            # NumPy would turn numbers into text, to fit both in one array.
            alike = isinstance(self.unknown, str) == (labels.dtype.kind == "U")
            labels = np.append(labels if alike else labels.astype(object), [self.unknown])
        return labels[self.predictor_.label(queries).winners]

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Returns the (n_Q, K) probabilities of (n_Q, D) queries, if each is of a known class."""
        queries = self._queries(X)
        return self.predictor_.classify(queries).probabilities

    def novelty(self, X: ArrayLike) -> np.ndarray:
        """Returns (n_Q,) scores, higher for queries that fit no class. Compare within one call."""
        queries = self._queries(X)
        return self.predictor_.classify(queries).novelty

    def predict_set(self, X: ArrayLike, coverage: float = 0.9) -> np.ndarray:
        """Returns an (n_Q, K) mask of each query's plausible classes, which may be none.

        It holds the true class for about `coverage` of the known classes' queries.
        """
        queries = self._queries(X)
        return self.predictor_.plausible_classes(queries, coverage)

    def estimate_accuracy(self, X: ArrayLike) -> AccuracyEstimate:
        """Estimates the share of (n_Q, D) queries of known classes that `predict` gets right.

        Returns:
            Its `estimate`, and the `low` and `high` ends of a 90% interval, as fractions.

        Raises:
            InputError: There are too few supports to tell.
        """
        queries, fitted = self._queries(X), self.predictor_
        held = hold_out(fitted.support, queries, fitted.classify)
        return estimate_accuracy(fitted, fitted.label(queries), held)

    def doubtful_supports(self, X: ArrayLike | None = None) -> Doubts:
        """Finds supports that look mislabelled or duplicated, and classes that look alike.

        Unlabelled (n_Q, D) rows help, if there are any. Supports are numbered from 0.
        """
        check_is_fitted(self)
        fitted = self.predictor_
        queries = fitted.support.features[:0] if X is None else self._queries(X)
        held = hold_out(fitted.support, queries, fitted.classify)
        return find_doubts(fitted.support, held, None if X is None else fitted.classify(queries))

    def suggest(self, X: ArrayLike, count: int) -> np.ndarray:
        """Returns the positions of the `count` rows whose labels would help most, best first.

        Before `fit`, they are typical and varied rows to start from.
        """
        fitted = getattr(self, "predictor_", None)
        queries = self._queries(X) if fitted else check_features(X, "The queries")
        if not isinstance(count, numbers.Integral) or not 0 <= count <= len(queries):
            raise InputError(f"count must be from 0 to the {len(queries)} rows, not {count!r}.")
        return suggest(fitted.support.features if fitted else queries[:0], queries, int(count))

    def review(
        self,
        X: ArrayLike,
        names: Sequence[str | int] | None = None,
        *,
        corrections: str | os.PathLike[str] | None = None,
        suggest: int = 0,
    ) -> Review:
        """Does all that `hubjax predict` does for (n_Q, D) queries, and leaves this model as it is.

        Args:
            X: The queries.
            names: What they are called; if None, their numbers from 0.
            corrections: A file of name,label rows, or an edited table, that adds supports.
            suggest: How many rows to suggest.
        """
        model, query = (
            self._model(),
            Contents(features=self._queries(X), row_names=names, origin=Origin("X")),
        )
        files = [] if corrections is None else [user_path(corrections)]
        labels = [
            label for label in (*model.support.plain_classes, self.unknown) if label is not None
        ]
        asked, known = (
            list(map(str, row_names_of(part))) for part in (query, model.support.contents)
        )
        found = read_corrections(files, asked, known, map(str, labels))
        task = apply_corrections(model.support, query, found, self.unknown)
        predictor = model._replace(support=task.support or model.support).predictor()
        return review(task, predictor, self.unknown, suggestions=suggest)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the supports and settings to exactly that path, for `load` and for `--model`."""
        data = model_bytes(self._model())
        with replacing(user_path(path), "path") as scratch:
            scratch.write_bytes(data)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Reads a file of `save` or of `--save_model`. No code in it can run."""
        model = load_model(user_path(path))
        support, base = model.support, model.base
        rows: Any = base.features
        rows = rows if base.classes is None else FeatureSet(rows, base.classes)
        loaded = cls(base_features=rows, unlabelled=model.marker, **model.settings.settings())
        if (named := support.labelled_class_features) is not None:
            loaded.class_features = FeatureSet(named.features, named.labels)
        loaded.predictor_, loaded.classes_ = model.predictor(), support.classes
        loaded.n_features_in_ = support.features.shape[1]
        if support.contents.columns:
            loaded.feature_names_in_ = np.array(support.contents.columns, object)
        return loaded

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        state = {name: plain_data.to_plain(value) for name, value in vars(self).items()}
        return {"format_version": plain_data.FORMAT_VERSION, **state}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        check_version(state.pop("format_version", 1), plain_data.FORMAT_VERSION, "This estimator")
        if "learner_" in state:
            state["predictor_"] = plain_data.from_release(state.pop("learner_"))
        TransductiveClassifier.__init__(self)  # For the settings that are newer than the pickle.
        for name, value in state.items():
            setattr(self, name, plain_data.from_plain(value))
