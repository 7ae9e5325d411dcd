"""Replays fixed episodes against what the noHub authors' program returned on them."""

import functools

import numpy as np
import pytest

import hubjax
from hubjax.core.base import BaseSet
from hubjax.hubness import Hubness
from hubjax.losses import lsp_loss, uniformity_loss
from tests.embeddings.test_ease import plain_ease
from tests.helpers import apply

EMBEDDINGS = ["none", "l2", "cl2", "zn", "rerep", "ease", "tcpr", "nohub", "nohub_s"]
AGREEMENT = {
    "simpleshot": 0.995,
    "laplacianshot": 0.995,
    "tim": 0.99,
    "alpha_tim": 0.99,
    "siamese": 0.98,
    "ilpc": 0.97,
    "oblique": 0.97,
}


class Reference:
    def __init__(self, shared, name, shots):
        self.features, self.shots = shared / "features" / name, shots
        self.episode_file = shared / "reference" / f"{name}_{shots}shot_episodes.npz"
        self.expected = np.load(shared / "reference" / f"{name}_{shots}shot_expected.npz")
        self.data = hubjax.load_features(self.features)
        self.parameters = {
            "nohub_s.perplexity": 45,
            "nohub_s.epsilon": 8,
            "rerep.query_step": 0,
            "nohub_s.alpha": 0.3 if shots == 1 else 0.2,
        }

    @functools.cached_property
    def context(self):
        base = hubjax.load_features(self.features, "train").features
        return hubjax.Context(ways=5, base=BaseSet(base).statistics(("components",)))

    def episode(self, number):
        with np.load(self.episode_file) as rows:
            support, query = rows["support"][number], rows["query"][number]
        labels = np.unique(self.data.labels[support], return_inverse=True)[1]
        return self.data.features[np.r_[support, query]], labels

    def evaluate(self, embeddings, classifiers, **settings):
        return hubjax.evaluate(
            self.features,
            embeddings=embeddings,
            classifiers=classifiers,
            episode_file=self.episode_file,
            parameters={k: v for k, v in self.parameters.items() if k.split(".")[0] in embeddings},
            save_predictions=True,
            **settings,
        )


def pytest_generate_tests(metafunc):
    sets = [("cifar_fs", 5), pytest.param(("mini_conv4", 1), marks=pytest.mark.slow)]
    if metafunc.config.getoption("all_episodes"):
        sets.append(("cifar_fs", 1))
    metafunc.parametrize("reference", sets, indirect=True, scope="module", ids=str)


@pytest.fixture(scope="module")
def reference(request, shared):
    return Reference(shared, *request.param)


@pytest.mark.parametrize("name", ["nohub", "nohub_s"])
def test_affinities_start_and_start_losses(reference, name):
    losses = []
    for number in range(2):
        x, labels = reference.episode(number)
        known = labels if name == "nohub_s" else None
        p = hubjax.affinity.joint_probabilities(x, 45, support_labels=known)
        np.testing.assert_allclose(p, reference.expected[f"{name}/affinities"][number], rtol=1e-4)
        z = np.asarray(
            apply(hubjax.Embedding.named(name, steps=0), x, labels, reference.context)[0]
        )
        start = reference.expected[f"{name}/start_gram"][number]
        np.testing.assert_allclose(z @ z.T, start, atol=1e-4)
        uniformity = uniformity_loss(z, 0.5, support_labels=known, epsilon=8)
        losses.append([lsp_loss(z, p, 0.5), uniformity])
    expected = reference.expected[f"{name}/start_losses"]
    np.testing.assert_allclose(np.mean(losses, 0), expected, atol=1e-4, rtol=0)


def assert_labels_agree(reference, results):
    compared = [row for row in results.rows if row.id in reference.expected]
    assert {row.classifier for row in compared} == {row.classifier for row in results.rows}
    for row in compared:
        found, expected = results.predictions[row.id], reference.expected[row.id]
        agreement = np.mean(found[: len(expected)] == expected[: len(found)])
        # The reference's EASE is itself up to 2e-2 from the exact one; see the last test.
        needed = 0.99 if row.id == "ease/laplacianshot" else AGREEMENT[row.classifier]
        assert agreement >= needed, row.id


def test_fast_classifiers_hubness_and_gram_matrices(reference, pytestconfig):
    episodes = 500 if pytestconfig.getoption("all_episodes") else 64
    classifiers = ["simpleshot", "laplacianshot", "siamese"]
    results = reference.evaluate(EMBEDDINGS, classifiers, episodes=episodes)
    assert_labels_agree(reference, results)
    for row in results.rows:
        for measure in Hubness._fields:
            expected = reference.expected[f"{row.embedding}/{measure}"][:episodes].mean()
            assert getattr(row, measure) == pytest.approx(expected, abs=0.01), (row.id, measure)
    for name in ("none", "l2", "cl2", "zn", "rerep", "tcpr"):
        expected = reference.expected[f"{name}/gram"][0]
        error = abs(results.diagnostics[f"{name}/gram"] - expected).max()
        assert error < 1e-5 * abs(expected).max(), name


@pytest.mark.slow
def test_slow_classifiers(reference, pytestconfig):
    episodes, embeddings = 50, ["cl2", "nohub_s"]
    if not pytestconfig.getoption("all_episodes"):
        episodes, embeddings = 16, ["cl2" if reference.shots == 5 else "nohub_s"]
    classifiers = ["tim", "alpha_tim", "ilpc", "oblique"]
    assert_labels_agree(reference, reference.evaluate(embeddings, classifiers, episodes=episodes))


def test_ease_is_exact_and_as_near_the_reference_as_float64_is(reference):
    for number in range(2):
        x, labels = reference.episode(number)
        z = np.asarray(apply(hubjax.Embedding.named("ease"), x, labels, hubjax.Context(ways=5))[0])
        exact = plain_ease(x)
        np.testing.assert_allclose(z @ z.T, exact @ exact.T, atol=1e-4)
        np.testing.assert_allclose(z @ z.T, reference.expected["ease/gram"][number], atol=0.025)


@pytest.mark.parametrize("name", ["simpleshot", "tim"])
def test_large_logits_survive_the_optimising_compiler(reference, name):
    x, labels = reference.episode(0)
    found = apply(hubjax.Classifier.named(name), x * 1e5, labels, hubjax.Context(ways=5))
    assert np.isfinite(found.probabilities).all()
