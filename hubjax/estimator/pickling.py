"""An estimator's attributes as plain, versioned data, so that pickles name no private module."""

from typing import Any

from hubjax import legacy
from hubjax.core.methods import METHOD_KINDS
from hubjax.features import FeatureSet, Origin
from hubjax.files.versions import check_version
from hubjax.prediction import saved_models
from hubjax.prediction.model import Model
from hubjax.prediction.saved_models import Plain


def to_state(attributes: dict[str, Any], model: Model | None) -> Plain:
    """Returns what is pickled. `model` is None before `fit`."""
    attributes = dict(attributes)
    for kind in METHOD_KINDS:
        attributes[kind] = saved_models.method_to_plain(attributes[kind])
    feature_sets = {
        name: saved_models.feature_set_to_plain(attributes.pop(name))
        for name, value in list(attributes.items())
        if isinstance(value, FeatureSet)
    }
    return {
        "format_version": saved_models.FORMAT_VERSION,
        "attributes": attributes,
        "feature_sets": feature_sets,
        "model": saved_models.model_to_plain(model) if model else None,
    }


def from_state(state: Plain) -> tuple[dict[str, Any], Model | None]:
    """Undoes `to_state`."""
    version = state.get("format_version", 1)
    check_version(version, saved_models.FORMAT_VERSION, "This estimator")
    if version == 1:
        state = legacy.upgrade_estimator(state)

    origin = Origin("the pickled estimator")
    attributes = dict(state["attributes"])
    for kind in METHOD_KINDS:
        attributes[kind] = saved_models.method_from_plain(attributes[kind])
    for name, stored in state["feature_sets"].items():
        attributes[name] = saved_models.feature_set_from_plain(stored, origin)
    if state["model"] is None:
        return attributes, None
    return attributes, saved_models.model_from_plain(state["model"], origin)
