import collections

import hypothesis
import numpy as np
import pytest
from hypothesis import strategies as st
from scipy.stats import beta, chisquare, kstest

from hubjax import FeatureSet, InputError, cli, parameter
from hubjax.episodes import Protocol
from hubjax.episodes.balanced import Balanced
from hubjax.episodes.dirichlet import Dirichlet, round_shares
from hubjax.episodes.draws import distinct, uniforms
from hubjax.episodes.effective import Effective
from hubjax.episodes.replay import Replay
from hubjax.episodes.whole import Whole
from hubjax.math.statistics import class_counts

LABELS = np.random.default_rng(0).permutation(np.repeat([7, 42, 1000, -3, 5], [9, 30, 12, 9, 20]))
DATA = FeatureSet(np.ones((len(LABELS), 1)), LABELS)


def balanced(data=DATA, **changes):
    settings = {"ways": 3, "shots": 2, "queries": 4, "episodes": 100, "seed": 0, **changes}
    return Balanced(data=data, **settings)


@hypothesis.given(
    st.integers(2, 5), st.integers(1, 4), st.integers(1, 5), st.integers(0, 2**32 - 1)
)
def test_episodes_are_disjoint_and_have_the_counts_asked_for(ways, shots, queries, seed):
    drawn = balanced(ways=ways, shots=shots, queries=queries, seed=seed).draw(range(20))
    for support, query in zip(*drawn, strict=True):
        assert len({*support, *query}) == ways * (shots + queries)
        classes = set(LABELS[support])
        assert collections.Counter(LABELS[support]) == dict.fromkeys(classes, shots)
        assert collections.Counter(LABELS[query]) == dict.fromkeys(classes, queries)


@hypothesis.given(st.integers(0, 90), st.integers(1, 10))
def test_an_episode_depends_on_its_number_and_the_seed_alone(start, count):
    whole = np.hstack(balanced().draw(range(100)))
    part = np.hstack(balanced(episodes=start + count).draw(range(start, start + count)))
    np.testing.assert_array_equal(part, whole[start : start + count])
    assert (np.hstack(balanced(seed=1).draw(range(100))) != whole).mean() > 0.8


def test_a_seed_keeps_its_episodes_from_release_to_release():
    data = FeatureSet(np.ones((80, 1)), np.arange(80) % 4)
    drawn = balanced(data, ways=2, shots=1, queries=2).draw(range(5, 6))
    assert np.hstack(drawn).tolist() == [[51, 72, 47, 28, 39, 0]]


def test_every_ordered_draw_is_equally_likely():
    counts = collections.Counter(map(tuple, distinct(uniforms(0, 0, range(12000), 3), 5)))
    assert len(counts) == 5 * 4 * 3
    assert all(len(set(draw)) == 3 and max(draw) < 5 for draw in counts)
    assert chisquare(list(counts.values())).pvalue > 0.01


def test_a_querys_position_says_nothing_about_its_class(tmp_path):
    support, query = balanced().draw(range(3000))
    grouped = np.take_along_axis(query, LABELS[query].argsort(1), 1)
    np.savez(tmp_path / "grouped.npz", support=support, query=grouped)
    trials = Replay(data=DATA, path=tmp_path / "grouped.npz").batch(range(3000))
    np.testing.assert_array_equal(trials.rows[:, 6:], query)
    true = DATA.classes[np.take_along_axis(trials.classes, trials.query_labels, 1)]
    np.testing.assert_array_equal(true, LABELS[query])
    for column in (*trials.query_labels.T, *LABELS[query].T):
        assert chisquare(np.unique(column, return_counts=True)[1]).pvalue > 1e-3


def test_too_little_data():
    with pytest.raises(InputError, match="5 classes, too few for 6 ways"):
        balanced(ways=6)
    named = FeatureSet(np.ones((39, 1)), np.repeat([0, 1], [20, 19]), class_names=["ant", "bee"])
    with pytest.raises(
        InputError, match=r"1 \(bee\) .* 19 examples.* 5 shots \+ 15 queries need 20"
    ):
        balanced(named, ways=2, shots=5, queries=15)


LARGE = FeatureSet(np.ones((3000, 1)), np.arange(3000) % 10)
SMALL = {"ways": 4, "shots": 2, "queries": 5, "episodes": 100, "seed": 3}


def query_counts(protocol, episodes):
    return class_counts(protocol.batch(range(episodes)).query_labels, protocol.ways)


@pytest.mark.parametrize(
    "protocol",
    [
        Dirichlet(data=DATA, concentration=1.0, **SMALL),
        Effective(data=DATA, effective_ways=2, **SMALL),
    ],
)
def test_uneven_episodes_are_disjoint_and_independent_of_their_batch(protocol):
    whole = protocol.draw(range(100))
    for number, (support, query) in enumerate(zip(*whole, strict=True)):
        assert len({*support, *query}) == 8 + protocol.shape[2]
        assert collections.Counter(LABELS[support]) == dict.fromkeys(set(LABELS[support]), 2)
        assert set(LABELS[query]) <= set(LABELS[support])
        alone = protocol.draw(range(number, number + 1))
        np.testing.assert_array_equal(np.hstack(alone)[0], np.r_[support, query])


def test_dirichlet_shares_have_their_beta_marginal_and_can_be_zero():
    protocol = Dirichlet(data=LARGE, concentration=2.0, **{**SMALL, "ways": 5, "queries": 15})
    counts = query_counts(protocol, 4000)
    assert (counts.sum(1) == 75).all()
    unrounded = counts[:, 0] + np.random.default_rng(0).uniform(-0.5, 0.5, 4000)
    assert kstest(unrounded / 75, beta(2, 8).cdf).statistic < 0.03
    assert (counts == 0).any(1).mean() == pytest.approx(0.008, abs=0.005)


def test_shares_are_rounded_by_largest_remainder():
    assert round_shares(np.array([[0.26, 0.37, 0.37], [0.04, 0.48, 0.48]]), 10).tolist() == [
        [2, 4, 4],
        [0, 5, 5],
    ]


def test_dirichlet_refuses_classes_that_only_fit_even_shares():
    tight = FeatureSet(np.ones((100, 1)), np.arange(100) % 5)
    with pytest.raises(InputError, match="has 20 examples, and the smallest classes"):
        Dirichlet(data=tight, concentration=2.0, ways=5, shots=5, queries=15, episodes=1, seed=0)


def test_effective_queries_come_from_a_few_classes_in_any_position():
    counts = query_counts(Effective(data=LARGE, effective_ways=3, **{**SMALL, "ways": 10}), 1000)
    assert np.count_nonzero(counts, axis=1).max() == 3
    assert chisquare(np.count_nonzero(counts, axis=0)).pvalue > 0.01


def test_effective_queries_are_drawn_from_the_pooled_rows():
    protocol = Effective(data=DATA, effective_ways=5, **{**SMALL, "ways": 5})
    drawn = np.bincount(DATA.class_index[protocol.draw(range(500)).query].ravel())
    np.testing.assert_allclose(drawn / drawn.sum(), (DATA.class_sizes - 2) / 70, atol=0.01)


def test_the_whole_task_labels_the_first_fifth_of_each_class():
    (support,), (query,) = Whole(data=DATA, support_fraction=0.2).draw(range(1))
    rows = [np.flatnonzero(label == LABELS) for label in DATA.classes]
    np.testing.assert_array_equal(support, np.concatenate([r[: len(r) // 5] for r in rows]))
    assert sorted([*support, *query]) == list(range(len(LABELS)))


def test_a_new_protocol_gets_its_flags_and_its_place_in_results(monkeypatch, tmp_path, capsys):
    Protocol.registered()
    monkeypatch.setattr(Protocol, "_by_name", dict(Protocol._by_name))

    class FirstOnly(Balanced, name="first_only"):
        """Takes the queries from one class."""

        surplus: int = parameter(default=0, at_least=0, help="More of them.")

        def _query_counts(self, episodes, spare):
            return (np.arange(spare.shape[1]) == 0) * (self.queries + self.surplus) + 0 * spare

    flags = ["--protocol=first_only", "--embeddings=l2", "--classifiers=simpleshot", "--noreport"]
    flags += ["--episodes=2", f"--output_dir={tmp_path}"]
    assert cli.main(["evaluate", *flags, "--surplus=-1"]) == 2
    assert (
        cli.main(["evaluate", *flags, "--surplus=3"]) == cli.main(["evaluate", "--helpfull"]) == 0
    )
    assert "first_only: Takes the queries from one class." in " ".join(
        capsys.readouterr().out.split()
    )
    assert np.load(tmp_path / "episodes.npz")["query"].shape == (2, 18)
    assert '"surplus": 3' in (tmp_path / "results.json").read_text()
