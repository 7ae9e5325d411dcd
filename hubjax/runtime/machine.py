"""What this machine offers."""

import functools
import os

from hubjax.runtime import cgroups

ASSUMED_BYTES = 8 * 2**30


@functools.cache
def _core_limits() -> tuple[int, ...]:
    return tuple(cgroups.core_limits())


def usable_cores() -> int:
    """Counts the CPU cores that this process may run on, and has the quota to keep busy."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min([allowed or 1, *_core_limits()])


@functools.cache
def host_bytes() -> int:
    """Measures the main memory, or the job's or container's share of it."""
    import psutil  # Not every command needs it.

    return min([psutil.virtual_memory().total, *cgroups.memory_limits()])
