"""What this machine offers."""

import contextlib
import os
from pathlib import Path

ASSUMED_BYTES = 8 * 2**30

_CONTAINER_LIMITS = (
    Path("/sys/fs/cgroup/memory.max"),
    Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"),
)


def usable_cores() -> int:
    """Counts the CPU cores that this process may run on."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def host_bytes() -> int:
    """Measures the main memory, or the container's share of it."""
    if not hasattr(os, "sysconf"):
        return ASSUMED_BYTES
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    for path in _CONTAINER_LIMITS:
        with contextlib.suppress(OSError, ValueError):  # Absent, or "max".
            limits.append(int(path.read_text()))
    return min(limits)
