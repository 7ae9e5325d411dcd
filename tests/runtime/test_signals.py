import signal
import sys
import time
from concurrent import futures

import pytest

from hubjax import cli


@pytest.fixture
def run(monkeypatch):
    """Runs a function as a command, and checks that SIGTERM's handler is put back."""

    def as_command(function):
        before = signal.getsignal(signal.SIGTERM)
        monkeypatch.setattr(cli, "_dispatch", lambda *_: function())
        status = cli.main([])
        assert signal.getsignal(signal.SIGTERM) is before
        return status

    return as_command


def test_sigterm_interrupts_and_a_second_one_lets_the_saving_finish(run, capsys):
    def command():
        try:
            signal.raise_signal(signal.SIGTERM)
        finally:
            signal.raise_signal(signal.SIGTERM)
            sys.stdout.write("saved\n")

    assert run(command) == 143
    assert capsys.readouterr() == ("saved\n", "Terminated.\n")


def test_sigterm_is_not_lost_in_a_finaliser(run):
    class Garbage:
        def __del__(self):
            signal.raise_signal(signal.SIGTERM)

    def command():
        Garbage()
        for _ in range(500):
            time.sleep(0.01)

    assert run(command) == 143


def test_a_command_can_run_in_another_thread(run):
    with futures.ThreadPoolExecutor() as pool:
        assert pool.submit(run, lambda: None).result() == 0
