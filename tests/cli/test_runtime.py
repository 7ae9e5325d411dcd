import socket
import subprocess
import sys

import numpy as np
import pytest

import hubjax
from hubjax import cli
from hubjax.runtime.machine import usable_cores
from tests.helpers import environment, run_python

COMMAND = ["-m", "hubjax", "evaluate", "--embeddings=l2", "--classifiers=simpleshot", "--noreport"]


@pytest.mark.slow
def test_a_second_run_compiles_nothing(tmp_path):
    arguments = [*COMMAND, "--episodes=4", "--output_dir=", f"--cache_dir={tmp_path}"]
    first, second = (run_python(*arguments, JAX_EXPLAIN_CACHE_MISSES="1") for _ in range(2))
    assert "PERSISTENT COMPILATION CACHE MISS" in first.stderr
    assert "PERSISTENT COMPILATION CACHE MISS" not in second.stderr
    assert second.returncode == 0


def test_an_unwritable_cache_is_only_a_note(capsys):
    assert cli.main([*COMMAND[2:], "--episodes=4", "--output_dir=", f"--cache_dir={__file__}"]) == 0
    assert "will not be kept" in capsys.readouterr().err


@pytest.mark.parametrize("argument", ["--help", "--version"])
def test_the_overview_imports_no_jax(argument):
    done = run_python("-X", "importtime", "-m", "hubjax", argument)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "hubjax.cli" in imported
    assert not imported & {"jax", "jaxlib", "numpy"}


def slurm_task(number, port):
    """The variables of `srun -n2 --gpus=4`. With all of them set, JAX tries no other cluster."""
    return {
        "SLURM_JOB_ID": "1",
        "SLURM_STEP_NODELIST": "127.0.0.1",
        "SLURM_NTASKS": "2",
        "SLURM_STEP_TASKS_PER_NODE": "2",
        "SLURM_NODEID": "0",
        "SLURM_PROCID": str(number),
        "SLURM_LOCALID": str(number),
        "SLURM_GPUS_ON_NODE": "4",
        "CUDA_VISIBLE_DEVICES": "0,1,2,3",
        "JAX_COORDINATOR_PORT": str(port),
        "JAX_COORDINATOR_BIND_ADDRESS": f"127.0.0.1:{port}",
    }


@pytest.fixture
def start_pair(tmp_path):
    """Starts two processes on loopback, each with an output folder of its own."""
    started = []
    launchers = ("SLURM_", "OMPI_", "PMIX_", "KUBERNETES_", "JAX_COORDINATOR_", "JAX_LOCAL_")
    variables = environment(JAX_PLATFORMS="cpu", TPU_SKIP_MDS_QUERY="1")
    variables = {name: v for name, v in variables.items() if not name.startswith(launchers)}

    def start(*flags_of_each, slurm=False, program=COMMAND[:2]):
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port = probe.getsockname()[1]
        for number, flags in enumerate(flags_of_each):
            where = [
                f"--coordinator=127.0.0.1:{port}",
                "--num_processes=2",
                f"--process_id={number}",
            ]
            flags = [*flags, *(["--distributed"] if slurm else where)]
            started.append(
                subprocess.Popen(
                    [sys.executable, *program, *COMMAND[2:], *flags, f"--output_dir={number}"],
                    cwd=tmp_path,
                    env=variables | (slurm_task(number, port) if slurm else {}),
                    stdout=subprocess.PIPE,
                    stderr=subprocess.STDOUT,
                    text=True,
                )
            )
        return started[-2:]

    yield start
    for process in started:
        process.kill()
        process.communicate()


def read_until(process, word):
    seen = ""
    for line in process.stdout:
        seen += line
        if word in line:
            return line
    pytest.fail(seen)


# At its third share of the episodes, process 1 stalls and leaves process 0 waiting.
STALLING = """
import itertools, sys, time, jax
from hubjax import cli
from hubjax.runtime import processes

def own_share(episodes, share=processes.own_share, calls=itertools.count(1)):
    if next(calls) == 3:
        print("Stalling", episodes.start, jax.config.values["jax_cuda_visible_devices"], flush=True)
        time.sleep(100 * jax.process_index())
    return share(episodes)

processes.own_share = own_share
sys.exit(cli.main())
"""


@pytest.mark.slow
def test_a_terminated_slurm_job_saves_and_resumes_to_one_process_s_results(start_pair, tmp_path):
    episodes = 40 * usable_cores() + 5
    flags = [f"--episodes={episodes}", "--protocol=dirichlet", "--save_predictions"]
    flags.append("--batch_size=1")
    pair = start_pair(flags, flags, slurm=True, program=["-c", STALLING])
    (done, gpus), (_, other_gpus) = (read_until(p, "Stalling").split()[-2:] for p in pair)
    assert (gpus, other_gpus) == ("0,2", "1,3")
    with pytest.raises(subprocess.TimeoutExpired):  # A slow process is waited for.
        pair[0].wait(1.2)
    for process in pair:
        process.terminate()
    for process in pair:
        output, _ = process.communicate(timeout=30)
        assert process.returncode == 143, output
        assert "Traceback" not in output
    assert max(int(np.load(piece)["done"]) for piece in tmp_path.glob("0/*/*.npz")) == int(done)

    pair = start_pair(flags, flags)
    read_until(pair[0], "Resuming")
    for process in pair:
        output, _ = process.communicate(timeout=120)
        assert process.returncode == 0, output
    assert not (tmp_path / "1").exists()
    alone = hubjax.evaluate(
        embeddings="l2",
        classifiers="simpleshot",
        episodes=episodes,
        protocol="dirichlet",
        save_predictions=True,
    )
    for name in ("predictions", "per_episode", "diagnostics"):
        saved = np.load(tmp_path / "0" / f"{name}.npz")
        assert saved.keys() == getattr(alone, name).keys()
        for key, values in getattr(alone, name).items():
            assert saved[key].ravel() == pytest.approx(values.ravel(), abs=1e-5)


@pytest.mark.slow
def test_processes_that_disagree_stop(start_pair):
    first, _ = start_pair(["--seed=1"], ["--seed=2"])
    assert "different settings or data" in first.communicate(timeout=120)[0]
    assert first.returncode == 2


@pytest.mark.slow
def test_losing_a_process_ends_the_run_with_an_error_and_no_results(start_pair, tmp_path):
    flags = ["--episodes=30000", "--heartbeat_seconds=4"]
    first, second = start_pair(flags, flags)
    read_until(first, "Protocol")
    assert first.poll() is None
    second.kill()
    output, _ = first.communicate(timeout=120)
    assert first.returncode != 0
    assert "heartbeat" in output
    assert not (tmp_path / "0" / "results.json").exists()
