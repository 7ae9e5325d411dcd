import json
import shutil

import jax
import numpy as np
import pytest

import hubjax
from hubjax import Classified, Classifier, Embedded, Embedding, InputError

CHEAP = {"embeddings": "cl2", "classifiers": "laplacianshot", "episodes": 16, "batch_size": 8}
LAMBDAS = [0.0, 0.5, 8.0]


def test_a_sweep_equals_separate_runs(feature_dir, tmp_path):
    sweep = ["laplacianshot.lam=9", "laplacianshot.lam=0, 0.5", "shots=1,2"]
    swept = hubjax.evaluate(feature_dir, sweep=sweep, output_dir=tmp_path, **CHEAP)
    assert len(swept.rows) == 4
    for row in swept.rows:
        lam, shots = row.swept.values()
        assert row.id == f"cl2/laplacianshot laplacianshot.lam={lam} shots={shots}"
        episodes, parameters = tmp_path / f"episodes-shots{shots}.npz", {"laplacianshot.lam": lam}
        alone = hubjax.evaluate(feature_dir, episode_file=episodes, parameters=parameters, **CHEAP)
        assert (row.accuracy, row.protocol["shots"]) == (alone.rows[0].accuracy, shots)


def test_a_sweep_compiles_once_and_shares_the_embedding(feature_dir):
    traces, calls = [], []

    class Counted(Embedding):
        def __call__(self, x, support_labels, context):
            jax.debug.callback(lambda _: calls.append(None), x[0, 0])
            return Embedded(x)

    class Traced(Classifier):
        bias: float = 0.0

        def __call__(self, z, support_labels, context):
            traces.append(None)
            found = Classifier.named("simpleshot")(z, support_labels, context).probabilities
            return Classified(found.at[:, 0].add(self.bias))

    methods = {"embeddings": Counted(), "classifiers": Traced()}
    rows = hubjax.evaluate(feature_dir, sweep={"Traced.bias": [0, 2, 3]}, **CHEAP | methods).rows
    assert (len(traces), len(calls)) == (1, 16)
    assert rows[0].accuracy > rows[1].accuracy == 20


def test_tuning_picks_on_val_reports_on_test_and_records_both(feature_dir, tmp_path):
    grid = {"laplacianshot.lam": LAMBDAS}
    tuned = hubjax.evaluate(feature_dir, tune=grid, tune_episodes=16, output_dir=tmp_path, **CHEAP)
    on_val, on_test = (
        [row.accuracy for row in hubjax.evaluate(feature_dir, split=s, sweep=grid, **CHEAP).rows]
        for s in ("val", "test")
    )
    best = int(np.argmax(on_val))
    assert tuned["cl2/laplacianshot"].accuracy == on_test[best]
    saved = json.loads((tmp_path / "results.json").read_text())
    (choice,) = saved["tuning"]
    assert choice["chosen"] == saved["results"][0]["tuned"] == {"laplacianshot.lam": LAMBDAS[best]}
    assert [tried["accuracy"] for tried in choice["candidates"]] == pytest.approx(on_val)


def test_each_classifier_gets_its_own_tuned_embedding(feature_dir):
    class Flip(Embedding):
        sign: float = 1.0

        def __call__(self, x, support_labels, context):
            return Embedded((x - x.mean(0)).at[5:].multiply(self.sign))

    class Contrary(Classifier):
        def __call__(self, z, support_labels, context):
            return Classifier.named("simpleshot")(z.at[5:].multiply(-1), support_labels, context)

    methods = {"embeddings": Flip(), "classifiers": ["simpleshot", Contrary()]}
    rows = hubjax.evaluate(
        feature_dir, tune="Flip.sign=-1,1", tune_episodes=16, **CHEAP | methods
    ).rows
    assert [(row.id, row.embedding_id) for row in rows] == [
        ("Flip/simpleshot", "Flip Flip.sign=1.0"),
        ("Flip/Contrary", "Flip Flip.sign=-1.0"),
    ]
    assert rows[0].accuracy == rows[1].accuracy


def test_tuning_never_sees_the_rows_that_are_reported(feature_dir, tmp_path):
    for split in ("val", "test"):
        shutil.copy(feature_dir / "test.npz", tmp_path / f"{split}.npz")
    for source, split in ((tmp_path, "test"), (feature_dir, "val")):
        with pytest.raises(InputError, match="the very rows"):
            hubjax.evaluate(source, split=split, tune="laplacianshot.lam=0,1", **CHEAP)
