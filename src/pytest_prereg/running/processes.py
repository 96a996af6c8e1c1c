"""Starts the processes that make runs, and sees to it that none outlives the command."""

import os
import signal
import subprocess
import sys
import threading
import uuid
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from time import time
from typing import Any

from . import stops

PYTHON = [sys.executable, "-P", *(["-B"] if sys.dont_write_bytecode else [])]
"""With -P, no project file hides a library."""


def allowed_cores() -> int:
    """The cores that this process may use, which in an allocation are fewer than the node has."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    granted = os.environ.get("SLURM_CPUS_PER_TASK") or os.environ.get("SLURM_CPUS_ON_NODE", "")
    return min(cores, int(granted)) if granted.isdigit() else cores


def ending(status: int) -> str:
    """How a process ended, in words that follow its name."""
    if status >= 0:
        return f"ended with status {status}"
    with suppress(ValueError):
        name = signal.Signals(-status).name
        return f"was killed by {name}, perhaps for lack of memory" if name == "SIGKILL" else f"died of {name}"
    return f"died of signal {-status}"


class Children:
    """The processes that one command starts, with all those that they start.

    A thread stops them all once this process hears of a stop, or `is_called_off` says so. If this process is
    killed, a guard does that: it is a process of its own, which waits on a pipe from this one.
    """

    def __init__(self, threads: int | None, is_called_off: Callable[[], bool]) -> None:
        self.threads, self._is_called_off = threads, is_called_off
        self.stopped_at = 0.0
        self._mark = f"PREREG_{uuid.uuid4().hex.upper()}"
        self._marks: dict[int, str] = {}
        self._lock, self._closing = threading.Lock(), threading.Event()
        stops.listen()
        self._heard_before = len(stops.heard())
        self._guard = subprocess.Popen(
            [*PYTHON, stops.__file__, self._mark],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
        self._asked: int | None = None
        self._watcher = threading.Thread(target=self._watch, daemon=True)
        self._watcher.start()

    @property
    def stop(self) -> int | None:
        """The signal by which all are to stop, if they are."""
        if not self._asked and (heard := stops.heard()[self._heard_before :]):
            self.ask_to_stop(heard[0])
        elif not self._asked and self._is_called_off():
            self.ask_to_stop(signal.SIGTERM)
        return self._asked

    def _in_a_hurry(self) -> bool:
        return stops.heard()[self._heard_before :].count(signal.SIGINT) > 1

    def ask_to_stop(self, number: int) -> None:
        self.stopped_at, self._asked = self.stopped_at or time(), self._asked or number

    def _watch(self) -> None:
        while not self.stop and not self._closing.wait(stops.POLL):
            pass
        if number := self.stop:
            with self._lock:
                leaders = list(self._marks)
            stops.stop_all(self._mark, leaders, number, self._in_a_hurry)

    def _tell_the_guard(self, process: subprocess.Popen[bytes]) -> None:
        assert self._guard.stdin
        with suppress(OSError):  # a scheduler's signal may have ended it
            self._guard.stdin.write(b"%d\n" % process.pid)

    def start(
        self, command: Sequence[str], cwd: Path, *, on_terminal: bool = False, **options: Any
    ) -> subprocess.Popen[bytes]:
        """A process that needs the terminal, as for a debugger, has to stay in our session."""
        mark = f"{self._mark}_{uuid.uuid4().hex.upper()}"
        variables = os.environ | {mark: "1"}
        if self.threads:
            variables.setdefault("OMP_NUM_THREADS", str(self.threads))
        with self._lock:
            if number := self.stop:
                raise stops.Stopped(number)
            options |= {"cwd": cwd, "env": variables, "start_new_session": not on_terminal}
            process = subprocess.Popen(command, **options)
            self._marks[process.pid] = mark
            self._tell_the_guard(process)
        return process

    def end(self, process: subprocess.Popen[bytes]) -> int:
        """Stop a process, if it is still running, and all that it has left behind. Gives its status."""
        if self.stop:
            self._watcher.join()
        elif process.poll() != 0:
            stops.stop_all(self._marks[process.pid], [process.pid], signal.SIGTERM, self._in_a_hurry)
        elif stops.POSIX:  # all went well, so a server that has left its group is meant to stay
            with suppress(ProcessLookupError, PermissionError):  # macOS gives the second for zombies
                os.killpg(process.pid, signal.SIGKILL)
        status = process.wait()
        with self._lock:
            del self._marks[process.pid]
            self._tell_the_guard(process)
        return status

    def close(self) -> None:
        self._closing.set()
        self._watcher.join()
        self._guard.kill()
        self._guard.communicate()
