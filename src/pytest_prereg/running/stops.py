"""Stop signals: hearing of one whoever handles it, and passing one on to a whole tree of processes.

Run as a program, this is the guard that stops a command's processes if the command itself is killed. Each
command starts one, so it imports little.
"""

import os
import signal
import sys
import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from time import monotonic, sleep

POSIX = os.name == "posix"
GRACE = 5
"""Seconds that each process gets to save its state, once it has been asked to stop."""
POLL = 0.05
SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP" if POSIX else "SIGBREAK")]


class Stopped(KeyboardInterrupt):
    """A stop reached the command. Its runs have ended, and the finished ones are stored."""

    def __init__(self, number: int = signal.SIGINT) -> None:
        self.status = 128 + number


class _Listener:
    """Python writes each signal that has a handler to its wakeup file, so no handler can hide one."""

    def __init__(self) -> None:
        self.heard: list[int] = []
        self.lock = threading.Lock()
        if POSIX:
            reader, self.writer = os.pipe()
            for end in (reader, self.writer):
                os.set_blocking(end, False)
            self.read = lambda: os.read(reader, 4096)
        else:  # Windows takes only a socket
            import socket

            self._ends = socket.socketpair()
            for one in self._ends:
                one.setblocking(False)
            self.read, self.writer = lambda: self._ends[0].recv(4096), self._ends[1].fileno()


_listener: _Listener | None = None


def listen() -> None:
    """Begin to hear of stops, or go on. Only the main thread can, and not while an event loop does."""
    global _listener
    if threading.current_thread() is threading.main_thread():
        _listener = _listener or _Listener()
        if (earlier := signal.set_wakeup_fd(_listener.writer, warn_on_full_buffer=False)) > 0:
            signal.set_wakeup_fd(earlier, warn_on_full_buffer=earlier != _listener.writer)


def heard() -> list[int]:
    """The stop signals that this process has had since it began to listen."""
    if not _listener:
        return []
    with _listener.lock, suppress(BlockingIOError):
        while numbers := _listener.read():
            _listener.heard += [number for number in numbers if number in SIGNALS]
    return _listener.heard


def _forget() -> None:
    """A signal to a fork, such as the one that ends a pool's worker, is none to its parent."""
    global _listener
    if _listener and (earlier := signal.set_wakeup_fd(-1)) != _listener.writer:
        signal.set_wakeup_fd(earlier)
    _listener = None


if POSIX:
    os.register_at_fork(after_in_child=_forget)


@contextmanager
def held_back() -> Iterator[list[int]]:
    """Let no stop interrupt a block, but for a second Ctrl-C. Those left in the list are then raised."""
    held: list[int] = []
    earlier = {}

    def hold(number: int, frame: object) -> None:
        if number == signal.SIGINT and number in held:
            raise Stopped
        held.append(number)

    try:
        if threading.current_thread() is threading.main_thread():
            for number in SIGNALS:
                if signal.getsignal(number) not in (signal.SIG_IGN, None):
                    earlier[number] = signal.signal(number, hold)
        yield held
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
        for number in held:
            signal.raise_signal(number)


def _members(mark: str, leaders: Collection[int], known: list) -> list:
    """The living processes that descend from `leaders`, parents first.

    One whose parent has ended no longer shows its descent. It still has its leader's session or, if it began
    a session of its own, a variable in its environment whose name starts with `mark`.
    """
    import psutil

    since, younger = psutil.Process().create_time() - 60, []  # the guard may have been slow to start
    for number in psutil.pids():
        with suppress(psutil.Error):
            if (process := psutil.Process(number)).create_time() >= since and number != os.getpid():
                younger.append((process.create_time(), number, process))
    found, ours = [], set()
    for _, number, process in sorted(younger):
        with suppress(psutil.Error, OSError):
            descends = number in leaders or process.ppid() in ours or (POSIX and os.getsid(number) in leaders)
            if descends or process in known or any(name.startswith(mark) for name in process.environ()):
                ours.add(number)
                if process.status() != psutil.STATUS_ZOMBIE:
                    found.append(process)
    return found


def stop_all(mark: str, leaders: Collection[int], number: int, in_a_hurry: Callable[[], bool] = bool) -> None:
    """Send a signal to a tree of processes, and kill what is left of it after the grace, or in a hurry."""
    import psutil

    left, end = _members(mark, leaders, []), monotonic() + GRACE
    for process in left:
        with suppress(psutil.Error, OSError):
            if not POSIX:  # Ctrl-C has reached the whole console, and Windows has no other way to ask
                end = end if number == signal.SIGINT else 0
            elif number != signal.SIGINT or os.getpgid(process.pid) != os.getpgrp():  # else it has had Ctrl-C
                process.send_signal(number)
    while left and monotonic() < end and not in_a_hurry():
        sleep(POLL)
        left = _members(mark, leaders, left)
    end = monotonic() + GRACE  # one that waits on a disk may not die at all
    while left and monotonic() < end:
        for process in left:
            with suppress(psutil.Error):
                process.kill()
        sleep(POLL / 5)
        left = _members(mark, leaders, left)


def _guard(mark: str) -> None:
    """Each line of input names a process that has begun, or has ended. Input ends when the command dies."""
    leaders: set[int] = set()
    for line in sys.stdin:
        leaders ^= {int(line)}
    stop_all(mark, leaders, signal.SIGTERM)


if __name__ == "__main__":
    _guard(sys.argv[1])
