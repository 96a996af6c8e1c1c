"""Tasks on several processes: results as they end, and no worker left behind."""

import os
import select
import signal
import subprocess
import sys

import pytest

from pytest_prereg.errors import PreregError
from pytest_prereg.resampling.workers import cores, spread

pytestmark = pytest.mark.skipif(cores() < 2, reason="tasks run in the calling process")
WAITING = """
import os, time
from pytest_prereg.resampling.workers import spread

def task():
    os.write(1, b"x")
    time.sleep(600)

list(spread({1: task, 2: task}, None))
"""


def test_a_result_comes_while_another_task_still_runs():
    read, write = os.pipe()
    results = spread({"slow": lambda: os.read(read, 1), "quick": os.getpid}, None)
    name, worker = next(results)
    os.write(write, b"x")
    assert name == "quick" and worker != os.getpid() and list(results) == [("slow", b"x")]
    os.close(read)
    os.close(write)


def test_a_worker_that_dies_gives_a_message():
    with pytest.raises(PreregError, match="fewer cores"):
        list(spread({1: lambda: os._exit(1), 2: os.getpid}, None))


@pytest.mark.parametrize("end, number", [(os.kill, signal.SIGKILL), (os.killpg, signal.SIGINT)])
def test_no_worker_outlives_its_command(end, number):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, "-c", WAITING], start_new_session=True, **pipes) as command:
        assert command.stdout.read(2) == b"xx"
        end(command.pid, number)
        # The pipe ends once every process that holds it has.
        assert select.select([command.stdout], [], [], 60)[0] and command.stdout.read() == b""
