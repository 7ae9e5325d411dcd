"""Writes `c5fb762/`. It runs only against that commit, whose files the samples pin:

    PYTHONPATH=CHECKOUT_OF_c5fb762 python tests/released/write_c5fb762.py

Never write them again with a later commit; a later release adds a folder of its own.
"""

import functools
import importlib
import inspect
import json
import os
import pickle
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd

import hubjax
import hubjax.backbones
from hubjax import cli
from tests.helpers import blobs, episode, named_episode

HERE = Path(__file__).resolve().parent
NETWORK = ["--backbone=conv4", "--weights=random", "--resize=16", "--crop=16"]
TREES = np.array(["ash", "birch", "cedar"])


def estimators():
    """Yields a name, a fitted estimator, and the rows that it is asked about."""
    x, labels, _ = episode([8, 7, 8], [9, 8, 7], 40)
    support, query = x[:23], x[23:]
    base = hubjax.FeatureSet(*blobs([6] * 8, 40, seed=9))
    titles = [f"column {i}" for i in range(40)]

    table = hubjax.TransductiveClassifier(unknown="none", reject_rate=0.1, base_features=base)
    table.fit(pd.DataFrame(support, columns=titles), TREES[labels])
    yield "table", table, pd.DataFrame(query, columns=titles)

    partly = hubjax.TransductiveClassifier("cl2", "laplacianshot", unlabelled=-1)
    yield "partly_labelled", partly.fit(x[:35], np.r_[10 * labels, [-1] * 12]), x[35:]

    methods = hubjax.TransductiveClassifier(
        hubjax.Embedding.named("nohub_s", alpha=0.25),
        "siamese",
        parameters={"siamese.lam": 8},
        class_prior={0: 9, 1: 8, 2: 7},
        seed=5,
    )
    yield "methods", methods.fit(support, labels), query

    support, labels, query, _, names = named_episode([2, 2, 0], [6, 6, 6], 40)
    named = hubjax.TransductiveClassifier(
        classifier="zero_shot", class_features=hubjax.FeatureSet(names, TREES)
    )
    yield "named", named.fit(support, TREES[labels]), query


def write_estimators():
    expected = {}
    for name, estimator, query in estimators():
        Path(f"{name}.pickle").write_bytes(pickle.dumps(estimator, 4))
        estimator.save(f"{name}.model")
        expected[f"{name}/query"] = np.asarray(query)
        expected[f"{name}/labels"] = np.array(estimator.predict(query).tolist())
        expected[f"{name}/probabilities"] = estimator.predict_proba(query)
        if hasattr(estimator, "transduction_"):
            expected[f"{name}/transduction"] = estimator.transduction_
        if name == "table":
            objects = {
                "accuracy": estimator.estimate_accuracy(query),
                "doubts": estimator.doubtful_supports(query),
            }
    np.savez_compressed("expected", **expected)
    Path("table.csv").write_text("name,label,a,b\nfirst,ash,1,2\nsecond,birch,3,4\n")
    objects["feature_set"] = hubjax.load_features("table.csv")
    Path("table.csv").unlink()
    Path("small_objects.pickle").write_bytes(pickle.dumps(objects, 4))


def write_review():
    x, labels, _ = episode([8, 7, 8], [9, 8, 7], 40)
    labels[0], x[10] = 2, x[9]
    Path("changes.csv").write_text("name,label\nrow 3,elm\nsupport:1,birch\n")
    estimator = hubjax.TransductiveClassifier().fit(x[:23], TREES[labels])
    names = [f"row {i}" for i in range(24)]
    review = estimator.review(x[23:], names, corrections="changes.csv", suggest=2)
    Path("changes.csv").unlink()
    shown = {"table": list(review.table()), "doubts": tuple(review.doubts), "page": review.page()}
    shown["page"] = re.search(r'type="application/json"[^>]*>(.*?)</script>', shown["page"], re.S)[1]
    Path("review.pickle").write_bytes(pickle.dumps((review, shown), 4))


def write_sorted_images():
    shutil.copytree(HERE / "30f0814/images", "images")
    inputs = ["--support=images", "--query=images", "--classifier=simpleshot", "--nocheck"]
    outputs = ["--sort_into=sorted", "--sort_as=copy", "--save_model=images.model"]
    assert cli.main(["predict", *inputs, *outputs, *NETWORK, "--cache_dir="]) == 0
    Path("predictions.csv").unlink()
    # The record has absolute paths. The test puts its own folder in the place of this word.
    record = Path("sorted/.sorted.json")
    record.write_text(record.read_text().replace(str(Path.cwd()), "FOLDER"))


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
    own = [name for name in vars(hubjax.TransductiveClassifier) if name[0] != "_"]
    names |= {f"TransductiveClassifier.{name}" for name in own if not name.startswith("set_")}
    names |= {f"{k}.{m}" for k in ("Embedding", "Classifier") for m in ("named", "registered")}
    names |= {"Context.class_shares", "Classified.labels", "NoHub.with_loss"}
    values = {name: functools.reduce(getattr, name.split("."), hubjax) for name in sorted(names)}
    commands = {name: importlib.import_module(f"hubjax.cli.{name}") for name in cli._COMMANDS}
    return {
        "names": {
            name: signature(value) if callable(value) and name != "InputError" else None
            for name, value in values.items()
        },
        "flags": {
            name: {
                spec.name: [spec.kind and spec.kind.__name__, spec.default, *spec.choices]
                for _, specs in module.flag_set()._groups
                for spec in specs
            }
            for name, module in commands.items()
        },
    }


def main():
    (HERE / "c5fb762").mkdir()
    os.chdir(HERE / "c5fb762")
    write_estimators()
    write_review()
    write_sorted_images()
    text = json.dumps(interface(), indent=1)
    text = re.sub(r"\[\s+(.*?)\s+\]", lambda m: f"[{' '.join(m[1].split())}]", text, flags=re.S)
    Path("interface.json").write_text(text + "\n")


if __name__ == "__main__":
    main()
