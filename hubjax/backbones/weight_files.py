"""Weights as the field publishes them: PyTorch checkpoints, safetensors, and Hugging Face."""

import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from hubjax.errors import InputError
from hubjax.features.formats.objects import CHECKPOINT_KEYS, is_checkpoint
from hubjax.files.reading import read_errors
from hubjax.files.stored_objects import as_array, is_array, read_object

# Those of Hugging Face, of SimpleShot's family, and of S2M2.
_FILE_NAMES = ("model.safetensors", "pytorch_model.bin", "model_best.pth.tar", "best.tar")
_WRAPPERS = re.compile(r"^((module|feature|backbone|_orig_mod)\.)+")
_CLOSER_LOOK = re.compile(r"^trunk\.(\d)\.(C|BN)\.")


def _plain_name(name: str) -> str:
    return _CLOSER_LOOK.sub(
        lambda match: f"conv{int(match[1]) + 1}.{int(match[2] == 'BN')}.", _WRAPPERS.sub("", name)
    )


def find_weight_file(path: Path) -> Path:
    """Returns the file itself, or the checkpoint with a usual name in a folder."""
    if not path.exists():
        raise InputError(f"{path} does not exist. Pass a checkpoint, or its folder, as weights.")
    for file in [path / name for name in _FILE_NAMES] if path.is_dir() else [path]:
        if file.is_file():
            return file
    raise InputError(f"{path} has none of {', '.join(_FILE_NAMES)}. Name the checkpoint itself.")


def read_tensors(path: Path) -> dict[str, np.ndarray]:
    """Reads a checkpoint's tensors, without the wrappers and prefixes of training code."""
    with read_errors(path):
        stored = read_object(path)
    if not is_checkpoint(stored):
        raise InputError(f"{path} holds no network's weights. Pass a PyTorch or safetensors file.")
    inner = (stored.get(key) for key in CHECKPOINT_KEYS)
    state = next((found for found in inner if isinstance(found, Mapping)), stored)
    return {
        _plain_name(name): as_array(value, path)
        for name, value in state.items()
        if isinstance(name, str) and is_array(value)
    }


def download(repository: str) -> Path:
    """Fetches the weights of a Hugging Face repository, unless they are in the local cache."""
    import huggingface_hub

    cached = huggingface_hub.try_to_load_from_cache(repository, _FILE_NAMES[0])
    try:
        if isinstance(cached, str):
            return Path(cached)
        return Path(huggingface_hub.hf_hub_download(repository, _FILE_NAMES[0]))
    except Exception as error:  # Its errors are those of whichever HTTP client it uses.
        reason = str(error).strip().partition("\n")[0].rstrip(".")
        raise InputError(
            f"Cannot download {repository} from Hugging Face ({reason}). Fetch its "
            f"{_FILE_NAMES[0]} another way, and pass that file as --weights."
        ) from None
