"""Prints the images a second of the few-shot ResNet-18 in PyTorch, decoding included, as JSON.

It runs in a process of its own, so that the two libraries' threads do not compete.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import nn

_MEAN, _DEVIATION = torch.tensor([0.485, 0.456, 0.406]), torch.tensor([0.229, 0.224, 0.225])


def _conv(inputs: int, outputs: int, size: int, stride: int) -> nn.Module:
    """A convolution with its batch norm folded in, as is usual for inference."""
    conv = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
    return nn.utils.fuse_conv_bn_eval(conv.eval(), nn.BatchNorm2d(outputs).eval())


class _Block(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.first, self.second = _conv(inputs, outputs, 3, stride), _conv(outputs, outputs, 3, 1)
        self.shortcut = nn.Identity() if stride == 1 else _conv(inputs, outputs, 1, stride)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.second(self.first(x).relu_()).add_(self.shortcut(x)).relu_()


def _decode(path: Path) -> np.ndarray:
    image = Image.open(path).convert("RGB").resize((96, 96), Image.Resampling.BILINEAR)
    return np.asarray(image)[6:90, 6:90]


def main(folder: Path) -> None:
    """Times several batch sizes, with channels last, which is PyTorch's fastest layout."""
    widths = (64, 64, 64, 128, 128, 256, 256, 512, 512)
    network = nn.Sequential(_conv(3, 64, 3, 1), nn.ReLU(True), *map(_Block, widths, widths[1:]))
    network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    paths, rates = sorted(folder.iterdir()), {}

    def extract(batch: list[Path]) -> torch.Tensor:
        pixels = torch.from_numpy(np.stack([_decode(path) for path in batch]))
        return network(((pixels / 255 - _MEAN) / _DEVIATION).permute(0, 3, 1, 2)).mean((2, 3))

    with torch.inference_mode():
        for size in (4, 16, 64):
            extract(paths[:size])
            start = time.perf_counter()
            for first in range(0, len(paths), size):
                extract(paths[first : first + size])
            rates[size] = len(paths) / (time.perf_counter() - start)
    print(json.dumps(rates))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
