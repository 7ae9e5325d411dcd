import collections

import hypothesis
import numpy as np
import pytest
from hypothesis import strategies as st
from scipy.stats import chisquare

from hubjax import FeatureSet, InputError
from hubjax.episodes import Balanced, Episodes, prepare_trials
from hubjax.episodes.draws import distinct, uniforms

LABELS = np.random.default_rng(0).permutation(np.repeat([7, 42, 1000, -3, 5], [9, 30, 12, 9, 20]))
DATA = FeatureSet(np.ones((len(LABELS), 1)), LABELS)


def balanced(data=DATA, **changes):
    settings = {"ways": 3, "shots": 2, "queries": 4, "episodes": 100, "seed": 0, **changes}
    return Balanced(data, **settings)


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


def test_a_querys_position_says_nothing_about_its_class():
    support, query = balanced().draw(range(3000))
    grouped = np.take_along_axis(query, LABELS[query].argsort(1), 1)
    trials = prepare_trials(Episodes(support, grouped), DATA)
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
