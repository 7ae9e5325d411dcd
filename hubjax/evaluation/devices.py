"""Sizes batches for the devices at hand."""

import dataclasses
import os
from collections.abc import Sequence

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

EPISODE_AXIS = "episodes"

# On a CPU, a vmapped block should stay in one core's cache, and a batch should be just large
# enough to hide the cost of dispatching it.
_CPU_BLOCK_BYTES = 2**20
_CPU_BATCH_BYTES = 2**26
_CPU_MAX_BATCH = 32
_ACCELERATOR_MAX_BATCH = 1024
_ACCELERATOR_MEMORY_SHARE = 0.25
_ASSUMED_ACCELERATOR_BYTES = 8 * 2**30


def usable_cores() -> int:
    """The CPU cores that this process may run on."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def _power_of_two_at_most(number: float) -> int:
    return 1 << max(int(number).bit_length() - 1, 0)


@dataclasses.dataclass(frozen=True)
class Layout:
    """How episodes are spread: threads send batches, each split over all the devices.

    Attributes:
        devices: The local devices in use.
        threads: Batches in flight. One XLA CPU device leaves cores idle on small matrices, so a
            CPU gets a thread per core; an accelerator gets two, to sample while it computes.
        per_device: Episodes of a batch on each device.
    """

    devices: tuple[jax.Device, ...]
    threads: int
    per_device: int

    @property
    def batch(self) -> int:
        """Episodes in a batch."""
        return self.per_device * len(self.devices)

    @property
    def mesh(self) -> Mesh:
        """The devices along one axis."""
        return Mesh(np.array(self.devices), (EPISODE_AXIS,))

    @property
    def replicated(self) -> NamedSharding:
        """Places a whole array on every device."""
        return NamedSharding(self.mesh, PartitionSpec())

    @property
    def split(self) -> NamedSharding:
        """Divides an array's first axis among the devices."""
        return NamedSharding(self.mesh, PartitionSpec(EPISODE_AXIS))

    def block(self, episode_bytes: int) -> int:
        """How many episodes to vmap at once; it divides `per_device`."""
        if self.devices[0].platform != "cpu":
            return self.per_device
        most = max(_CPU_BLOCK_BYTES // episode_bytes, 1)
        return max(n for n in range(1, min(most, self.per_device) + 1) if self.per_device % n == 0)


def choose_layout(
    devices: Sequence[jax.Device], episodes: int, episode_bytes: int, batch_size: int | None
) -> Layout:
    """The layout for a run whose hungriest method takes `episode_bytes` for one episode."""
    devices = devices[:episodes]
    if devices[0].platform == "cpu":
        threads = -(-usable_cores() // len(devices))
        fitting = min(_CPU_MAX_BATCH, _CPU_BATCH_BYTES // episode_bytes)
        busy = threads * len(devices)
    else:
        threads, busy = 2, len(devices)
        memory = (devices[0].memory_stats() or {}).get("bytes_limit", _ASSUMED_ACCELERATOR_BYTES)
        fitting = min(_ACCELERATOR_MAX_BATCH, memory * _ACCELERATOR_MEMORY_SHARE // episode_bytes)
    # A short run is cut finer, so that it pads little and leaves no core idle.
    per_device = min(batch_size or _power_of_two_at_most(fitting), -(-episodes // busy))
    batches = -(-episodes // (per_device * len(devices)))
    return Layout(tuple(devices), min(threads, batches), per_device)
