import dataclasses

import jax
import numpy as np
import pytest

from hubjax import Classifier, Embedded, Embedding, InputError, evaluate, parameter
from tests.helpers import context, episode


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"alpha": 1.5}, "nohub_s.alpha must be a number at least 0 and at most 1, not 1.5"),
        ({"kappa": 0}, "above 0"),
        ({"kappa": float("nan")}, "not nan"),
        ({"kappa": float("inf")}, "not inf"),
        ({"kappa": 1e60}, "float32"),
        ({"kappa": "0.5"}, "a number"),
        ({"steps": 2.5}, "a whole number"),
        ({"steps": True}, "a whole number"),
        ({"labels_in_similarity": 1}, "true or false"),
        ({"start": "pca"}, "one of base, episode, random"),
        ({"alhpa": 0.1}, "Did you mean alpha"),
    ],
)
def test_bad_hyper_parameters(settings, message):
    with pytest.raises(InputError, match=message):
        Embedding.named("nohub_s", **settings)


def test_an_unknown_name_lists_the_methods_of_that_kind():
    with pytest.raises(InputError, match=r"Unknown classifier 'nohub'.*laplacianshot.*simpleshot"):
        Classifier.named("nohub")


def test_floats_are_leaves_and_the_rest_is_structure():
    structure = jax.tree.structure(Embedding.named("nohub"))
    assert jax.tree.structure(Embedding.named("nohub", kappa=1)) == structure
    assert jax.tree.structure(Embedding.named("nohub", steps=1)) != structure
    for kappa in (1, np.float32(1), jax.numpy.ones(())):
        assert {type(x) for x in jax.tree.leaves(Embedding.named("nohub", kappa=kappa))} == {float}


def test_methods_are_frozen_and_compare_by_value():
    method = Embedding.named("nohub", alpha=0.5)
    assert method == dataclasses.replace(Embedding.named("nohub"), alpha=0.5)
    with pytest.raises(dataclasses.FrozenInstanceError):
        method.alpha = 0.1


def test_a_method_can_be_built_from_a_traced_value():
    x, labels, _ = episode([1, 1], [3, 3])

    def confidence(temperature):
        classifier = Classifier.named("simpleshot", temperature=temperature)
        return classifier(x, labels, context(2)).probabilities.max(1).mean()

    assert jax.grad(confidence)(50.0) < 0


def test_a_name_cannot_be_taken_twice():
    with pytest.raises(InputError, match="already has the name 'l2'"):

        class Rival(Embedding, name="l2"):
            def __call__(self, x, support_labels, context):
                return Embedded(x)


def test_a_field_that_was_added_enters_fingerprints_only_when_changed():
    class Later(Embedding):
        old: int = 1
        new: int = parameter(default=0, help="", added=True)

        def __call__(self, x, support_labels, context):
            return Embedded(x)

    assert Later().fingerprinted_settings() == {"old": 1}
    assert Later(new=2).fingerprinted_settings() == {"old": 1, "new": 2}


def test_a_method_can_refuse_a_task():
    hooks = {"__call__": None, "why_unsupported": lambda self, task: "too small."}
    picky = type("Picky", (Embedding,), hooks)
    with pytest.raises(InputError, match="Picky cannot run: too small"):
        evaluate(embeddings=picky())
