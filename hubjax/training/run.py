"""A training run: its steps, validations and checkpoints."""

import dataclasses
import hashlib
import json
import math
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from hubjax.backbones.catalogue import architecture_named
from hubjax.backbones.checkpoints import (
    Checkpoint,
    has_checkpoint,
    load_checkpoint,
    save_checkpoint,
)
from hubjax.backbones.loading import RANDOM, Backbone, load_backbone, untrained
from hubjax.errors import InputError
from hubjax.images.image_set import ImageSet
from hubjax.training.batches import Batches
from hubjax.training.recipe import Recipe
from hubjax.training.trainer import Trainer
from hubjax.training.validation import Validation


def _starting_point(recipe: Recipe) -> Backbone:
    is_pretrained = architecture_named(recipe.backbone).on_hub
    if recipe.start_from == RANDOM or not (recipe.start_from or is_pretrained):
        start = untrained(recipe.backbone, recipe.seed)
    else:
        start = load_backbone(recipe.backbone, recipe.start_from, checkpoint="last")
    return dataclasses.replace(start, preprocessing=recipe.preprocessing(start.preprocessing))


def _hash_images(images: ImageSet | None) -> str:
    """Hashes the names and labels, without file times, so that a run can change machines."""
    listed = None if images is None else (images.names, images.labels)
    return hashlib.sha256(ascii(listed).encode()).hexdigest()


class TrainingRun:
    """A training run, which resumes from the folder's checkpoint if it has one.

    Attributes:
        record: Has the `step` reached, `best_epoch`, and a `history` with each finished epoch's
            mean `loss` and validation `accuracy` (or None).
        started_from: Where the first weights came from.
        total_steps: The step at which it ends.
    """

    def __init__(
        self, recipe: Recipe, images: ImageSet, held_out: ImageSet | None, folder: Path
    ) -> None:
        start, self._recipe, self._folder = _starting_point(recipe), recipe, folder
        self._batches = Batches(images, recipe, start.preprocessing)
        self._validation = held_out and Validation(held_out, recipe, start.preprocessing)
        self.total_steps = recipe.epochs * self._batches.per_epoch
        self.started_from = start.weights
        self.record: dict[str, Any] = {
            "backbone": start.name,
            "preprocessing": start.preprocessing.settings(),
            "settings": {
                **recipe.settings(),
                "start_from": recipe.start_from and start.provenance["weights_fingerprint"],
                "images": [_hash_images(images), _hash_images(held_out)],
            },
            "classes": self._batches.classes.tolist(),
            "step": 0,
            "epoch_loss": 0.0,
            "best_epoch": None,
            "history": [],
        }
        self._trainer = Trainer(start, recipe, len(self._batches.classes), self._batches.per_epoch)
        self._best: Mapping[str, Any] | None = None
        if has_checkpoint(folder):
            self._resume(load_checkpoint(folder))

    def _resume(self, saved: Checkpoint) -> None:
        own = json.loads(json.dumps(self.record["settings"]))
        if changed := [k for k, value in saved.record["settings"].items() if own.get(k) != value]:
            raise InputError(
                f"{self._folder} holds a run with other {', '.join(changed)}. Choose another "
                f"--output_dir; --start_from={self._folder} goes on from its weights."
            )
        self.record = saved.record
        self._trainer.restore(saved.arrays)
        self._best = saved.arrays["best"] if saved.record["best_epoch"] else None

    def _end_epoch(self) -> None:
        record, every = self.record, self._recipe.validate_every
        history, accuracy = record["history"], None
        epoch = len(history) + 1
        if self._validation and (epoch % every == 0 or epoch == self._recipe.epochs):
            accuracy = self._validation.accuracy(self._trainer.network)
            if not record["best_epoch"] or accuracy > history[record["best_epoch"] - 1]["accuracy"]:
                record["best_epoch"], self._best = epoch, self._trainer.arrays()["last"]
        loss, record["epoch_loss"] = record["epoch_loss"] / self._batches.per_epoch, 0.0
        history.append({"epoch": epoch, "loss": loss, "accuracy": accuracy})

    def _save(self) -> None:
        arrays = self._trainer.arrays()
        arrays["best"] = dict(self._best or arrays["last"])
        save_checkpoint(self._folder, Checkpoint(self.record, arrays))

    def steps(self, save_seconds: float) -> Iterator[dict[str, Any] | None]:
        """Trains. After each step it yields the history's new entry, if an epoch has ended."""
        steps, saved = range(self.record["step"], self.total_steps), time.monotonic()
        for step, batch in zip(steps, self._batches.of_steps(steps), strict=True):
            if not math.isfinite(loss := self._trainer.step(step, *batch)):
                raise InputError(f"The loss diverged in step {step}. Lower --learning_rate.")
            self.record["step"] += 1
            self.record["epoch_loss"] += loss
            if ends_epoch := (step + 1) % self._batches.per_epoch == 0:
                self._end_epoch()
            if ends_epoch or time.monotonic() - saved >= save_seconds:
                self._save()
                saved = time.monotonic()
            yield self.record["history"][-1] if ends_epoch else None
