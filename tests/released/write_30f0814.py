"""Writes `30f0814/`. It runs only against commit 30f0814, whose files the samples pin:

    PYTHONPATH=CHECKOUT_OF_30f0814 python tests/released/write_30f0814.py

Never write them again with a later commit; a later release adds a folder of its own.
"""

import contextlib
import functools
import inspect
import json
import os
import pickle
import re
import shutil
from pathlib import Path
from unittest import mock

import numpy as np
from PIL import Image

import hubjax
from hubjax import backbones, cli
from hubjax.evaluation import Settings, make_study
from hubjax.parameters import parameters_of
from hubjax.training.learner import Learner
from tests.helpers import blobs, episode

RUN = {
    "features": "features",
    "embeddings": "cl2,pca",
    "classifiers": "simpleshot,laplacianshot",
    "ways": 3,
    "queries": 4,
    "episodes": 12,
    "batch_size": 2,
    "save_predictions": True,
    "tune": "laplacianshot.lam=0.1,1",
    "tune_episodes": 4,
}
TRAIN = [
    *("train", "--images=images", "--backbone=conv4", "--image_size=16", "--batch_size=8"),
    *("--epochs=2", "--learning_rate=0.001", "--validate_every=0"),
]
EXTRACT = ["extract", "--images=images", "--weights=training", "--output_dir=extracted"]
FINGERPRINTED = [
    {"embeddings": "all", "classifiers": "all"},
    {"protocol": "dirichlet", "concentration": 1.5, "shots": 2, "seed": 3},
    {"protocol": "effective", "effective_ways": 2},
    {"protocol": "whole", "class_prior": "0:1,1:2,2:3,3:4,4:5"},
    {"episode_file": "finished/episodes.npz"},
    {"sweep": ["ways=2,3", "nohub.alpha=0.1,0.3"], "tune": "laplacianshot.lam=0.1,1"},
]


def write_inputs():
    Path("features").mkdir()
    for seed, split in enumerate(("train", "val", "test")):
        features, labels = blobs([30] * 5, 12, seed=seed, noise=1.5)
        np.savez_compressed(f"features/{split}", features=np.float16(abs(features)), labels=labels)
    rng = np.random.default_rng(0)
    for label in ("ash", "birch"):
        Path("images", label).mkdir(parents=True)
        for i in range(4):
            pixels = rng.integers(0, 256, (4, 4, 3), np.uint8)
            Image.fromarray(pixels).save(f"images/{label}/{i}.png")


def write_results():
    results = hubjax.evaluate(output_dir="finished", **RUN)
    assert cli.main(["report", "finished", "--formats=md"]) == 0
    done = []

    def stop(count):
        done.append(count)
        if sum(done) >= 10:
            raise KeyboardInterrupt

    with contextlib.suppress(KeyboardInterrupt):
        hubjax.evaluate(output_dir="interrupted", progress=stop, **RUN)
    return results


def write_training():
    assert cli.main([*TRAIN, "--output_dir=whole"]) == 0
    final = np.asarray(backbones.load_backbone(None, "whole").network.conv1[0].kernel[...])
    shutil.rmtree("whole")

    def interrupt(self, number, *batch, step=Learner.step):
        if number == 1:
            raise KeyboardInterrupt
        return step(self, number, *batch)

    with mock.patch.object(Learner, "step", interrupt):
        assert cli.main([*TRAIN, "--output_dir=training"]) == 130
    with mock.patch("hubjax.extraction.feature_folder.json.dumps", without_machine_paths):
        assert cli.main(EXTRACT) == 0
    return final


def without_machine_paths(value, dumps=json.dumps, **options):
    return dumps(value, **options).replace(f"{Path.cwd()}/", "")


def write_pickles(results):
    x, labels, _ = episode([2, 3, 2], [9, 8, 7], 12)
    names = np.array(["ash", "birch", "cedar"])[labels]
    prior = {"ash": 9, "birch": 8, "cedar": 7}
    method = hubjax.Embedding.named("nohub_s", alpha=0.25)
    estimators = {
        "default": hubjax.TransductiveClassifier(),
        "nohub_s_siamese": hubjax.TransductiveClassifier(
            method,
            "siamese",
            parameters={"siamese.lam": 8},
            base_features="features",
            class_prior=prior,
            seed=5,
        ),
    }
    expected = {"support": x[:7], "support_labels": names, "query": x[7:]}
    for name, estimator in estimators.items():
        expected[name] = estimator.fit(x[:7], names).predict_proba(x[7:])
    steps = hubjax.Diagnostics(np.int32(3))
    objects = {
        **estimators,
        "results": results,
        "feature_set": hubjax.load_features("features"),
        "small_objects": {
            "methods": [
                m() for k in (hubjax.Embedding, hubjax.Classifier) for m in k.registered().values()
            ],
            "context": hubjax.Context(ways=3, prior=np.arange(3.0)),
            "embedded": hubjax.Embedded(x[:2], steps),
            "classified": hubjax.Classified(np.eye(2), steps),
            "hubness": hubjax.hubness.measure_hubness(x),
            "graph": hubjax.laplacian.neighbour_graph(x, sparse=True),
            "preprocessing": backbones.load_backbone("conv4", "random").preprocessing,
        },
    }
    for name, value in objects.items():
        Path(f"{name}.pickle").write_bytes(pickle.dumps(value, 4))
    return expected


def signature(function):
    def plain(default):
        return "required" if default is inspect.Parameter.empty else repr(default)

    found = inspect.signature(function).parameters.values()
    return [f"{p.name} {p.kind.name} {plain(p.default)}" for p in found]


def interface():
    page = (Path(hubjax.__file__).parents[1] / "docs/api.md").read_text()
    names = set(re.findall(r"`hubjax\.([\w.]*\w)", page))
    current = None
    for module, function in re.findall(r"^\| (?:`hubjax\.(\w+)` )?\| `(\w+)\(", page, re.M):
        current = module or current
        names.add(f"{current}.{function}")
    names |= {f"TransductiveClassifier.{m}" for m in ("fit", "predict", "predict_proba")}
    names |= {f"{k}.{m}" for k in ("Embedding", "Classifier") for m in ("named", "registered")}
    names |= {"Context.class_shares", "Classified.labels"}
    values = {name: functools.reduce(getattr, name.split("."), hubjax) for name in sorted(names)}
    return {
        "names": {
            name: signature(value) if callable(value) and name != "InputError" else None
            for name, value in values.items()
        },
        "settings": list(parameters_of(Settings)),
        "flags": {
            command: {
                spec.name: [spec.kind and spec.kind.__name__, spec.default, *spec.choices]
                for _, specs in module.flag_set()._groups
                for spec in specs
            }
            for command, module in cli._COMMANDS.items()
        },
    }


def main():
    (folder := Path(__file__).resolve().with_name("30f0814")).mkdir()
    os.chdir(folder)
    write_inputs()
    expected = write_pickles(write_results())
    np.savez_compressed("expected", trained_kernel=write_training(), **expected)
    studies = [make_study(Settings(features="features", **s)) for s in FINGERPRINTED]
    commands = {"run": RUN, "train": TRAIN, "extract": EXTRACT}
    commands["fingerprints"] = dict(
        zip((s.fingerprint for s in studies), FINGERPRINTED, strict=True)
    )
    Path("commands.json").write_text(json.dumps(commands, indent=1) + "\n")
    text = json.dumps(interface(), indent=1)
    text = re.sub(r"\[\s+(.*?)\s+\]", lambda m: f"[{' '.join(m[1].split())}]", text, flags=re.S)
    Path("interface.json").write_text(text + "\n")
    for lock in folder.rglob(".lock"):
        lock.unlink()
    for receipt in folder.rglob("commit_success.txt"):
        receipt.write_text(receipt.read_text().replace(f"{folder}/", ""))


if __name__ == "__main__":
    main()
