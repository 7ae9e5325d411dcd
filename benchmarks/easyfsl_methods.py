"""Prints easyfsl's ms per 5-way 5-shot episode as JSON. It may run in an environment of its own."""

import json
import sys
import time
from pathlib import Path

import numpy as np
import torch
from easyfsl import methods


def main(folder: Path) -> None:
    """Times the classifiers that both libraries have, with the settings of ours, on cl2 points."""
    test, base = np.load(folder / "test.npz"), np.load(folder / "train.npz")["features"]
    centred = torch.tensor(test["features"] - base.mean(0, dtype=np.float32))
    points, labels = torch.nn.functional.normalize(centred), test["labels"]
    raw = torch.tensor(test["features"], dtype=torch.float32)
    raw = torch.nn.functional.normalize(raw, p=1)  # Its PT-MAP takes the root, of unit length then.
    rng, support_labels = np.random.default_rng(0), torch.arange(5).repeat_interleave(5)
    contenders = {
        "laplacianshot": (methods.LaplacianShot(knn=3, lambda_regularization=0.7), 200),
        "tim": (methods.TIM(fine_tuning_steps=1000), 3),
        "bdcspn": (methods.BDCSPN(), 200),
        "ptmap": (methods.PTMAP(fine_tuning_steps=20), 5),
    }
    found = {}
    for name, (method, episodes) in contenders.items():
        seconds = []
        for _ in range(episodes + 1):
            classes = rng.choice(np.unique(labels), 5, replace=False)
            rows = np.array([rng.choice(np.flatnonzero(labels == c), 20, False) for c in classes])
            table = raw if name == "ptmap" else points
            support, query = table[rows[:, :5].ravel()], table[rows[:, 5:].ravel()]
            start = time.perf_counter()
            method.process_support_set(support, support_labels)
            method(query)
            seconds.append(time.perf_counter() - start)
        found[name] = 1e3 * float(np.mean(seconds[1:]))  # The first one warms up.
    print(json.dumps(found))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
