import pytest

from hubjax.cli.launchers import own_gpus

SECOND_OF_TWO = {
    "SLURM_STEP_TASKS_PER_NODE": "1(x2),2",
    "SLURM_NODEID": "2",
    "SLURM_LOCALID": "1",
    "SLURM_GPUS_ON_NODE": "4",
    "CUDA_VISIBLE_DEVICES": "4,5,6,7",
}
ALL = []


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, [1, 3]),
        ({"SLURM_NODEID": "1", "SLURM_LOCALID": "0"}, ALL),
        ({"CUDA_VISIBLE_DEVICES": "0,1"}, ALL),
        ({"SLURM_GPUS_PER_TASK": "4"}, ALL),
        ({"CUDA_VISIBLE_DEVICES": "0", "SLURM_GPUS_ON_NODE": "1"}, [0]),
        ({"OMPI_COMM_WORLD_LOCAL_RANK": "2", "OMPI_COMM_WORLD_LOCAL_SIZE": "4"}, [2]),
        ({"CUDA_VISIBLE_DEVICES": ""}, None),
        ({"JAX_LOCAL_DEVICE_IDS": "3"}, None),
        ({"SLURM_NODEID": "9"}, None),
    ],
)
def test_a_process_takes_the_gpus_that_it_was_given(changes, expected):
    assert own_gpus(SECOND_OF_TWO | changes) == expected


def test_other_clusters_are_left_to_jax():
    assert own_gpus({}) is None
