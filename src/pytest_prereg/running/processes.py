"""Starts the processes that make runs, and sees to it that none outlives the command."""

import atexit
import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..errors import PreregError
from ..plan.schema import Key
from . import worker
from .messages import Broken, Idle, Job, Message, Ready

POSIX = os.name == "posix"
GRACE = 5
"""Seconds that a process gets to save its state, once it has been asked to stop."""
TO_EXIT = 60
"""Seconds that a worker gets to end by itself, in which a tracker may still be uploading."""
_GUARD = f"""
read target || exit
read line && exit
kill -s TERM -- "$target"
n=0; while [ $n -lt {GRACE} ] && kill -s 0 -- "$target"; do sleep 1; n=$((n + 1)); done
[ $n -lt {GRACE} ] || kill -s KILL -- "$target"
"""
_STARTING = threading.Lock()
"""Held from a child's start until its guard knows of it. Python waits for that before it exits."""
atexit.register(_STARTING.acquire)


def allowed_cores() -> int:
    """The cores that this process may use, which in an allocation are fewer than the node has."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    granted = os.environ.get("SLURM_CPUS_PER_TASK") or os.environ.get("SLURM_CPUS_ON_NODE", "")
    return min(cores, int(granted)) if granted.isdigit() else cores


def environment(threads: int | None) -> dict[str, str]:
    if threads is None:
        return dict(os.environ)
    return {"OMP_NUM_THREADS": str(threads), **os.environ}


def ending(status: int) -> str:
    """How a process ended, in words that follow its name."""
    if status >= 0:
        return f"ended with status {status}"
    with suppress(ValueError):
        name = signal.Signals(-status).name
        return f"was killed by {name}, perhaps for lack of memory" if name == "SIGKILL" else f"died of {name}"
    return f"died of signal {-status}"


def _start_guard() -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        ["/bin/sh", "-c", _GUARD],
        bufsize=0,
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )


class Child:
    """A process, with all those that it starts.

    They form a process group, which is killed as soon as the first has ended. A kill of our own process
    would leave them running, so a shell waits on a pipe from us, and stops them if that closes with no word.
    A process that needs the terminal, as for a debugger, has to stay in our group, and only it is stopped.
    """

    def __init__(self, command: Sequence[str], *, on_terminal: bool = False, **options: Any) -> None:
        self._grouped = POSIX and not on_terminal
        self.ended = threading.Event()
        # In a thread, since Ctrl-C in the middle of `Popen` would lose track of a process that has begun.
        started: Future[None] = Future()
        threading.Thread(target=self._look_after, args=[command, options, started], daemon=True).start()
        started.result()

    def _look_after(self, command: Sequence[str], options: dict[str, Any], started: Future[None]) -> None:
        guard = None
        try:
            guard = _start_guard() if POSIX else None
            with _STARTING:
                self.process = subprocess.Popen(command, start_new_session=self._grouped, **options)
                if guard and guard.stdin:
                    guard.stdin.write(b"%d\n" % (-self.process.pid if self._grouped else self.process.pid))
        except Exception as error:
            started.set_exception(error)
            if guard:
                guard.communicate()
            return
        started.set_result(None)
        self.process.wait()
        self._kill()
        if guard:
            guard.communicate(b"\n")
        self.ended.set()

    def _kill(self) -> None:
        if not self._grouped:
            self.process.kill()
            return
        with suppress(ProcessLookupError, PermissionError):  # macOS gives the second for a group of zombies
            os.killpg(self.process.pid, signal.SIGKILL)

    def ask_to_stop(self, number: int) -> None:
        if self._grouped and not self.ended.is_set():  # on a terminal, Ctrl-C has reached it already
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.process.pid, number)

    def end_within(self, seconds: float) -> int:
        """Its status. If it has not ended in time, or the wait is interrupted, it is killed."""
        try:
            self.ended.wait(seconds)
        finally:
            if not self.ended.is_set():
                self._kill()
                self.ended.wait()
        return self.process.returncode


class Died(Exception):
    """A worker's process has ended in the middle of its work."""


class Worker:
    """A process in which the plan's Python runner makes runs, so that no run can kill the command."""

    def __init__(self, root: Path, job: Job, threads: int | None) -> None:
        """With no limit on its `threads` it is the only worker, and may use the terminal."""
        on_terminal = threads is None and os.isatty(0)
        streams = {"stdin": os.dup(0)} if POSIX and on_terminal else {}
        if POSIX:
            streams["stdout"] = os.dup(1)
        serve = f"serve({streams.get('stdin')}, {streams.get('stdout', 2)})"
        flags = ["-P", "-B"] if sys.dont_write_bytecode else ["-P"]  # with -P no project file hides a library
        try:
            self.child = Child(
                [sys.executable, *flags, "-c", f"from {worker.__name__} import serve; {serve}"],
                on_terminal=on_terminal,
                cwd=root,
                env=environment(threads),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                pass_fds=list(streams.values()),
            )
        finally:
            for descriptor in streams.values():
                os.close(descriptor)
        self._job = job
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
        assert self.child.process.stdin
        with suppress(BrokenPipeError):  # the next read finds that it has died
            self.child.process.stdin.write(pickle.dumps(message))
            self.child.process.stdin.flush()

    def _receive(self) -> Any:
        assert self.child.process.stdout
        try:
            return pickle.load(self.child.process.stdout)
        except (EOFError, pickle.UnpicklingError):
            status = self.close()
        if status in (worker.INTERRUPTED, -signal.SIGINT):
            raise KeyboardInterrupt
        raise Died(f"its process {ending(status)}")

    def make(self, keys: list[Key]) -> Iterator[Message | Idle]:
        self._send(keys)
        while not isinstance(message := self._receive(), Idle):
            yield message
        yield message

    def close(self, seconds: float = TO_EXIT) -> int:
        process = self.child.process
        assert process.stdin and process.stdout
        with suppress(BrokenPipeError):
            process.stdin.close()
        status = self.child.end_within(seconds)
        process.stdout.close()
        return status
