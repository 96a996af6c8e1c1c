"""Makes a list of runs on this machine, some at a time."""

import math
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from time import monotonic
from typing import Protocol

from ..errors import PreregError, count
from ..plan.schema import TRIAL, Key
from ..progress import Progress
from ..storage.runs import Failure
from . import stops
from .api import Paused
from .attempt import Attempt, Job, Used
from .command import Commands
from .processes import Children, allowed_cores
from .worker import Advanced, Died, Worker

MOST_CRASHES = 3
"""In a row. After that the runner is taken to be broken, and the other runs are left untried."""
BATCH_SECONDS = 0.2


class Listener(Protocol):
    """Is told of a pool's runs, one call at a time. By raising a `PreregError`, it stops further runs."""

    def begin(self, keys: list[Key], used: Used) -> None:
        """These runs are about to start, with this code."""

    def end(self, attempt: Attempt) -> None: ...


@contextmanager
def open_pool(
    job: Job, listener: Listener, meter: Progress, slots: int, is_called_off: Callable[[], bool] | None = None
) -> Iterator["Pool"]:
    """While a pool is open, a stop signal interrupts nothing here.

    It is passed on to every process, the runs that had ended are delivered, and then `Stopped` is raised.
    On a cluster's worker, `is_called_off` tells of a stop too, and a run gets one thread.
    """
    with ExitStack() as stack:
        held = stack.enter_context(stops.held_back())
        stack.callback(held.clear)  # `children.stop` tells of them, so they are not raised again
        threads = 1 if is_called_off else max(1, allowed_cores() // slots) if slots > 1 else None
        children = stack.enter_context(closing(Children(threads, is_called_off or bool)))
        pool = stack.enter_context(closing(Pool(job, listener, meter, slots, children)))
        with pool.stopping_on_errors():
            yield pool
    if children.stop:
        raise stops.Stopped(children.stop)


class Pool:
    """Some slots, each a thread that takes runs from one queue and has a worker or a command make them.

    A slot takes one run at a time, and more at once while runs prove quick. A packed runner takes the slot's
    whole share. If a worker dies, the run that it was making is a failed attempt, the rest go back in the
    queue, and the slot starts another worker.
    """

    def __init__(self, job: Job, listener: Listener, meter: Progress, slots: int, children: Children) -> None:
        self.job, self.listener, self.meter, self.children = job, listener, meter, children
        self._slots = slots
        self.commands = Commands(job, children)
        self.broken: list[str] = []
        """Why no further run was made."""
        self.is_halted = False
        self._workers: dict[int, Worker] = {}
        self._lock = threading.RLock()
        self._queue: deque[Key] = deque()
        self._crashes: set[object] = set()
        """The runs that have crashed in a row or, in a search, their trials."""
        self._pack_size = 1

    def close(self) -> None:
        for worker in self._workers.values():
            worker.close()

    @contextmanager
    def stopping_on_errors(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self.children.ask_to_stop(signal.SIGINT)
            raise

    def has_command(self, key: Key) -> bool:
        return bool(self.job.plan.command or self.job.plan.arms[key.arm].command)

    def _worker(self, slot: int) -> Worker:
        if slot not in self._workers:
            self._workers[slot] = Worker(self.job, self.children)
        return self._workers[slot]

    def used_before(self, keys: list[Key]) -> dict[Key, Used]:
        """What is known beforehand of the code of each arm's first run. For that, a runner is loaded."""
        coming = {}
        for key in reversed({key.arm: key for key in reversed(keys)}.values()):
            if self.has_command(key):
                coming[key] = Used(self.commands.unseen(key).code, presumes=True)
            else:
                coming[key] = self._worker(0).ready.used
        return coming

    def is_packed(self, key: Key, slot: int = 0) -> bool:
        return not self.has_command(key) and self._worker(slot).ready.packed

    def make(self, keys: list[Key]) -> None:
        self._queue.extend(keys)
        self._pack_size = math.ceil(sum(not self.has_command(key) for key in keys) / self._slots)
        with ThreadPoolExecutor(self._slots) as threads:
            slots = [threads.submit(self._serve, slot) for slot in range(min(self._slots, len(keys)))]
        for slot in slots:
            slot.result()

    def halt(self, reason: str = "") -> None:
        self.is_halted = True
        if reason and reason not in self.broken:
            self.broken.append(reason)

    def _serve(self, slot: int) -> None:
        size = 1
        with self.stopping_on_errors():
            try:
                while keys := self._take(size, slot):
                    began = monotonic()
                    self._make(slot, keys)
                    size = min(2 * size, 1000) if monotonic() - began < BATCH_SECONDS else max(1, size // 2)
            except Paused:
                self.halt()
            except PreregError as error:
                self.halt(str(error))

    def _next(self) -> Key | None:
        with self._lock:
            is_over = self.is_halted or self.job.is_out_of_time or self.children.stop
            return None if is_over or not self._queue else self._queue[0]

    def _take(self, size: int, slot: int) -> list[Key]:
        """The next runs, which are all of one arm unless they form a pack."""
        # Loading takes long, so it is done with the lock free.
        packed = (first := self._next()) and self.is_packed(first, slot)
        with self._lock:
            if not (first := self._next()):
                return []
            if len(self._crashes) >= MOST_CRASHES:
                what = "command" if self.has_command(first) else "runner"
                crashes = count(len(self._crashes), "trial" if self.job.plan.search else "run")
                raise PreregError(
                    f"the {what} crashed on {crashes} in a row. Next time, the others go first."
                )
            keys = [self._queue.popleft()]
            size = 1 if self.has_command(first) else self._pack_size if packed else size
            while self._queue and len(keys) < size:
                following = self._queue[0]
                if self.has_command(following) or not (packed or following.arm == first.arm):
                    break
                keys.append(self._queue.popleft())
            return keys

    def _begin(self, keys: list[Key], used: Used) -> None:
        with self._lock:
            self.listener.begin(keys, used)

    def _make(self, slot: int, keys: list[Key]) -> None:
        maker = self.commands if self.has_command(keys[0]) else self._worker(slot)
        left, begun = dict.fromkeys(keys), set[Key]()
        try:
            for message in maker.make(keys, self._begin):
                if isinstance(message, Attempt):
                    del left[message.key]
                else:
                    begun.update(message.shares)
                self.deliver(message)
        except Died as death:
            used, packed = self._workers.pop(slot).ready
            blamed = [key for key in left if key in begun] if packed and len(left) > 1 else list(left)[:1]
            if not blamed:  # nothing says which run of the pack it was, so smaller packs narrow it down
                self._pack_size = max(1, len(left) // 2)
            for key in blamed:
                del left[key]
                self.deliver(Attempt(key, used, failure=Failure.CRASHED, reason=str(death)))
        with self._lock:
            self._queue.extendleft(reversed(left))

    def deliver(self, message: Advanced | Attempt) -> None:
        with self._lock:
            if isinstance(message, Advanced):
                return self.meter.update(*message)
            if message.failure is Failure.STOPPED and not message.tables:
                return  # it has not failed, and its launch record tells of it
            key = message.key
            crashed = (key.arm, dict(key.levels)[TRIAL]) if self.job.plan.search else key
            self._crashes = set() if message.came_to_an_end else self._crashes | {crashed}
            self.is_halted |= message.failure is Failure.CODE_CHANGED
            try:
                self.listener.end(message)
            except PreregError as error:  # the runs that have ended meanwhile are still delivered
                self.halt(str(error))
            self.meter.finish(key, message.device)
