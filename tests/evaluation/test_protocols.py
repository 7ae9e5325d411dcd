import warnings

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import accuracy_score, balanced_accuracy_score

import hubjax
from hubjax.evaluation import make_study
from tests.helpers import blobs

UNEVEN = hubjax.FeatureSet(*blobs([250, 100, 50, 25], noise=2))


def test_the_whole_task_reports_mean_and_per_class_accuracy(tmp_path):
    results = hubjax.evaluate(
        UNEVEN, protocol="whole", embeddings="l2", save_predictions=True, output_dir=tmp_path
    )
    truth = UNEVEN.labels[np.load(tmp_path / "episodes.npz")["query"][0]]
    for row in results.rows:
        (guess,) = results.predictions[row.id]
        assert row.accuracy == pytest.approx(100 * accuracy_score(truth, guess))
        assert row.per_class_accuracy == pytest.approx(100 * balanced_accuracy_score(truth, guess))
        assert row.accuracy > 70
        assert row.ci95 is None


def test_a_prior_reaches_each_class_by_its_label():
    settings = {"protocol": "whole", "embeddings": "l2", "classifiers": "siamese"}
    with pytest.warns(UserWarning, match="siamese: assumes balanced queries"):
        plain = hubjax.evaluate(UNEVEN, **settings)
    with warnings.catch_warnings(action="error", category=UserWarning):
        informed = hubjax.evaluate(UNEVEN, class_prior="3:1,2:2,1:4,0:10", **settings)
    assert informed.rows[0].accuracy > plain.rows[0].accuracy + 20


@pytest.mark.parametrize(
    ("protocol", "warned"), [("balanced", False), ("dirichlet", True), ("effective", True)]
)
def test_only_a_broken_assumption_is_warned_about(feature_dir, protocol, warned):
    study = make_study(features=feature_dir, classifiers="all", protocol=protocol)
    warning = "ilpc, oblique, protolp, ptmap, siamese, tim: assumes balanced queries"
    assert any(note.startswith(warning) for note in study.notes) == warned


def test_all_skips_what_cannot_run_and_says_so():
    study = make_study(embeddings="all")
    assert {
        row.group for row in study.plans[0].variants
    } == hubjax.Embedding.registered().keys() - {"tcpr"}
    assert study.notes[0].startswith("tcpr is skipped: it needs base features")


def test_differences_are_paired_and_the_ranking_counts_wins(feature_dir):
    settings = {"embeddings": "none,cl2", "protocol": "dirichlet", "episodes": 200}
    results = hubjax.evaluate(feature_dir, **settings)
    accuracy = {row.id: results.per_episode[f"{row.id}/accuracy"] for row in results.rows}
    row = results["cl2/laplacianshot"]
    interval = stats.ttest_rel(accuracy[row.id], accuracy["cl2/simpleshot"]).confidence_interval()
    assert row.baseline == "cl2/simpleshot"
    assert row.difference == pytest.approx(np.mean(interval))
    assert row.difference_ci95 == pytest.approx((interval.high - interval.low) / 2, rel=0.02)
    wins = [
        stats.ttest_rel(accuracy[f"cl2/{c}"], accuracy[f"none/{c}"], alternative="greater").pvalue
        for c in ("simpleshot", "laplacianshot")
    ]
    assert results.ranking[1].score == np.mean(np.array(wins) < 0.05) > 0
    assert hubjax.evaluate(feature_dir, baseline=row.id, **settings)[row.id].difference == 0


def test_base_features_can_come_from_another_set(feature_dir):
    results = hubjax.evaluate(
        UNEVEN, base_features=feature_dir, embeddings="cl2", ways=3, episodes=2
    )
    assert results.data["base"]["source"] == str(feature_dir / "train.npz")


@pytest.mark.parametrize(
    ("settings", "note"),
    [
        ({"concentration": 0.5}, "concentration: no effect under protocol=balanced"),
        ({"protocol": "whole", "shots": 5}, "shots: no effect under protocol=whole"),
        ({"parameters": {"nohub.rank": 8}}, "rank: no effect with solver=adam"),
        (
            {"embeddings": hubjax.Embedding.named("nohub"), "parameters": {"nohub.alpha": 0.9}},
            "settings of nohub have no effect",
        ),
        ({"published": "nohub/cub_wrn", "shots": 3}, "no figures for this protocol"),
        ({"split": "train"}, "the very rows that are evaluated"),
    ],
)
def test_a_setting_that_does_not_apply_is_named(feature_dir, settings, note):
    (found,) = make_study(features=feature_dir, **settings).notes
    assert note in found


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_power_refuses_negative_features_unless_told_and_all_skips_it(feature_dir):
    with pytest.raises(hubjax.InputError, match=r"negative. Set power.signed=true"):
        hubjax.evaluate(feature_dir, embeddings="power")
    with pytest.raises(hubjax.InputError, match="negative"):
        hubjax.embed([[1.0, 2]], [0], [[1, -1]], embedding="power")
    skipped = make_study(features=feature_dir, embeddings="all").notes[0]
    assert skipped.startswith("power is skipped: some features are negative")
    signed = {"embeddings": "power", "parameters": {"power.signed": True}, "episodes": 4}
    assert hubjax.evaluate(feature_dir, classifiers="simpleshot", **signed).rows[0].accuracy > 30
