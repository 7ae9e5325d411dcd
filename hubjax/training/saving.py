"""Saves checkpoints in a thread while training goes on.

orbax can save asynchronously by itself, but it first copies the arrays in the caller's thread. That
holds up the training steps, and a Ctrl-C during the copy loses the checkpoint. Here the whole save
runs in the thread, which signals never reach.
"""

from collections.abc import Callable
from concurrent import futures
from pathlib import Path

from hubjax.backbones.checkpoints import Checkpoint, save_checkpoint


class BackgroundSaver:
    """Writes one checkpoint at a time in a thread. Leaving the context waits for the last."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._thread = folder, futures.ThreadPoolExecutor(1)
        self._pending: futures.Future[None] | None = None

    def __enter__(self) -> "BackgroundSaver":
        return self

    def __exit__(self, *_: object) -> None:
        self._thread.shutdown()
        self.check()

    def check(self, *, wait: bool = False) -> None:
        """Raises the error of the latest save, if that has failed."""
        pending = self._pending
        if pending is not None and (wait or pending.done()):
            futures.wait([pending])  # If Ctrl-C ends this wait, the save is still pending.
            self._pending = None
            pending.result()

    def save(self, fetch: Callable[[], Checkpoint]) -> None:
        """Fetches and writes a checkpoint in the thread, once the one before is written."""
        self.check(wait=True)
        self._pending = self._thread.submit(lambda: save_checkpoint(self._folder, fetch()))
