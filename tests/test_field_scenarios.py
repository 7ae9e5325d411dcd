"""What users of other few-shot libraries have tripped over, each as they would meet it here.

Scenarios that are part of a wider promise are tested with it: one query, query order, uneven
queries and all protocols for every method in test_contract.py;
hubness from distances and lists in test_hubness.py;
failed downloads in features/test_loading.py; the README's figures in cli/test_evaluate.py;
checkpoints and preprocessing in backbones/ and cli/test_extract.py; negative features in
evaluation/test_protocols.py; PT-MAP's priors in classifiers/test_kmeans_family.py.
"""

import json
import tracemalloc

import jax
import numpy as np
import pandas as pd
import pytest

import hubjax
from hubjax import Classified, Classifier, FeatureSet, InputError, TransductiveClassifier, cli
from tests.helpers import blobs, context, episode, half_interval, unit

CHEAP = {"embeddings": "l2", "classifiers": "simpleshot", "episodes": 4}
CHEAP_FLAGS = [f"--{name}={value}" for name, value in CHEAP.items()] + ["--noreport"]
EASY_DATA = FeatureSet(*blobs([25] * 6, noise=0.1))

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def episodes_of(data, folder, **settings):
    hubjax.evaluate(data, output_dir=folder, overwrite=True, **{**CHEAP, **settings})
    with np.load(folder / "episodes.npz") as saved:
        return saved["support"], saved["query"]


def test_accuracy_is_not_matched_to_the_true_labels():
    class OffByOne(Classifier):
        def __call__(self, z, support_labels, context):
            right = Classifier.named("simpleshot")(z, support_labels, context)
            return Classified(jax.numpy.roll(right.probabilities, 1, axis=1))

    results = hubjax.evaluate(EASY_DATA, **{**CHEAP, "classifiers": ["simpleshot", OffByOne()]})
    assert [row.accuracy for row in results.rows] == [100, 0]


def test_one_command_on_uneven_classes_states_and_records_everything(tmp_path, capsys):
    features, labels = blobs(range(20, 50, 3))
    np.savez(tmp_path / "mine.npz", features=features, labels=labels)
    flags = [f"--features={tmp_path}/mine.npz", f"--output_dir={tmp_path}/out", "--seed=3"]
    assert cli.main(["evaluate", *flags, *CHEAP_FLAGS]) == 0
    assert (
        "5-way 1-shot, balanced, 15 queries a class, 4 episodes, seed 3" in capsys.readouterr().out
    )
    saved = json.loads((tmp_path / "out/results.json").read_text())
    assert (saved["settings"]["seed"], saved["settings"]["split"]) == (3, "test")
    assert saved["data"]["fingerprint"] == FeatureSet(features, labels).summary()["fingerprint"]
    features[0, 0] += 1
    assert saved["data"]["fingerprint"] != FeatureSet(features, labels).summary()["fingerprint"]


@pytest.mark.parametrize(
    ("sizes", "settings", "message"),
    [
        ([25, 25, 19, 25, 25], {"shots": 5}, "Class 2 .* 19 examples, but 5 shots . 15 queries"),
        ([20] * 5, {"shots": 5, "queries": 16}, "20 examples, but 5 shots . 16 queries need 21"),
        ([25, 25], {}, "2 classes, too few for 5 ways"),
        ([], {}, r"shape \(examples, dimensions\), not \(0, 24\)"),
    ],
)
def test_too_little_data_is_explained_and_never_truncated(sizes, settings, message):
    labels = np.repeat(np.arange(len(sizes)), sizes)
    with pytest.raises(InputError, match=message):
        hubjax.evaluate({"features": np.ones((len(labels), 24)), "labels": labels}, **settings)


@pytest.mark.parametrize(
    ("ways", "size", "queries"), [(2, 16, 15), (4, 4, 1), (16, 4, 3), (20, 4, 3)]
)
def test_few_and_many_ways_and_more_neighbours_than_points(ways, size, queries):
    method = Classifier.named("laplacianshot", neighbours=9, lam=0.1)
    data = FeatureSet(*blobs([size] * ways, noise=0.1))
    results = hubjax.evaluate(data, ways=ways, queries=queries, **{**CHEAP, "classifiers": method})
    assert results.rows[0].accuracy == 100


@pytest.mark.parametrize("names", [[7, 42, 1000, 10**12, 2**62], list("edcba")])
def test_episodes_and_predictions_keep_the_users_rows_and_labels(tmp_path, names):
    features, classes = blobs([25] * 5, noise=0.1)
    data = FeatureSet(features, np.array(names)[classes])
    _, query = episodes_of(data, tmp_path, save_predictions=True)
    predicted = np.load(tmp_path / "predictions.npz")["l2/simpleshot"]
    np.testing.assert_array_equal(predicted, data.labels[query])


def test_unlabelled_queries_of_any_counts_get_labels_and_probabilities():
    x, labels, truth = episode([2] * 5, [40, 20, 10, 5, 0], noise=0.5)
    before, fitted = x.copy(), TransductiveClassifier().fit(x[:10], labels)
    assert fitted.score(x[10:], truth) > 0.9
    np.testing.assert_allclose(fitted.predict_proba(x[10:]).sum(1), 1, atol=1e-12)
    assert fitted.predict(x[10:11]) == truth[0]
    with pytest.raises(ValueError, match="Reshape your data"):
        fitted.predict(x[10])
    np.testing.assert_array_equal(x, before)


def test_cl2_subtracts_the_mean_that_it_says():
    found = hubjax.embed([[4, 5]], [0], [[1, 3]], embedding="cl2", base_features=[[0, 0], [2, 2]])
    np.testing.assert_allclose(found, [[0.6, 0.8], [0, 1]], atol=1e-6)


@pytest.mark.slow
def test_a_thousand_ways_one_query_at_a_time():
    x, labels = blobs([2] * 1000, noise=0.1)
    fitted = TransductiveClassifier().fit(x[::2], labels[::2])
    assert fitted.predict(x[[1]]) == 0
    tracemalloc.start()
    found = [fitted.predict(x[[row]])[0] for row in range(1, 2000, 500)]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found == list(range(0, 1000, 250))
    assert peak < 10 * x.nbytes


def test_arrays_dictionaries_and_parquet_agree(tmp_path):
    x, labels = blobs([25] * 6, noise=2)
    pd.DataFrame({"embedding": list(x), "class_name": labels}).to_parquet(tmp_path / "x.parquet")
    by_class = {label: x[labels == label] for label in range(6)}
    sources = (FeatureSet(x, labels), by_class, tmp_path / "x.parquet")
    (accuracy,) = {hubjax.evaluate(source, **CHEAP).rows[0].accuracy for source in sources}
    assert 20 < accuracy < 100


@pytest.mark.parametrize("dimensions", [384, 768, 1024])
def test_signed_half_precision_features_of_transformers(dimensions):
    x, labels, truth = episode([1] * 4, [8] * 4, dimensions)
    x = (300 * x).astype(np.float16)  # Their squares are beyond float16.
    assert TransductiveClassifier().fit(x[:4], labels).score(x[4:], truth) == 1


def test_gradients_flow_through_an_embedding_and_a_classifier():
    x, labels, truth = episode([1] * 4, [8] * 4, noise=2)

    @jax.jit
    @jax.value_and_grad
    def loss(x):
        z = hubjax.Embedding.named("nohub", steps=3)(x, labels, context(4)).points
        p = Classifier.named("simpleshot")(z, labels, context(4)).probabilities
        return -jax.numpy.log(p[np.arange(32), truth]).mean()

    value, gradient = loss(x)
    assert loss(x - 0.01 * unit(np.ravel(gradient)).reshape(x.shape))[0] < value


def test_a_plain_baseline_runs_by_default_and_differences_are_paired():
    data = FeatureSet(*blobs([25] * 6, noise=2))
    (plan,) = hubjax.evaluation.make_study().plans
    assert plan.baseline == "cl2/simpleshot"
    results = hubjax.evaluate(data, **{**CHEAP, "embeddings": "cl2,l2"})
    gain = np.subtract(*(results.per_episode[f"{e}/simpleshot/accuracy"] for e in ("l2", "cl2")))
    assert results["l2/simpleshot"].difference_ci95 == pytest.approx(half_interval(gain))


@pytest.mark.parametrize("protocol", ["balanced", "dirichlet", "effective", "whole"])
def test_no_support_is_a_query(tmp_path, protocol):
    for rows in np.hstack(episodes_of(EASY_DATA, tmp_path, protocol=protocol)):
        assert len(set(rows)) == len(rows)


def test_dirichlet_counts_add_up_may_be_zero_and_repeat(tmp_path):
    data = FeatureSet(*blobs([80] * 6))
    settings = {"protocol": "dirichlet", "concentration": 0.3}
    first, again = (episodes_of(data, tmp_path, **settings)[1] for _ in range(2))
    np.testing.assert_array_equal(first, again)
    assert first.shape == (4, 75)
    assert min(len(set(labels)) for labels in data.labels[first]) < 5


def test_any_number_of_classes_may_occur_and_the_method_is_not_told(tmp_path):
    told = set()

    class Spy(Classifier):
        def __call__(self, z, support_labels, context):
            told.add((context.ways, context.prior))
            return Classifier.named("simpleshot")(z, support_labels, context)

    data = FeatureSet(*blobs([25] * 3))
    for present in (1, 2, 3):
        settings = {"protocol": "effective", "effective_ways": present, "classifiers": Spy()}
        _, query = episodes_of(data, tmp_path, **settings)
        assert {len(set(labels)) for labels in data.labels[query]} == {present}
    assert told == {(3, None)}


def test_the_quick_start_needs_no_network_and_no_writable_folder(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delattr("socket.socket")
    (tmp_path / "results").write_text("Permissions do not stop root; a file in the way does.")
    assert cli.main(["evaluate", *CHEAP_FLAGS]) == 0
    printed = capsys.readouterr()
    assert "l2/simpleshot" in printed.out
    assert "nothing will be saved" in printed.err
