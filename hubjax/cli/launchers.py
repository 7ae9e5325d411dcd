"""Works out which GPUs are this process's own, from the variables of Slurm or Open MPI."""

import re
from collections.abc import Mapping


def _place_on_host(variables: Mapping[str, str]) -> tuple[int, int]:
    """Returns this process's number among those on its host, and their count."""
    if "OMPI_COMM_WORLD_LOCAL_SIZE" in variables:  # mpirun inside a Slurm job sets both kinds.
        rank, size = (int(variables[f"OMPI_COMM_WORLD_LOCAL_{name}"]) for name in ("RANK", "SIZE"))
        return rank, size
    # Slurm writes "2(x3),1" for three hosts with two processes each, and then a host with one.
    runs = re.findall(r"(\d+)(?:\(x(\d+)\))?", variables["SLURM_STEP_TASKS_PER_NODE"])
    counts = [int(count) for count, hosts in runs for _ in range(int(hosts or 1))]
    return int(variables["SLURM_LOCALID"]), counts[int(variables["SLURM_NODEID"])]


def own_gpus(variables: Mapping[str, str]) -> list[int] | None:
    """Chooses `local_device_ids` for JAX, which would take one GPU however many it was given.

    An empty list stands for all that are visible, and None leaves the choice to JAX.
    """
    if variables.get("JAX_LOCAL_DEVICE_IDS"):
        return None
    try:
        rank, processes = _place_on_host(variables)
        visible = len(re.findall(r"[^,]+", variables.get("CUDA_VISIBLE_DEVICES", "")))
        on_host = int(variables.get("SLURM_GPUS_ON_NODE", visible))
    except (LookupError, ValueError):
        return None
    if processes == 1 or "SLURM_GPUS_PER_TASK" in variables or 0 < visible < on_host:
        return []
    # All processes of the host see the same GPUs, and take them in turn.
    return list(range(rank % visible, visible, processes)) if visible else None
