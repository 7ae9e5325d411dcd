"""Makes SIGTERM, with which schedulers end a job, act as Ctrl-C does."""

import _thread
import contextlib
import signal
import sys
import threading
from collections.abc import Iterator
from typing import Any


class Terminated(KeyboardInterrupt):
    """The process was asked to end."""


@contextlib.contextmanager
def on_sigterm(handler: Any) -> Iterator[None]:
    """Sets SIGTERM's handler for a while, unless the signal is not ours to handle."""
    before = signal.getsignal(signal.SIGTERM)
    if threading.current_thread() is not threading.main_thread() or before is None:
        yield  # Python could not set a handler, or not restore this one.
        return
    signal.signal(signal.SIGTERM, handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


def _terminate(*_: object) -> None:
    # Launchers pass the signal on, and a second one must not cut the saving short.
    if not isinstance(sys.exception(), KeyboardInterrupt):
        raise Terminated


@contextlib.contextmanager
def sigterm_interrupts() -> Iterator[None]:
    """Raises `Terminated` in the main thread when SIGTERM arrives."""
    report = sys.unraisablehook

    def repeat_if_lost(lost: Any) -> None:
        # Python drops an exception that is raised in a finaliser, or in JAX's garbage collection
        # callback. Send the signal again a moment later.
        if lost.exc_type is Terminated:
            threading.Timer(0.05, _thread.interrupt_main, [signal.SIGTERM]).start()
        else:
            report(lost)

    sys.unraisablehook = repeat_if_lost
    try:
        with on_sigterm(_terminate):
            yield
    finally:
        if sys.unraisablehook is repeat_if_lost:  # A hook that the command has set stays.
            sys.unraisablehook = report
