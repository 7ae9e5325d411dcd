"""Each against its published steps, in float64 and on the points' own coordinates."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.special import softmax

from hubjax import Classifier
from tests.helpers import apply, context, episode, unit

WAYS, SHOTS, QUERIES = 4, 2, 8
SUPPORTS = WAYS * SHOTS


def distances(z, means):
    return cdist(z[SUPPORTS:], means, "sqeuclidean")


def means_of(z, labelled, assignment):
    members = np.vstack([labelled, assignment])
    return members.T @ z / members.sum(0)[:, None]


def transport(plan, columns, tolerance, labelled=None):
    previous = 0
    while abs(previous - plan.sum(1)).max() > tolerance:
        previous = plan.sum(1)
        plan = plan / previous[:, None]
        plan *= columns / plan.sum(0)
        if labelled is not None:
            plan[:SUPPORTS] = labelled
    return plan


def soft_kmeans(z, labelled, means):
    for _ in range(30):
        assignment = softmax(-20 * distances(z, means), 1)
        means = means_of(z, labelled, assignment)
    return assignment


def bdcspn(z, labelled, means):
    shifted = z.copy()
    shifted[SUPPORTS:] += z[:SUPPORTS].mean(0) - z[SUPPORTS:].mean(0)
    weights = softmax(10 * unit(shifted) @ unit(means).T, 1)
    means = [(weights[:, [k]] * shifted)[weights.argmax(1) == k].mean(0) for k in range(WAYS)]
    return softmax(-10 * distances(z, means), 1)


def ptmap(z, labelled, means):
    for _ in range(21):
        plan = transport(np.exp(-10 * distances(z, means)), QUERIES, 1e-9)
        means = means + 0.2 * (means_of(z, labelled, plan) - means)
    return plan


def siamese(z, labelled, means):
    for _ in range(20):
        plan, previous = np.exp(-10 * cdist(z, means, "sqeuclidean")), 0
        plan /= plan.sum()
        while abs(previous - plan.sum(1)).max() > 1e-3:
            previous = plan.sum(1)
            plan /= previous[:, None]
            plan[:SUPPORTS] = labelled
            plan *= (SHOTS + QUERIES) / plan.sum(0)
            plan[:SUPPORTS] = labelled
        means = means + 0.2 * (plan.T @ z / (SHOTS + QUERIES) - means)
    return plan[SUPPORTS:] / plan[SUPPORTS:].sum(1, keepdims=True)


def paddle(z, labelled, means):
    ranges, dual = np.ptp(z[SUPPORTS:], axis=0), 0
    z, means = z / ranges, means / ranges
    for _ in range(100):
        assignment = softmax(dual - distances(z, means) / 2, 1)
        dual, means = 1 + np.log(assignment.mean(0) + 1e-6), means_of(z, labelled, assignment)
    return assignment


def protolp(z, labelled, means):
    means = unit(means)
    for _ in range(101):
        plan = transport(np.exp(-10 * distances(z, means)), QUERIES, 1e-3)
        links = np.vstack([labelled, plan])
        laplacian = np.eye(WAYS) - links.T @ links / links.sum(0)
        scores = links @ np.linalg.inv(labelled.T @ labelled + laplacian) @ labelled.T @ labelled
        scores = transport(scores, SHOTS + QUERIES, 1e-2, labelled)
        members = np.clip(0.6 * scores + 0.4 * links, 0, 1)
        means = means + 0.2 * (means_of(z, labelled, members[SUPPORTS:]) - means)
    return plan / plan.sum(1, keepdims=True)


@pytest.mark.parametrize("plain", [soft_kmeans, bdcspn, ptmap, siamese, paddle, protolp])
def test_follows_the_published_steps(plain):
    for seed in range(5):
        noise = 0.6 if plain is paddle else 1.6  # PADDLE merges classes that overlap.
        x, labels, _ = episode([SHOTS] * WAYS, [QUERIES] * WAYS, 96, seed=seed, noise=noise)
        z, labelled = unit(x - x.mean(0)), np.eye(WAYS)[labels]
        expected = plain(z, labelled, labelled.T @ z[:SUPPORTS] / SHOTS)
        found = apply(Classifier.named(plain.__name__), z, labels, context(WAYS)).probabilities
        np.testing.assert_allclose(found, expected, atol=3e-3)
        assert np.ptp(expected) > 0.5


@pytest.mark.parametrize(
    ("ways", "variance", "sharpen", "lam"),
    [
        (4, 0.6, True, 10),
        (20, 1, True, 10),
        (25, 1.2, True, 10),
        (4, 0.1, True, 100),
        (25, 0.8, True, 25),  # ln 25 / ln 5 = 2.
        (25, 0.8, False, 10),
    ],
)
def test_the_kernel_is_sharpened_only_far_from_the_papers_tasks(ways, variance, sharpen, lam):
    x, labels, _ = episode([1] * ways, [4] * ways, noise=1.6)
    z = x * np.sqrt(variance / x.var(0, dtype=np.float64).sum())
    expected = transport(np.exp(-lam * cdist(z[ways:], z[:ways], "sqeuclidean")), 4, 1e-9)
    method = Classifier.named("ptmap", steps=0, sharpen=sharpen)
    found = apply(method, z, labels, context(ways)).probabilities
    np.testing.assert_allclose(found, expected, atol=1e-3)


@pytest.mark.parametrize(("ways", "changes"), [(20, False), (21, True)])
def test_siamese_keeps_its_kernel_in_the_tasks_of_the_nohub_paper(ways, changes):
    x, labels, _ = episode([1] * ways, [4] * ways)
    published, found = (
        apply(Classifier.named("siamese", sharpen=sharpen), unit(x + 3), labels, context(ways))
        for sharpen in (False, True)
    )
    assert np.allclose(found.probabilities, published.probabilities) != changes


def test_ptmap_with_a_uniform_a_given_and_no_prior():
    counts = np.array([17, 9, 4, 2])
    x, labels, truth = episode([SHOTS] * WAYS, counts, 96, noise=0.5)

    def found(prior=None, **fields):
        method = Classifier.named("ptmap", **fields)
        return np.asarray(apply(method, unit(x), labels, context(WAYS, prior=prior)).probabilities)

    np.testing.assert_allclose(found().sum(0), QUERIES, atol=0.01)
    np.testing.assert_allclose(found(counts).sum(0), counts, atol=0.01)
    np.testing.assert_array_equal(found(balance=False).argmax(1), truth)
