"""Saves checkpoints while training goes on."""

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
        if (pending := self._pending) and (wait or pending.done()):
            futures.wait([pending])
            self._pending = None
            pending.result()

    def save(self, fetch: Callable[[], Checkpoint]) -> None:
        """Fetches and writes a checkpoint in the thread, once the one before is written."""
        self.check(wait=True)
        self._pending = self._thread.submit(lambda: save_checkpoint(self._folder, fetch()))
