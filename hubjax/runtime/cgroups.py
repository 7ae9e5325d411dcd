"""Reads the limits that Slurm, Docker and the like put on this process through Linux cgroups."""

import contextlib
import math
import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

PROCESS = Path("/proc/self")


def _read(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""


def _folders(controller: str) -> Iterator[Path]:
    """Yields the folders of this process's cgroup and of its ancestors, whose limits also apply."""
    groups = {}
    for line in _read(PROCESS / "cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if controller in controllers.split(","):
            groups["cgroup"] = PurePosixPath(group)
        elif not controllers:
            groups["cgroup2"] = PurePosixPath(group)
    for line in _read(PROCESS / "mountinfo").splitlines():
        mount, _, filesystem = (part.split(" ") for part in line.partition(" - "))
        kind, options = filesystem[0], filesystem[-1].split(",")
        if kind in groups and (kind == "cgroup2" or controller in options):
            # A container mounts only a subtree, and the group can lie outside it.
            own, (root, top) = groups[kind], mount[3:5]
            inner = own.relative_to(root) if own.is_relative_to(root) else PurePosixPath()
            yield from (Path(top, folder) for folder in (inner, *inner.parents))


def memory_limits() -> Iterator[int]:
    """Yields each limit on the memory, in bytes."""
    for folder in _folders("memory"):
        for name in ("memory.max", "memory.high", "memory.limit_in_bytes"):
            with contextlib.suppress(ValueError):  # Absent, or "max".
                yield int(_read(folder / name))


def core_limits() -> Iterator[int]:
    """Yields each quota of CPU time, rounded up to whole cores."""
    for folder in _folders("cpu"):
        names = ("cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
        with contextlib.suppress(ValueError):  # Absent, or "max".
            quota, period = map(int, " ".join(_read(folder / name) for name in names).split())
            if quota > 0:
                yield math.ceil(quota / period)
