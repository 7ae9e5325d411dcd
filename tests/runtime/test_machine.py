import os

import psutil
import pytest

from hubjax.runtime import cgroups, machine

V2 = "30 23 0:26 {root} {top} rw shared:4 - cgroup2 cgroup2 rw"
V1 = (
    "31 23 0:27 {root} {top}/memory rw - cgroup cgroup rw,memory\n"
    "32 23 0:28 {root} {top}/cpu rw - cgroup cgroup rw,cpu,cpuacct\n"
    "33 23 0:29 {root} {top}/cpuset rw - cgroup cgroup rw,cpuset"
)


@pytest.fixture
def limits(tmp_path, monkeypatch):
    """Measures a machine of 64 cores and 10⁶ bytes, which has these cgroup files."""
    monkeypatch.setattr(cgroups, "PROCESS", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    memory = psutil.virtual_memory()._replace(total=10**6)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: memory)
    monkeypatch.setattr(machine, "_core_limits", machine._core_limits.__wrapped__)

    def measure(files, root="/"):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text.format(root=root, top=tmp_path) + "\n")
        return machine.host_bytes.__wrapped__(), machine.usable_cores()

    return measure


def test_a_slurm_job_s_limits_bind_its_tasks(limits):
    files = {
        "cgroup": "0::/job/step/task",
        "mountinfo": V2,
        "job/memory.max": "4000",
        "job/cpu.max": "250000 100000",
        "job/step/memory.max": "8000",
        "job/step/task/memory.max": "max",
        "job/step/task/cpu.max": "max 100000",
        "other/memory.max": "1",
    }
    assert limits(files) == (4000, 3)


def test_version_1_has_a_tree_for_each_controller(limits):
    files = {
        "cgroup": "4:memory:/job/step\n3:cpu,cpuacct:/slice\n2:cpuset:/other\n0::/",
        "mountinfo": f"{V1}\n{V2}",
        "memory/job/memory.limit_in_bytes": "4000",
        "memory/job/step/memory.limit_in_bytes": "9223372036854771712",
        "cpu/cpu.cfs_quota_us": "-1",
        "cpu/cpu.cfs_period_us": "100000",
        "cpu/slice/cpu.cfs_quota_us": "50000",
        "cpu/slice/cpu.cfs_period_us": "100000",
    }
    assert limits(files) == (4000, 1)


@pytest.mark.parametrize(("group", "expected"), [("/docker/a/inner", 2000), ("/elsewhere", 4000)])
def test_a_container_mounts_only_its_own_subtree(limits, group, expected):
    files = {"cgroup": f"0::{group}", "mountinfo": V2, "memory.max": "4000"}
    assert limits(files | {"inner/memory.high": "2000"}, root="/docker/a") == (expected, 64)


def test_windows_has_no_cgroups_affinity_or_sysconf(limits, monkeypatch):
    monkeypatch.delattr(os, "sched_getaffinity")
    monkeypatch.delattr(os, "sysconf", raising=False)
    monkeypatch.setattr(os, "cpu_count", lambda: 6)
    assert limits({}) == (10**6, 6)
