"""Adapts the workflow to scikit-learn's conventions for arrays, parameters and fitted state."""

import dataclasses
import numbers
import os
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import ClassifierMixin
from sklearn.utils import check_consistent_length, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from hubjax.core.context import NO_BASE
from hubjax.core.methods import Classifier, Embedding
from hubjax.core.parameters import parameters_of
from hubjax.errors import InputError
from hubjax.estimator import pickling
from hubjax.estimator.nested_parameters import EstimatorOfMethods
from hubjax.estimator.review import Review
from hubjax.features import Contents, FeatureSet, FeatureSource, Origin, check_features, load_base
from hubjax.features.class_features import named_supports, read_class_features
from hubjax.files.paths import user_path
from hubjax.files.writing import replacing
from hubjax.prediction.accuracy import AccuracyEstimate
from hubjax.prediction.doubts import Doubts, as_doubts
from hubjax.prediction.model import Model
from hubjax.prediction.saved_models import load_model, model_bytes
from hubjax.prediction.settings import ModelSettings
from hubjax.prediction.suggestions import suggest
from hubjax.prediction.workflow import Workflow
from hubjax.runtime.compiling import Precision
from hubjax.tables import DataFrame

_FLOATS = (np.float32, np.float64)


def _as_matrix(X: Any) -> Any:
    """Makes sparse rows dense and drops axes of length one, which scikit-learn would refuse."""
    return check_features(X, "X") if sparse.issparse(X) or getattr(X, "ndim", 2) > 2 else X


def _items(features: np.ndarray, row_names: Sequence[str | int] | None = None) -> Contents:
    return Contents(features=features, row_names=row_names, origin=Origin("X"))


def _check_are_classes(labels: np.ndarray) -> None:
    with warnings.catch_warnings():
        # One example of each class is the point here, not a sign of a regression problem.
        warnings.filterwarnings("ignore", "The number of unique classes")
        check_classification_targets(labels)


def _is_text(labels: np.ndarray) -> bool:
    return isinstance(labels[0], str)


def _is_marked(labels: np.ndarray, marker: str | int | None) -> np.ndarray:
    """Finds a marker among labels, where a number may have become text."""
    if marker is None:
        return np.zeros(len(labels), bool)
    return np.array([label in (marker, str(marker)) for label in labels.tolist()], bool)


class TransductiveClassifier(ClassifierMixin, EstimatorOfMethods):
    """Labels items from a few examples, and from one another.

    `fit` keeps the examples, and labels any `unlabelled` rows. The work is done in `predict`, on
    all its rows together, so a row's label depends on the others: pass all your items at once.

    Args:
        embedding: A name, or a method such as `Embedding.named("nohub", alpha=0.3)`.
        classifier: The same for the classifier.
        parameters: Hyper-parameters of the methods given by name: {"nohub.alpha": 0.3}.
        base_features: Features of other classes from the same backbone, as an (N, D) array or
            as anything that `load_features` takes. With none, the task's own statistics serve.
        class_features: Features of the classes' names, with one or more rows a label: as
            {label: rows}, or as anything that `load_features` takes. Such a class needs no example.
        class_prior: Each label's weight among the items, for classifiers that balance them.
        unknown: The label that `predict` gives to items that fit no class, if any.
        reject_rate: The share of the known classes' items that may wrongly get that label.
        unlabelled: The label, such as -1, of the rows in `fit` that have none. They join the
            items of every call.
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
        embedding: str | Embedding = ModelSettings.embedding,
        classifier: str | Classifier = ModelSettings.classifier,
        *,
        parameters: Mapping[str, Any] | None = None,
        base_features: FeatureSource | ArrayLike | None = None,
        class_features: FeatureSource | ArrayLike | None = None,
        class_prior: Mapping[Any, float] | None = None,
        unknown: str | int | None = None,
        reject_rate: float = ModelSettings.reject_rate,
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

    def fit(self, X: ArrayLike | None = None, y: ArrayLike | None = None) -> Self:
        """Keeps a copy of (n_S, D) examples with their (n_S,) labels. Class features need none."""
        for name in ("model_", "transduction_", "feature_names_in_"):
            self.__dict__.pop(name, None)
        rows, labels, missing = self._check_examples(X, y)
        examples = self._examples(rows[~missing], labels[~missing])
        items = _items(rows[missing]) if missing.any() else None
        model = Model(
            ModelSettings(**{name: getattr(self, name) for name in parameters_of(ModelSettings)}),
            examples,
            load_base(self.base_features, examples),
            examples.align(items) if items else None,
            self.unlabelled,
        )
        workflow = Workflow(model, items)
        workflow.check_can_label()
        for note in model.notes():
            warnings.warn(note, stacklevel=2)

        # scikit-learn expects `classes_` to have the type of `y`.
        classes = np.unique(labels[~missing]) if self.class_features is None else examples.classes
        if self.unlabelled is not None or items:
            positions = np.zeros(len(labels), int)
            positions[~missing] = examples.class_index
            positions[missing] = workflow.answers.winners
            self.transduction_ = classes[positions]
        self.classes_, self.n_features_in_ = classes, examples.features.shape[1]
        self._adopt(model)
        return self

    def _check_examples(self, X: Any, y: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Checks the rows of `fit`; returns them, their labels, and which labels are missing."""
        if self.class_features is not None and (X is None or np.shape(X)[0] == 0):
            return np.zeros((0, 0)), np.zeros(0, int), np.zeros(0, bool)
        if self.class_features is not None and y is None:
            rows = validate_data(self, _as_matrix(X), dtype=_FLOATS)
            return rows, np.zeros(len(rows), int), np.ones(len(rows), bool)
        rows, labels = validate_data(self, _as_matrix(X), y, dtype=_FLOATS)
        missing = _is_marked(labels, self.unlabelled)
        if missing.all() and self.class_features is None:
            raise InputError(f"Every label is {self.unlabelled}. Label some rows of each class.")
        _check_are_classes(labels if missing.all() else labels[~missing])
        return rows, labels, missing

    def _examples(self, rows: np.ndarray, labels: np.ndarray) -> FeatureSet:
        """Joins the labelled rows, any class features, and the titles of a DataFrame's columns."""
        examples = FeatureSet(rows, labels, source="the set of examples") if len(rows) else None
        if self.class_features is not None:
            examples = named_supports(examples, read_class_features(self.class_features))
        assert examples is not None
        if hasattr(self, "feature_names_in_"):
            titles = tuple(self.feature_names_in_)
            examples.contents = dataclasses.replace(examples.contents, columns=titles)
        return examples

    def _adopt(self, model: Model) -> None:
        self.model_ = model
        # The workflow of the last items asked about, so that more questions reuse its answers.
        # It is in a list because scikit-learn lets no attribute be assigned after `fit`.
        self._latest = [Workflow(model)]

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def _check_items(self, X: ArrayLike, stacklevel: int = 3) -> np.ndarray:
        check_is_fitted(self)
        rows = validate_data(self, _as_matrix(X), dtype=_FLOATS, reset=False)
        items = check_features(rows, "The items")
        for note in self.model_.notes_on(items):
            if self.base_features is not None or NO_BASE not in note:
                warnings.warn(note, stacklevel=stacklevel)
        return items

    def _workflow(self, X: ArrayLike) -> Workflow:
        items = self._check_items(X, stacklevel=4)
        workflow = self._latest[0]
        if not np.array_equal(workflow.items, items):
            self._latest[0] = workflow = Workflow(self.model_, _items(items.copy()))
        return workflow

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Returns the (n,) labels of (n, D) items: those given to `fit`, or `unknown`."""
        winners = self._workflow(X).winners
        labels, unknown = self.classes_, self.model_.settings.unknown
        if unknown is not None:
            if isinstance(unknown, str) != (labels.dtype.kind == "U"):
                labels = labels.astype(object)  # Or NumPy would turn the numbers into text.
            labels = np.append(labels, [unknown])
        return labels[winners]

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Returns the (n, K) probabilities of (n, D) items, if each is of a known class."""
        return self._workflow(X).answers.probabilities.copy()

    def novelty(self, X: ArrayLike) -> np.ndarray:
        """Returns (n,) scores, higher for items that fit no class. Compare within one call."""
        return self._workflow(X).answers.novelty.copy()

    def predict_set(self, X: ArrayLike, coverage: float = 0.9) -> np.ndarray:
        """Returns an (n, K) mask of each item's plausible classes, which may be none.

        It holds the true class for about `coverage` of the known classes' items.
        """
        return self._workflow(X).plausible_classes(coverage)

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Returns the share of (n, D) items that `predict` gets right.

        Rows marked `unlabelled` are classified with the others, but not counted. `unknown` is the
        right answer for every row whose label is not one of the classes.
        """
        winners, labels = self._workflow(X).winners, column_or_1d(y, warn=True)
        check_consistent_length(winners, labels, sample_weight)
        counted = ~_is_marked(labels, self.model_.unlabelled_marker)
        if not counted.any():
            raise InputError("Every row is unlabelled, so there is nothing to score.")
        if labels.dtype.kind == "f":
            _check_are_classes(labels)

        # Numbers in a list that also has text arrive as text.
        classes = self.classes_.tolist()
        position_of = {str(label): position for position, label in enumerate(classes)}
        position_of |= {label: position for position, label in enumerate(classes)}
        truth = np.array([position_of.get(label, len(classes)) for label in labels.tolist()])
        is_other_kind = _is_text(labels[counted]) != _is_text(self.classes_)
        if is_other_kind and (truth == len(classes)).all():
            raise InputError(f"y has none of the classes. Give labels such as {classes[0]!r}.")
        weights = None if sample_weight is None else np.asarray(sample_weight)[counted]
        return float(np.average((winners == truth)[counted], weights=weights))

    def estimate_accuracy(self, X: ArrayLike) -> AccuracyEstimate:
        """Estimates the share of (n, D) items that `predict` gets right.

        With `unknown`, a row that is wrongly rejected is an error. Without it, the estimate is for
        the rows that belong to one of the classes.

        Returns:
            Its `estimate`, and the `low` and `high` ends of a 90% interval, as fractions.

        Raises:
            InputError: There are too few examples to tell.
        """
        return self._workflow(X).estimate_accuracy()

    def doubtful_supports(self, X: ArrayLike | None = None) -> Doubts:
        """Finds examples that look mislabelled or duplicated, and classes that look alike.

        Unlabelled (n, D) items help, if there are any. Examples are numbered from 0.
        """
        check_is_fitted(self)
        workflow = Workflow(self.model_) if X is None else self._workflow(X)
        return as_doubts(workflow.findings, self.model_.classes)

    def suggest(self, X: ArrayLike, count: int) -> np.ndarray:
        """Returns the positions of the `count` rows whose labels would help most, best first.

        Before `fit`, they are typical and varied rows to start from.
        """
        workflow = self._workflow(X) if self.__sklearn_is_fitted__() else None
        items = workflow.items if workflow else check_features(X, "The items")
        if not isinstance(count, numbers.Integral) or not 0 <= count <= len(items):
            raise InputError(f"count must be from 0 to the {len(items)} rows, not {count!r}.")
        return workflow.suggest(int(count)) if workflow else suggest(items[:0], items, int(count))

    def review(
        self,
        X: ArrayLike,
        names: Sequence[str | int] | None = None,
        *,
        corrections: str | os.PathLike[str] | DataFrame | None = None,
        suggest: int = 0,
    ) -> Review:
        """Does all that `hubjax predict` does for (n, D) items, and leaves this model as it is.

        Args:
            X: The items.
            names: What they are called; if None, their numbers from 0.
            corrections: A table of name,label rows, or an edited output, that adds examples.
            suggest: How many rows to suggest.
        """
        items = self._check_items(X)
        workflow = Workflow(self.model_, _items(items, names))
        if corrections is not None:
            table = corrections if isinstance(corrections, DataFrame) else user_path(corrections)
            workflow = workflow.corrected(workflow.read_corrections([table]))
        workflow.check_can_label()
        return Review(workflow, suggestions=suggest)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the fitted model to exactly that path, for `load` and for `--model`."""
        check_is_fitted(self)
        data = model_bytes(self.model_)
        with replacing(user_path(path), "path") as scratch:
            scratch.write_bytes(data)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Reads a file of `save` or of `--save_model`. No code in it can run."""
        model = load_model(user_path(path))
        examples, base = model.examples, model.base
        loaded = cls(unlabelled=model.unlabelled_marker, **model.settings.settings())
        loaded.base_features = base.features
        if base.features is not None and base.classes is not None:
            loaded.base_features = FeatureSet(base.features, base.classes)
        if class_features := examples.labelled_class_features:
            loaded.class_features = FeatureSet(class_features.features, class_features.labels)

        loaded.classes_, loaded.n_features_in_ = examples.classes, examples.features.shape[1]
        if examples.contents.columns:
            loaded.feature_names_in_ = np.array(examples.contents.columns, object)
        loaded._adopt(model)
        return loaded

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        attributes = dict(vars(self))
        attributes.pop("_latest", None)
        model = attributes.pop("model_", None)
        return pickling.to_state(attributes, model)

    def __setstate__(self, state: dict[str, Any]) -> None:
        attributes, model = pickling.from_state(state)
        TransductiveClassifier.__init__(self)  # For the parameters that are newer than the pickle.
        self.__dict__.update(attributes)
        if model:
            self._adopt(model)
