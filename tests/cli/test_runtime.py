import socket
import subprocess
import sys

import numpy as np
import pytest

import hubjax
from hubjax import cli
from tests.helpers import environment, run_python

COMMAND = ["-m", "hubjax", "evaluate", "--embeddings=l2", "--classifiers=simpleshot", "--noreport"]


def test_a_second_run_compiles_nothing(tmp_path):
    arguments = [*COMMAND, "--episodes=4", "--output_dir=", f"--cache_dir={tmp_path}"]
    first, second = (run_python(*arguments, JAX_EXPLAIN_CACHE_MISSES="1") for _ in range(2))
    assert "PERSISTENT COMPILATION CACHE MISS" in first.stderr
    assert "PERSISTENT COMPILATION CACHE MISS" not in second.stderr
    assert second.returncode == 0


def test_an_unwritable_cache_is_only_a_note(capsys):
    assert cli.main([*COMMAND[2:], "--episodes=4", "--output_dir=", f"--cache_dir={__file__}"]) == 0
    assert "will not be kept" in capsys.readouterr().err


@pytest.fixture
def start_pair(tmp_path):
    """Starts two processes on loopback, each with an output folder of its own."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    started = []

    def start(*flags_of_each):
        for number, flags in enumerate(flags_of_each):
            where = [
                f"--coordinator=127.0.0.1:{port}",
                "--num_processes=2",
                f"--process_id={number}",
            ]
            arguments = [*COMMAND, *where, f"--output_dir={tmp_path / str(number)}", *flags]
            started.append(
                subprocess.Popen(
                    [sys.executable, *arguments],
                    env=environment(JAX_PLATFORMS="cpu"),
                    stdout=subprocess.PIPE,
                    stderr=subprocess.STDOUT,
                    text=True,
                )
            )
        return started

    yield start
    for process in started:
        process.kill()
        process.communicate()


def test_two_processes_give_one_process_s_results(start_pair, tmp_path):
    flags = ["--episodes=45", "--protocol=dirichlet", "--save_predictions"]
    for process in start_pair(flags, flags):
        output, _ = process.communicate(timeout=120)
        assert process.returncode == 0, output
    assert not (tmp_path / "1").exists()
    alone = hubjax.evaluate(
        embeddings="l2",
        classifiers="simpleshot",
        episodes=45,
        protocol="dirichlet",
        save_predictions=True,
    )
    for name in ("predictions", "per_episode", "diagnostics"):
        saved = np.load(tmp_path / "0" / f"{name}.npz")
        assert saved.keys() == getattr(alone, name).keys()
        for key, values in getattr(alone, name).items():
            assert saved[key].ravel() == pytest.approx(values.ravel(), abs=1e-5)


def test_processes_that_disagree_stop(start_pair):
    first, _ = start_pair(["--seed=1"], ["--seed=2"])
    assert "different settings or data" in first.communicate(timeout=120)[0]
    assert first.returncode == 2


def test_losing_a_process_ends_the_run_with_an_error_and_no_results(start_pair, tmp_path):
    flags = ["--episodes=30000", "--heartbeat_seconds=6"]
    first, second = start_pair(flags, flags)
    for line in first.stdout:
        if line.startswith("Protocol"):
            break
    assert first.poll() is None
    second.kill()
    output, _ = first.communicate(timeout=120)
    assert first.returncode != 0
    assert "heartbeat" in output
    assert not (tmp_path / "0" / "results.json").exists()
