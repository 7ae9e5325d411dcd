import types

import pytest

from hubjax.evaluation import devices
from hubjax.evaluation.devices import choose_layout

MIB = 2**20


def device(platform, memory=None):
    return types.SimpleNamespace(platform=platform, memory_stats=lambda: memory)


def test_a_cpu_gets_a_thread_for_each_core_and_small_blocks(monkeypatch):
    monkeypatch.setattr(devices, "usable_cores", lambda: 8)
    layout = choose_layout([device("cpu")], 10_000, MIB, None)
    assert (layout.threads, layout.block(MIB), layout.block(MIB // 5)) == (8, 1, 4)
    assert choose_layout([device("cpu")], 16, MIB, None).batch == 2


@pytest.mark.parametrize("gib", [1, 16])
def test_an_accelerators_batch_follows_its_memory(gib):
    layout = choose_layout([device("gpu", {"bytes_limit": gib * 2**30})] * 4, 10**6, 8 * MIB, None)
    assert layout.block(8 * MIB) == layout.per_device == 32 * gib
    assert layout.batch == 4 * layout.per_device
