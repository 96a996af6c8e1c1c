"""Kills writing commands at random moments: `kill_commands.py FOLDER TIMES COMMAND...`.

FOLDER/before is a project. Each try works on a copy, FOLDER/<n>, which is left as the kill found it.
It forks, so that no kill is spent on the start of Python. Every other kill comes after a random time, and the
rest at a random call to the file system, since the moments that matter are short.
"""

import os
import random
import shutil
import signal
import sys
import threading
import time
from itertools import count
from pathlib import Path

from pytest_prereg.cli import main

WRITES = {"write", "flush", "fsync", "mkdir", "rename", "replace", "unlink", "rmdir", "close", "__exit__"}


def attempt(project, command, *, seconds=0.0, call=None):
    """Run the command in a fork. Gives whether it was killed."""
    if pid := os.fork():
        return os.WIFSIGNALED(os.waitpid(pid, 0)[1])
    try:
        os.chdir(project)
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.setitimer(signal.ITIMER_REAL, seconds)
        if call is not None:
            on_each_write(lambda n: n == call and os.kill(os.getpid(), signal.SIGKILL))
        main(command, standalone_mode=False)
    finally:
        os._exit(0)


def on_each_write(act):
    calls = count()

    def on_event(frame, event, function):
        if event == "c_return" and function.__name__ in WRITES:
            act(next(calls))

    sys.setprofile(on_event)
    threading.setprofile(on_event)  # runs are stored by the threads of a pool


def whole(project, command):
    os.chdir(project)
    try:
        main(command, standalone_mode=False)
    except SystemExit as done:
        assert not done.code


if __name__ == "__main__":
    folder, times, command = Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3:]

    def copy(name):
        return shutil.copytree(folder / "before", folder / str(name))

    whole(copy("whole"), command)  # it also loads all that the command imports
    project, writes = copy("counted"), []
    on_each_write(writes.append)
    whole(project, command)
    sys.setprofile(None)
    threading.setprofile(None)
    project, began = copy("timed"), time.perf_counter()
    attempt(project, command)
    seconds = time.perf_counter() - began

    draw = random.Random(0)
    for n in range(times):
        moment = {"call": draw.randrange(len(writes))} if n % 2 else {"seconds": draw.uniform(1e-4, seconds)}
        while not attempt(copy(n), command, **moment):
            shutil.rmtree(folder / str(n))
            moment = {key: type(value)(value * 0.8) for key, value in moment.items()}
