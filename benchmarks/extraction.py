"""ResNet-18 from JPEG files to features, beside the same network in PyTorch."""

import collections
import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks import measures
from hubjax.backbones import load_backbone
from hubjax.extraction.extractor import Extractor
from hubjax.images.image_set import unlabelled_images

_IMAGES = 128


def report(rounds: int) -> None:
    """Prints the median images a second of each, without compilation."""
    backbone, rng = load_backbone("resnet18", "random"), np.random.default_rng(0)
    extractor = Extractor(backbone.network, backbone.preprocessing)
    rates = collections.defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        for i in range(_IMAGES):
            Image.fromarray(rng.integers(0, 256, (84, 84, 3), np.uint8)).save(f"{folder}/{i}.jpg")
        images = unlabelled_images(Path(folder))
        command = [sys.executable, str(Path(__file__).with_name("torch_resnet.py")), folder]
        for _ in range(rounds):
            seconds = measures.seconds_of(lambda: list(extractor.batches(images)))
            rates["hubjax"].append(_IMAGES / seconds)
            printed = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
            for size, rate in json.loads(printed).items():
                rates[f"PyTorch, batch {size}"].append(rate)
    for name, found in rates.items():
        spread = f"{min(found):.1f} to {max(found):.1f}"
        print(f"ResNet-18 at 84 x 84, {name}: {statistics.median(found):.1f} images/s ({spread})")
