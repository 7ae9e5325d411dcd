"""Saved figures are reused only if their episodes still give them."""

import numpy as np
import pytest

import hubjax
from hubjax import InputError
from hubjax.evaluation import make_study, runner
from hubjax.evaluation.measurements import Measurements, RowMeasurements
from hubjax.evaluation.saved.repeating import episodes_to_repeat, first_change

pytestmark = pytest.mark.usefixtures("own_registry")

PLUGIN = """
import numpy as np
import hubjax
from hubjax.episodes.balanced import Balanced


class Learned(hubjax.Embedding, name="learned"):
    def __call__(self, x, support_labels, context):
        return hubjax.Embedded(x @ np.load("weights.npy"))


class Listed(Balanced, name="listed"):
    def draw(self, episodes):
        support, query = super().draw(episodes)
        swapped = np.isin(episodes, np.load("swapped.npy"))
        support[swapped] = support[swapped, ::-1]
        return support, query
"""
WEIGHTS = np.eye(24, dtype=np.float32) / 20


@pytest.fixture
def run(feature_dir, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text(PLUGIN)
    np.save("weights.npy", WEIGHTS)
    np.save("swapped.npy", [])

    def run(**changes):
        methods = {"plugin": "mine.py", "embeddings": "learned", "classifiers": "simpleshot"}
        sizes = {"episodes": 20, "batch_size": 4, "output_dir": "out"}
        return hubjax.evaluate(feature_dir, **methods | sizes | changes)

    return run


def stop(_):
    raise KeyboardInterrupt


@pytest.mark.parametrize("episodes", [20, 40])
def test_a_changed_checkpoint_is_neither_reused_nor_blended(run, tmp_path, episodes):
    first = run()
    assert run().rows == first.rows
    saved = (tmp_path / "out/results.json").read_bytes()
    np.save("weights.npy", WEIGHTS * (np.arange(24) < 6))
    with pytest.raises(InputError, match=r"learned/simpleshot .* in episode \d+, its accuracy was"):
        run(episodes=episodes)
    assert (tmp_path / "out/results.json").read_bytes() == saved
    assert run(overwrite=True).rows[0].accuracy < first.rows[0].accuracy - 5


def test_a_change_that_moves_no_prediction_is_seen_too(run):
    run()
    np.save("weights.npy", 2 * WEIGHTS)
    with pytest.raises(InputError, match="probability of the true class"):
        run()


def test_an_interrupted_run_is_checked_and_overwrite_starts_it_anew(run):
    with pytest.raises(KeyboardInterrupt):
        run(progress=stop)
    np.save("weights.npy", WEIGHTS * (np.arange(24) < 6))
    with pytest.raises(InputError, match="cannot be reused"):
        run()
    np.testing.assert_equal(run(overwrite=True).per_episode, run(output_dir=None).per_episode)


def test_a_protocol_that_draws_one_episode_differently_is_refused(run):
    run(protocol="listed")
    np.save("swapped.npy", [10])  # Not among those that are computed again.
    with pytest.raises(InputError, match="episode 10: the protocol listed now draws other rows"):
        run(protocol="listed", episodes=40)


def test_results_without_true_probabilities_grow(run, tmp_path):
    run()
    arrays = np.load(path := tmp_path / "out/per_episode.npz")
    np.savez(path, **{k: v for k, v in arrays.items() if "true_probability" not in k})
    found = run(episodes=24).per_episode["learned/simpleshot/true_probability"]
    assert np.isnan(found).tolist() == [True] * 20 + [False] * 4


@pytest.mark.parametrize(
    ("changes", "by_rounding", "is_refused"),
    [
        ([0.01] * 16, 0, False),
        ([4] * 4 + [0] * 12, 0, False),
        ([1.3] * 5 + [0] * 11, 0, True),
        ([1.3] * 16, 1, False),
        ([4] * 16, 1, True),
    ],
)
def test_what_rounding_explains_is_no_change(
    feature_dir, monkeypatch, changes, by_rounding, is_refused
):
    (plan,) = make_study(features=feature_dir, embeddings="l2", classifiers="simpleshot").plans

    def measured(accuracy):
        row = RowMeasurements(accuracy=accuracy, true_probability=np.zeros(16))
        return Measurements(rows={"l2/simpleshot": row})

    def compute(_, features, __):
        is_nudged = (features != plan.data.features.features).all()
        return measured(np.add(changes, by_rounding * is_nudged))

    monkeypatch.setattr(runner, "compute_locally", compute)
    assert bool(first_change(plan, measured(np.zeros(16)))) == is_refused


def test_few_large_episodes_are_repeated():
    assert episodes_to_repeat(1000, points=100) == [range(8), range(992, 1000)]
    assert episodes_to_repeat(1000, points=20_000) == [range(1), range(999, 1000)]
    assert episodes_to_repeat(10, points=100) == [range(10)]
