import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from sklearn.metrics import roc_auc_score

import hubjax
from hubjax.classifiers.simpleshot import SimpleShot
from hubjax.cli.tables import format_results
from hubjax.evaluation import make_study
from hubjax.reports import write_report

ID = "none/simpleshot"
METHODS = {"embeddings": "none", "classifiers": "simpleshot", "episodes": 6}
OPEN = {**METHODS, "protocol": "open", "outlier_ways": 3}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("open")


@pytest.fixture
def results(feature_dir, folder):
    return hubjax.evaluate(
        feature_dir, output_dir=folder, save_predictions=True, overwrite=True, **OPEN
    )


def test_accuracy_is_over_inliers_and_detection_over_all(feature_dir, folder, results):
    data, saved = hubjax.load_features(feature_dir), np.load(folder / "episodes.npz")
    for i, (support, query) in enumerate(zip(saved["support"], saved["query"], strict=True)):
        known = np.isin(data.labels[query], data.labels[support])
        right = results.predictions[ID][i] == data.labels[query]
        auroc = roc_auc_score(~known, cdist(data.features[query], data.features[support]).min(1))
        assert results.per_episode[f"{ID}/accuracy"][i] == pytest.approx(100 * right[known].mean())
        assert results.per_episode[f"{ID}/auroc"][i] == pytest.approx(100 * auroc, abs=0.05)
    assert results[ID].auroc == pytest.approx(results.per_episode[f"{ID}/auroc"].mean())
    assert f"{results[ID].aupr:.2f} ± {results[ID].aupr_ci95:.2f}" in format_results(results)


def test_the_saved_episodes_replay(feature_dir, folder, results):
    again = hubjax.evaluate(feature_dir, episode_file=folder / "episodes.npz", **METHODS)
    np.testing.assert_equal(again.per_episode, results.per_episode)
    assert again[ID].protocol["queries"] == 15


def test_a_tuned_sweep_is_reported(feature_dir, tmp_path):
    varied = {"sweep": "shots=1", "tune": "simpleshot.temperature=1,2", "tune_episodes": 6}
    (row,) = hubjax.evaluate(feature_dir, output_dir=tmp_path, **varied, **OPEN).rows
    write_report([tmp_path], tmp_path, formats=["csv"])
    line = pd.read_csv(tmp_path / "tables/open_set_1.csv", index_col=0).loc[ID]
    assert line["AUROC ci95"] == pytest.approx(row.auroc_ci95)
    assert line["Precision at 90% recall"] == pytest.approx(row.precision_at_90_recall)


def test_balance_is_judged_on_the_inliers(feature_dir):
    (note,) = make_study(features=feature_dir, **OPEN | {"classifiers": "tim"}).notes
    assert note == "tim: counts the outliers towards the classes' shares."


class Unsure(SimpleShot):
    def with_novelty(self, z, support_labels, context):
        return self(z, support_labels, context), jnp.full(len(z) - len(support_labels), jnp.nan)


def test_a_score_must_be_finite_only_where_it_is_used(feature_dir):
    unsure = {"classifiers": Unsure()}
    with pytest.raises(hubjax.InputError, match="infinite novelty in episode 0"):
        hubjax.evaluate(feature_dir, **OPEN | unsure)
    (row,) = hubjax.evaluate(feature_dir, queries=24, **METHODS | unsure).rows
    assert (row.auroc, row.aupr, row.precision_at_90_recall) == (None, None, None)
