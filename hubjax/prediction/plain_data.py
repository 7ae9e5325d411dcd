"""A fitted estimator as dictionaries, lists and arrays, which name no module of ours."""

import dataclasses
from collections.abc import Callable
from typing import Any

from hubjax import legacy
from hubjax.core.base import BaseSet
from hubjax.core.method_pair import MethodPair
from hubjax.core.methods import Method
from hubjax.features import Contents, FeatureSet, Origin
from hubjax.prediction.task import Predictor

FORMAT_VERSION = 1

_TAG = "hubjax_type"


def _stored_fields(data: FeatureSet) -> dict[str, Any]:
    found, origin, named = data.contents, data.contents.origin, data.labelled_class_features
    return {
        "features": found.features,
        "labels": found.labels,
        "names": found.row_names,
        "class_names": found.class_names,
        "base_mean": found.base_mean,
        "columns": found.columns,
        "provenance": found.provenance,
        "source": origin.source,
        "files": origin.files,
        "splits": origin.splits,
        "notes": origin.notes,
        "no_labels": origin.why_no_labels,
        "some_labels": None,
        "taken": origin.column_roles,
        "class_features": named.features if named else None,
        "class_labels": named.labels if named else None,
    }


def _feature_set(**stored: Any) -> FeatureSet:
    fields, origin = legacy.split_contents(stored)
    named = None
    if stored["class_features"] is not None:
        named = Contents(features=stored["class_features"], labels=stored["class_labels"])
    return FeatureSet.from_contents(Contents(**fields, origin=Origin(**origin)), named)


# The tags and the fields' names are the stored format. A rename needs a translation here.
_BUILDERS: dict[str, Callable[..., Any]] = {
    "method": lambda name, settings: Method.named(name, **settings),
    "feature_set": _feature_set,
    "base": BaseSet,
    "pipeline": MethodPair,
    "predictor": Predictor,
}


def to_plain(value: Any) -> Any:
    """Replaces our objects by tagged dictionaries. All else, such as a user's method, stays."""
    if isinstance(value, Method) and value.is_built_in():
        return {_TAG: "method", "name": value.name, "settings": value.settings()}
    tag = next((tag for tag, builder in _BUILDERS.items() if builder is type(value)), None)
    if isinstance(value, FeatureSet):
        return {_TAG: "feature_set", **_stored_fields(value)}
    if tag is None:
        return value
    names = (field.name for field in dataclasses.fields(value))
    return {_TAG: tag, **{name: to_plain(getattr(value, name)) for name in names}}


def from_plain(value: Any) -> Any:
    """Undoes `to_plain`."""
    if not isinstance(value, dict) or _TAG not in value:
        return value
    return _BUILDERS[value[_TAG]](**{k: from_plain(v) for k, v in value.items() if k != _TAG})


def from_release(learner: Any) -> Predictor:
    """Rebuilds the `learner_` of an unversioned pickle."""
    pipeline = MethodPair(learner.embedding, learner.classifier)
    seed, notes = int(learner._seed), tuple(learner._idle)
    return Predictor(pipeline, learner.support, learner.base, learner._prior, seed, notes)
