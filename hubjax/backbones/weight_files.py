"""Weights as the field publishes them: PyTorch checkpoints, safetensors, and Hugging Face."""

from pathlib import Path

from hubjax.backbones.state_dicts import find_tensors
from hubjax.backbones.tensors import Tensors
from hubjax.errors import InputError
from hubjax.files.reading import read_errors
from hubjax.files.stored_objects import read_object

# Those of Hugging Face, of SimpleShot's family, and of S2M2.
_FILE_NAMES = ("model.safetensors", "pytorch_model.bin", "model_best.pth.tar", "best.tar")


def find_weight_file(path: Path) -> Path:
    """Returns the file itself, or the checkpoint with a usual name in a folder."""
    if not path.exists():
        raise InputError(f"{path} does not exist. Pass a checkpoint, or its folder, as weights.")
    for file in [path / name for name in _FILE_NAMES] if path.is_dir() else [path]:
        if file.is_file():
            return file
    raise InputError(f"{path} has none of {', '.join(_FILE_NAMES)}. Name the checkpoint itself.")


def read_tensors(path: Path, backbone: str | None = None) -> Tensors:
    """Reads a checkpoint's tensors, without the wrappers and prefixes of training code."""
    with read_errors(path):
        return find_tensors(read_object(path, pass_over=True), backbone, path)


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
