"""Starts the processes that make runs, and sees to it that none outlives the command."""

import os
import pickle
import signal
import subprocess
import sys
import threading
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from time import time
from typing import Any

from ..errors import PreregError
from ..plan.schema import Key
from . import stops, worker
from .messages import Broken, Idle, Job, Message, Ready
from .stops import POSIX, Stopped

TO_EXIT = 60
"""Seconds that a worker gets to end by itself, in which a tracker may still be uploading."""
_PYTHON = [sys.executable, "-P", *(["-B"] if sys.dont_write_bytecode else [])]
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
        self._lock, self._hurry, self._closing = threading.Lock(), threading.Event(), threading.Event()
        stops.listen()
        self.heard_before = len(stops.heard())
        self._guard = subprocess.Popen(
            [*_PYTHON, "-m", stops.__name__, self._mark],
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
        if not self._asked and (heard := stops.heard()[self.heard_before :]):
            self.ask_to_stop(heard[0])
        elif not self._asked and self._is_called_off():
            self.ask_to_stop(signal.SIGTERM)
        return self._asked

    def ask_to_stop(self, number: int) -> None:
        self.stopped_at, self._asked = self.stopped_at or time(), self._asked or number

    def _watch(self) -> None:
        while not self.stop and not self._closing.wait(stops.POLL):
            pass
        if number := self.stop:
            with self._lock:
                leaders = list(self._marks)
            stops.stop_all(self._mark, leaders, number, self._hurry)

    def _tell_the_guard(self, process: subprocess.Popen[bytes]) -> None:
        assert self._guard.stdin
        with suppress(OSError):  # a scheduler's signal may have ended it
            self._guard.stdin.write(b"%d\n" % process.pid)

    def start(
        self, command: Sequence[str], *, on_terminal: bool = False, **options: Any
    ) -> subprocess.Popen[bytes]:
        """A process that needs the terminal, as for a debugger, has to stay in our session."""
        mark = f"{self._mark}_{uuid.uuid4().hex.upper()}"
        variables = {
            **({"OMP_NUM_THREADS": str(self.threads)} if self.threads else {}),
            **os.environ,
            mark: "1",
        }
        with self._lock:
            if number := self.stop:
                raise Stopped(number)
            process = subprocess.Popen(command, env=variables, start_new_session=not on_terminal, **options)
            self._marks[process.pid] = mark
            self._tell_the_guard(process)
        return process

    def end(self, process: subprocess.Popen[bytes]) -> int:
        """Stop a process, if it is still running, and all that it has left behind. Gives its status."""
        if process.pid not in self._marks:
            return process.wait()
        if self.stop:
            self._watcher.join()
        elif process.poll() != 0:
            stops.stop_all(self._marks[process.pid], [process.pid], signal.SIGTERM, self._hurry)
        elif POSIX:  # all went well, so a server that has left its group is meant to stay
            with suppress(ProcessLookupError, PermissionError):  # macOS gives the second for zombies
                os.killpg(process.pid, signal.SIGKILL)
        status = process.wait()
        with self._lock:
            if self._marks.pop(process.pid, None):
                self._tell_the_guard(process)
        return status

    def close(self, *, in_a_hurry: bool) -> None:
        if in_a_hurry:
            self._hurry.set()
        self._closing.set()
        self._watcher.join()
        self._guard.kill()
        self._guard.communicate()


class Died(Exception):
    """A worker's process has ended in the middle of its work."""


class Worker:
    """A process in which the plan's Python runner makes runs, so that no run can kill the command."""

    def __init__(self, root: Path, job: Job, children: Children) -> None:
        # With no limit on its threads it is the only worker, and may use the terminal.
        on_terminal = children.threads is None and os.isatty(0)
        streams = {"stdin": os.dup(0)} if POSIX and on_terminal else {}
        if POSIX:
            streams["stdout"] = os.dup(1)
        serve = f"serve({streams.get('stdin')}, {streams.get('stdout', 2)})"
        try:
            self._process = children.start(
                [*_PYTHON, "-c", f"from {worker.__name__} import serve; {serve}"],
                on_terminal=on_terminal,
                cwd=root,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                pass_fds=list(streams.values()),
            )
        finally:
            for descriptor in streams.values():
                os.close(descriptor)
        self._job, self._children = job, children
        self._ready: Ready | None = None

    @property
    def ready(self) -> Ready:
        """Waits until the runner is loaded."""
        if self._ready is None:
            self._send(self._job)
            try:
                answer = self._receive()
            except Died as death:
                raise PreregError(f"the runner {self._job.plan.runner} cannot be loaded: {death}.") from None
            if isinstance(answer, Broken):
                self.close()
                raise PreregError(answer.reason)
            self._ready = answer
        return self._ready

    def _send(self, message: Any) -> None:
        assert self._process.stdin
        with suppress(OSError):  # the next read finds that it has died
            self._process.stdin.write(pickle.dumps(message))
            self._process.stdin.flush()

    def _receive(self) -> Any:
        assert self._process.stdout
        try:
            return pickle.load(self._process.stdout)
        except (EOFError, pickle.UnpicklingError):
            status = self.close()
        if self._children.stop or status in (worker.INTERRUPTED, -signal.SIGINT):
            raise Stopped(self._children.stop or signal.SIGINT)
        raise Died(f"its process {ending(status)}")

    def make(self, keys: list[Key]) -> Iterator[Message | Idle]:
        self._send(keys)
        while not isinstance(message := self._receive(), Idle):
            yield message
        yield message

    def close(self) -> int:
        assert self._process.stdin and self._process.stdout
        with suppress(OSError):
            self._process.stdin.close()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(TO_EXIT)
        self._process.stdout.close()
        return self._children.end(self._process)
