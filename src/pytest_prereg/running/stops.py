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
from socket import socket, socketpair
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


_ends: tuple[socket, socket] | None = None
"""Python writes each signal that has a handler to its wakeup file, so no handler can hide one."""
_heard: list[int] = []
_lock = threading.Lock()


def listen() -> None:
    """Begin to hear of stops, or go on. Only the main thread can, and not while an event loop does."""
    global _ends
    if threading.current_thread() is not threading.main_thread():
        return
    _ends = _ends or socketpair()  # Windows takes no pipe
    for end in _ends:
        end.setblocking(False)
    if (earlier := signal.set_wakeup_fd(_ends[1].fileno(), warn_on_full_buffer=False)) > 0:
        signal.set_wakeup_fd(earlier, warn_on_full_buffer=earlier != _ends[1].fileno())


def heard() -> list[int]:
    """The stop signals that this process has had since it began to listen."""
    with _lock, suppress(BlockingIOError):
        while _ends and (numbers := _ends[0].recv(4096)):
            _heard.extend(number for number in numbers if number in SIGNALS)
    return _heard


def _forget() -> None:
    """A signal to a fork, such as the one that ends a pool's worker, is none to its parent."""
    global _ends, _heard, _lock
    if _ends and (earlier := signal.set_wakeup_fd(-1)) != _ends[1].fileno():
        signal.set_wakeup_fd(earlier)
    for end in _ends or ():
        end.close()
    _ends, _heard, _lock = None, [], threading.Lock()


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
