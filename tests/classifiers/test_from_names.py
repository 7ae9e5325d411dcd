"""The classifiers that start from class features, against their formulas in float64."""

import numpy as np
import pandas as pd
import pytest
from scipy import special
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

import hubjax
from hubjax import Classifier, Context
from hubjax.classifiers.em_dirichlet import digamma_and_log_gamma
from tests.helpers import apply, named_episode, unit

K, D = 6, 32
S, LABELS, Q, _, T = named_episode([3, 2, 2, 4, 2, 2], [20, 10, 6, 3, 1, 0], D)
Y, LOGITS = np.eye(K)[LABELS], 100 * Q @ T.T


def softmax(scores):
    return special.softmax(scores, 1)


def run(name, shots, **fields):
    x, labels = (np.vstack([S, Q]), LABELS) if shots else (Q, LABELS[:0])
    given = Context(ways=K, class_features=np.float32(T))
    return apply(Classifier.named(name, **fields), np.float32(x), labels, given).probabilities


def links(rows, skipped):
    cosines = rows @ Q.T
    ranks = (-cosines).argsort(1).argsort(1)
    return cosines * ((skipped <= ranks) & (ranks < skipped + 3))


def assign(u, likelihood, steps, lam=1, votes=0):
    graph = links(Q, 1) + links(Q, 1).T
    for _ in range(steps):
        u = softmax(lam * LOGITS + likelihood / 50 + (graph @ u + votes) / 6)
    return u


def plain_transclip(shots):
    u, variances = softmax(LOGITS), np.full(D, 1 / D)
    surest = u * ((-u).argsort(0).argsort(0) < 8)
    means, options = unit(surest.T @ Q), {}
    if shots:
        means, options = unit(Y.T @ S), {"lam": 0.5, "votes": links(S, 0).T @ Y}
    for gamma in (0.002, 0.01, 0.02, 0.2) if shots else (0,):
        for i in range(11):
            if i:
                weights, z = np.vstack([u / len(Q), 50 * gamma * Y / len(S)]), np.vstack([Q, S])
                means = unit(weights.T @ z)
                variances = np.einsum("ik,ikd", weights, (z[:, None] - means) ** 2) / weights.sum()
            u = assign(u, -((Q[:, None] - means) ** 2 / variances).sum(2) / 2, 5, **options)
    return u


def plain_stata():
    u, means = softmax(LOGITS), T
    variances = anchor = np.einsum("ik,ikd", u, (Q[:, None] - T) ** 2) / len(Q)
    for _ in range(11):
        u = assign(u, -((Q[:, None] - means) ** 2 / variances + np.log(variances)).sum(2) / 2, 5)
        counts = np.bincount(u.argmax(1), minlength=K)[:, None]
        share = counts / (counts + 1)
        means = unit(share * unit(u.T @ Q) + (1 - share) * T)
        own = np.einsum("ik,ikd->kd", u / u.sum(0), (Q[:, None] - means) ** 2)
        variances = share * own + (1 - share) * (anchor + (T - means) ** 2)
    return u


def plain_moon():
    def concentration(r):
        return (D * r - r**3) / (1 - r**2)

    u, means = softmax(LOGITS), T
    presence = np.sqrt(u.mean(0) * u.max(0))
    kappa = concentration(1 - (u * (1 - Q @ T.T)).sum(0) / (u.sum(0) + 1e-10))
    for _ in range(11):
        u = assign(u, kappa * (Q @ means.T - 1) + (D - 1) / 2 * np.log(kappa), 1)
        weights = u * (1 - special.entr(u).sum(1, keepdims=True) / np.log(K))
        counts = np.bincount(u.argmax(1), minlength=K)
        share = (counts / (counts + presence.max() / presence))[:, None]
        means = share * (weights / (weights.sum(0) + 1e-10)).T @ Q + (1 - share) * T
        kappa, means = np.minimum(concentration(np.linalg.norm(means, axis=1)), 500), unit(means)
    return u


def plain_tip_adapter():
    return softmax(LOGITS + 1.17 * np.exp(Q @ S.T - 1) @ Y)


def plain_gda():
    means = (Y / Y.sum(0)).T @ S
    scatter = (S - means[LABELS]).T @ (S - means[LABELS])
    weights = means @ (D * np.linalg.pinv(scatter + scatter.trace() / (len(S) - 1) * np.eye(D)))
    return softmax(LOGITS + 0.03 * (Q @ weights.T - (weights * means).sum(1) / 2))


def plain_tim_plus():
    z, first = np.vstack([S, Q]), np.vstack([Y, np.eye(K)[LOGITS.argmax(1)]])
    w, say = (first / first.sum(0)).T @ z, np.r_[[0.4 / len(S)] * len(S), [1.1 / len(Q)] * len(Q)]
    for _ in range(150):
        p = softmax(-60 * cdist(z, w, "sqeuclidean"))
        r = p[len(S) :] ** 1.1 * softmax(LOGITS) ** 0.05
        r /= np.sqrt(r.sum(0))
        targets = say[:, None] * np.vstack([Y, r / r.sum(1, keepdims=True)])
        pull = np.einsum("i,ik,ikd->kd", say, p, w - z[:, None])
        w = (targets.T @ z + pull) / targets.sum(0)[:, None]
    return softmax(120 * Q @ unit(w).T)


def plain_em_dirichlet(shots):
    u = features = softmax(0.3 * LOGITS)
    logs, alpha = np.log(features + 1e-15), np.ones((K, K))
    own = Y.T @ np.log(softmax(30 * S @ T.T) + 1e-15) * shots
    for _ in range(3):
        mean_logs = (u.T @ logs + own) / (u.sum(0) + Y.sum(0) * shots)[:, None]
        for _ in range(50):
            c = abs(2 * (alpha * special.psi(alpha + 1) - special.gammaln(alpha + 1)) / alpha**2)
            b = special.psi(alpha + 1) - special.psi(alpha.sum(1))[:, None] - c * alpha - mean_logs
            alpha = (np.sqrt(b**2 + 4 * c) - b) / (2 * c)
        offsets = special.gammaln(alpha.sum(1)) - special.gammaln(alpha).sum(1)
        u = softmax(offsets + logs @ (alpha - 1).T + np.log(u.mean(0) + 1e-15))
    if shots:
        return u
    clusters = np.eye(K)[u.argmax(1)]
    classes = linear_sum_assignment((clusters / clusters.sum(0).clip(1)).T @ features, True)[1]
    return u[:, classes.argsort()]


@pytest.mark.parametrize(
    ("name", "shots", "fields", "plain"),
    [
        ("zero_shot", False, {}, lambda: softmax(LOGITS)),
        ("tip_adapter", True, {}, plain_tip_adapter),
        ("gda", True, {"alpha": 0.03}, plain_gda),
        ("transclip", False, {}, lambda: plain_transclip(False)),
        ("transclip", True, {}, lambda: plain_transclip(True)),
        ("stata", False, {}, plain_stata),
        ("moon", False, {}, plain_moon),
        ("tim_plus", True, {}, plain_tim_plus),
        ("em_dirichlet", False, {"rounds": 3, "steps": 50}, lambda: plain_em_dirichlet(False)),
        ("em_dirichlet", True, {"rounds": 3, "steps": 50}, lambda: plain_em_dirichlet(True)),
    ],
)
def test_follows_its_formulas(name, shots, fields, plain):
    expected = plain()
    assert name == "zero_shot" or abs(expected - softmax(LOGITS)).max() > 0.1
    np.testing.assert_allclose(run(name, shots, **fields), expected, atol=2e-3)


def test_the_series_match_scipy():
    x = np.geomspace(1, 1e4, 200, dtype=np.float32)
    expected = special.psi(np.float64(x)), special.gammaln(np.float64(x))
    np.testing.assert_allclose(digamma_and_log_gamma(x), expected, rtol=1e-5, atol=3e-6)


def test_the_published_accuracies_on_whurs19(shared):
    for row in pd.read_csv(shared / "published/whurs19.csv").itertuples():
        folder = shared / "features/whurs19" / row.model
        results = hubjax.evaluate(
            folder,
            class_features=folder,
            protocol="whole",
            shots=0,
            classifiers="zero_shot,transclip",
        )
        found = [results[f"l2/{name}"].accuracy for name in ("zero_shot", "transclip")]
        assert found == pytest.approx([row.zero_shot, row.transclip], abs=0.1)
