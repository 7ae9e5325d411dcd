"""JAX's global settings: the compilation cache, and joining other processes."""

import os
import sys
import tempfile
from pathlib import Path

import jax

from hubjax.core.parameters import Configurable, parameter
from hubjax.errors import InputError

_LOOPBACK = ("localhost", "127.0.0.1", "[::1]")


class Cache(Configurable):
    """The persistent compilation cache."""

    cache_dir: str | None = parameter(
        default=None,
        help="Where compiled programs are kept. If unset: JAX's own setting, or ~/.cache/hubjax; "
        "if empty, nowhere.",
    )

    def start(self) -> None:
        """Applies the setting. Call it before anything is compiled."""
        if self.cache_dir == "":
            jax.config.update("jax_enable_compilation_cache", False)
            return
        if self.cache_dir or not jax.config.values["jax_compilation_cache_dir"]:
            home = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
            try:
                folder = Path(self.cache_dir or f"{home}/hubjax").expanduser()
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # It holds machine code.
                tempfile.TemporaryFile(dir=folder).close()
            except (OSError, RuntimeError) as error:
                print(f"Note: compiled programs will not be kept: {error}", file=sys.stderr)
                return
            jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


class Runtime(Cache):
    """Where and how an evaluation runs. None of this changes its results."""

    distributed: bool = parameter(
        default=False,
        help="Share the episodes among the processes of a Slurm or Open MPI job or a TPU pod.",
    )
    coordinator: str | None = parameter(
        default=None, help="HOST:PORT of process 0, to share the episodes on any other cluster."
    )
    num_processes: int | None = parameter(
        default=None, at_least=1, help="With a coordinator: how many processes there are."
    )
    process_id: int | None = parameter(
        default=None, at_least=0, help="With a coordinator: this one's number, from 0."
    )
    heartbeat_seconds: int = parameter(
        default=60, at_least=2, help="A process that is silent for so long ends the run."
    )

    def start(self) -> None:
        """Applies the settings. Call it before anything uses a device."""
        super().start()
        explicit = (self.coordinator, self.num_processes, self.process_id) != (None, None, None)
        if explicit or self.distributed:
            self._join(explicit)

    def _join(self, explicit: bool) -> None:
        host, _, port = (self.coordinator or "").rpartition(":")
        numbered = self.process_id is not None and self.process_id < (self.num_processes or 0)
        if explicit and not (host and port.isdecimal() and 0 < int(port) < 2**16 and numbered):
            raise InputError(
                "Give all of --coordinator=HOST:PORT, --num_processes=N and --process_id=I, with "
                "I from 0 to N - 1."
            )
        # No program spans processes, so no more ports need opening.
        jax.config.update("jax_cpu_collectives_implementation", None)
        try:
            jax.distributed.initialize(
                self.coordinator,
                self.num_processes,
                self.process_id,
                cluster_detection_method="deactivate" if explicit else None,
                coordinator_bind_address=self.coordinator if host in _LOOPBACK else None,
                heartbeat_timeout_seconds=self.heartbeat_seconds,
            )
        except (ValueError, RuntimeError) as error:
            raise InputError(
                f"Cannot join the other processes: {error} Check that all of them start, and pass "
                "--coordinator, --num_processes and --process_id where no cluster is detected."
            ) from None
