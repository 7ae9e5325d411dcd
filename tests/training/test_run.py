import contextlib
import threading

import jax
import numpy as np
import pytest
from flax import nnx

from hubjax import InputError
from hubjax.backbones import catalogue
from hubjax.backbones.checkpoints import Checkpoint, load_checkpoint
from hubjax.backbones.layers import Network, conv, global_average
from hubjax.images.image_set import class_folders
from hubjax.training import saving
from hubjax.training.recipe import Recipe
from hubjax.training.run import TrainingRun
from hubjax.training.trainer import Trainer

SHORT = {"backbone": "tiny", "image_size": 16, "batch_size": 8, "epochs": 2}


class Tiny(Network):
    def __init__(self, rngs):
        self.conv = conv(3, 4, 1, rngs)

    def groups(self):
        return (self.conv, nnx.relu, global_average)


@pytest.fixture
def start(image_dir, tmp_path, monkeypatch):
    monkeypatch.setitem(catalogue.ARCHITECTURES, "tiny", catalogue.Architecture(Tiny))
    images = class_folders(image_dir / "train")
    return lambda val=None, **more: TrainingRun(Recipe(**SHORT | more), images, val, tmp_path)


@pytest.fixture
def saved(monkeypatch):
    checkpoints = []
    monkeypatch.setattr(saving, "save_checkpoint", lambda _, new: checkpoints.append(new))
    return checkpoints


def at_step(monkeypatch, wanted, instead):
    def step(self, number, *batch, step=Trainer.step):
        return instead() if number == wanted else step(self, number, *batch)

    monkeypatch.setattr(Trainer, "step", step)


def test_nothing_that_diverged_is_saved(start, saved, monkeypatch):
    at_step(monkeypatch, 6, lambda: np.nan)
    with pytest.raises(InputError, match="diverged in step 6"):
        list(start().steps(600))
    assert [checkpoint.record["step"] for checkpoint in saved] == [4]


def test_steps_go_on_during_a_save_which_closing_awaits(start, saved, monkeypatch):
    moved_on = threading.Event()
    monkeypatch.setattr(
        saving, "save_checkpoint", lambda _, new: moved_on.wait(20) and saved.append(new)
    )
    with contextlib.closing(start().steps(600)) as steps:
        assert sum(bool(next(steps)) for _ in range(7)) == 1
        assert not saved
        threading.Timer(0.05, moved_on.set).start()
    assert [checkpoint.record["step"] for checkpoint in saved] == [4]


def test_an_error_of_the_last_save_reaches_the_caller(tmp_path):
    (tmp_path / "checkpoints").touch()
    with pytest.raises(InputError, match="Cannot write"), saving.BackgroundSaver(tmp_path) as saver:
        saver.save(lambda: Checkpoint({"step": 1}, {"last": {"x": np.ones(1)}}))


def test_running_out_of_memory_keeps_the_finished_epoch(start, tmp_path, monkeypatch):
    def exhausted():
        raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory")

    at_step(monkeypatch, 5, exhausted)
    with pytest.raises(InputError, match=r"out of memory.*keeps the last checkpoint"):
        list(start(precision="exact").steps(600))
    record = load_checkpoint(tmp_path).record
    assert (record["step"], record["settings"]["precision"]) == (4, "exact")
    with pytest.raises(InputError, match="other precision"):
        start()


def test_only_the_first_epoch_and_validation_compile(start, saved, image_dir, caplog):
    sizes = {"validation_ways": 4, "validation_queries": 4, "validation_episodes": 8}
    steps = start(class_folders(image_dir / "val"), validate_every=1, **sizes).steps(600)
    assert next(filter(None, steps))["accuracy"]
    with jax.log_compiles():
        assert next(filter(None, steps))["accuracy"]
    steps.close()
    assert [text[:60] for text in caplog.messages if "Compiling" in text] == []
