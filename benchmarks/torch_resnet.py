"""Prints the images a second of the few-shot ResNet-18 in PyTorch, decoding included, as JSON.

It runs in a process of its own, so that the two libraries' threads do not compete. It uses
PyTorch's default precision, which allows TF32 in convolutions, and its fastest layout.
"""

import itertools
import json
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import nn
from torch.utils.data import DataLoader, Dataset

from hubjax.images.augmentation import augment
from hubjax.images.preprocessing import DEVIATION, MEAN
from hubjax.runtime.workers import worker_count

_ON_GPU = torch.cuda.is_available()
_DEVICE = "cuda" if _ON_GPU else "cpu"
_WIDTHS = (64, 64, 64, 128, 128, 256, 256, 512, 512)
_CLASSES = 64


def _conv(inputs: int, outputs: int, size: int, stride: int, training: bool) -> nn.Module:
    """Makes a convolution and its batch norm, which is folded in for inference, as is usual."""
    conv = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
    if training:
        return nn.Sequential(conv, nn.BatchNorm2d(outputs))
    return nn.utils.fuse_conv_bn_eval(conv.eval(), nn.BatchNorm2d(outputs).eval())


class _Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, training: bool) -> None:
        super().__init__()
        stride = outputs // inputs
        self.first = _conv(inputs, outputs, 3, stride, training)
        self.second = _conv(outputs, outputs, 3, 1, training)
        self.skip = nn.Identity() if stride == 1 else _conv(inputs, outputs, 1, stride, training)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.second(self.first(x).relu_()).add_(self.skip(x)).relu_()


class _ResNet(nn.Module):
    def __init__(self, *, training: bool) -> None:
        super().__init__()
        blocks = (_Block(*pair, training) for pair in itertools.pairwise(_WIDTHS))
        self.layers = nn.Sequential(_conv(3, 64, 3, 1, training), nn.ReLU(True), *blocks)
        self.head = nn.Linear(_WIDTHS[-1], _CLASSES) if training else nn.Identity()
        self.mean, self.deviation = torch.tensor([MEAN, DEVIATION], device=_DEVICE)
        self.to(_DEVICE, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        images = (pixels.to(_DEVICE, non_blocking=True) / 255 - self.mean) / self.deviation
        return self.head(self.layers(images.permute(0, 3, 1, 2)).mean((2, 3)))


class _Images(Dataset):
    def __init__(self, paths: list[Path], *, training: bool) -> None:
        self._paths, self._rng = paths, np.random.default_rng(0) if training else None

    def __len__(self) -> int:
        return len(self._paths)

    def __getitem__(self, row: int) -> np.ndarray:
        image = Image.open(self._paths[row]).convert("RGB")
        if self._rng:
            return augment(image, 84, 0.4, self._rng).copy()
        return np.asarray(image.resize((96, 96), Image.Resampling.BILINEAR))[6:90, 6:90].copy()


def _rates(
    work: Callable[[torch.Tensor], torch.Tensor], images: _Images, batch: int, rounds: int
) -> list[float]:
    """Times each pass over the images but the first."""
    workers = worker_count() if _ON_GPU else 0
    loader = DataLoader(
        images, batch, num_workers=workers, pin_memory=_ON_GPU, persistent_workers=_ON_GPU
    )
    rates = []
    for _ in range(rounds + 1):
        start = time.perf_counter()
        torch.cat([work(pixels) for pixels in loader]).cpu()
        rates.append(len(images) / (time.perf_counter() - start))
    return rates[1:]


def main(folder: Path, passes: int, batch: int, rounds: int) -> None:
    """Times extraction, on a CPU at two batch sizes, and training."""
    torch.backends.cudnn.benchmark = True
    paths, rates = sorted(folder.iterdir()), {}
    frozen, learning = _ResNet(training=False), _ResNet(training=True)
    optimiser = torch.optim.SGD(learning.parameters(), 0.01, momentum=0.9, weight_decay=1e-4)
    labels = torch.arange(batch, device=_DEVICE) % _CLASSES

    def step(pixels: torch.Tensor) -> torch.Tensor:
        optimiser.zero_grad()
        loss = nn.functional.cross_entropy(learning(pixels), labels, label_smoothing=0.1)
        loss.backward()
        optimiser.step()
        return loss.detach()[None]

    name, images = f"PyTorch on {_DEVICE}", _Images(paths * passes, training=False)
    with torch.inference_mode():
        batch_sizes = (256,) if _ON_GPU else (4, 16)
        for size in batch_sizes:
            rates[f"{name}, extraction, batch {size}"] = _rates(frozen, images, size, rounds)
    rates[f"{name}, training"] = _rates(step, _Images(paths, training=True), batch, rounds)
    print(json.dumps(rates))


if __name__ == "__main__":
    main(Path(sys.argv[1]), *map(int, sys.argv[2:]))
