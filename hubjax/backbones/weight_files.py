"""Weights as the field publishes them: PyTorch checkpoints, safetensors, and Hugging Face."""

from pathlib import Path

from hubjax.backbones.architecture import Architecture
from hubjax.backbones.hub import model_file
from hubjax.backbones.state_dicts import find_tensors
from hubjax.backbones.tensors import Tensors
from hubjax.errors import InputError
from hubjax.files.reading import read_errors
from hubjax.files.stored_objects import read_object

# The usual names: Hugging Face's two, that of SimpleShot and its successors, and S2M2's.
_FILE_NAMES = ("model.safetensors", "pytorch_model.bin", "model_best.pth.tar", "best.tar")


def find_weight_file(path: Path) -> Path:
    """Returns the file itself, or the checkpoint with a usual name in a folder."""
    if not path.exists():
        raise InputError(f"{path} does not exist. Pass a checkpoint, or its folder, as weights.")
    candidates = [path / name for name in _FILE_NAMES] if path.is_dir() else [path]
    for file in candidates:
        if file.is_file():
            return file
    raise InputError(f"{path} has none of {', '.join(_FILE_NAMES)}. Name the checkpoint itself.")


def read_tensors(path: Path, backbone: Architecture | None = None) -> Tensors:
    """Reads a checkpoint's tensors, without the wrappers and prefixes of training code."""
    with read_errors(path):
        return find_tensors(read_object(path, pass_over=True), backbone, path)


def own_weights(model: str) -> Path:
    """Finds the weights in a model's own folder or repository."""
    if (path := model_file(model, *_FILE_NAMES[:2])) is None:
        raise InputError(f"{model} has no {' or '.join(_FILE_NAMES[:2])}. Pass its --weights.")
    return path
