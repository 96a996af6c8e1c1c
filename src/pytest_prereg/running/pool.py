"""Makes a list of runs on this machine, some at a time."""

import math
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from time import monotonic
from typing import Self

from ..errors import PreregError, count
from ..plan.schema import TRIAL, Key
from ..project.code import Used
from ..storage.runs import Failure
from . import stops
from .command import Commands
from .messages import Advanced, Attempt, Broken, Idle, Job, Message, Send
from .processes import Children, Died, Worker, allowed_cores

MOST_CRASHES = 3
"""In a row. After that the runner is taken to be broken, and the other runs are left untried."""
BATCH_SECONDS = 0.2


class Pool:
    """Some slots, each a thread that takes runs from one queue and has a worker or a command make them.

    A slot takes one run at a time, and more at once while runs prove quick. A packed runner takes the slot's
    whole share. If a worker dies, the run that it was making is a failed attempt, the rest go back in the
    queue, and the slot starts another worker. Messages reach `receive` one at a time.

    While a pool is open, a stop signal interrupts nothing here. It is passed on to every process, the runs
    that had ended are delivered, and `Stopped` is raised at the end.
    """

    def __init__(
        self,
        root: Path,
        job: Job,
        slots: int,
        threads: int | None = None,
        is_called_off: Callable[[], bool] = bool,
    ) -> None:
        self.root, self.job, self.slots, self._is_called_off = root, job, slots, is_called_off
        self._threads = max(1, allowed_cores() // slots) if slots > 1 else threads
        self._workers: dict[int, Worker] = {}
        self._lock = threading.RLock()
        self._queue: deque[Key] = deque()
        self._stopped = False
        self._crashes: set[object] = set()
        """The runs that have crashed in a row or, in a search, their trials."""
        self._pack_size = 1

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            stack.callback(stack.enter_context(stops.held_back()).clear)
            self.children = Children(self._threads, self._is_called_off)
            self.commands = Commands(self.root, self.job, self.children)
            self._open = stack.pop_all()
        return self

    def __exit__(self, kind: type[BaseException] | None, *rest: object) -> None:
        with self._open:
            in_a_hurry = True  # unless no second Ctrl-C comes
            try:
                if kind:
                    self.children.ask_to_stop(signal.SIGINT)
                if stops.heard()[self.children.heard_before :].count(signal.SIGINT) < 2:
                    for worker in self._workers.values():
                        worker.close()
                    in_a_hurry = False
            finally:
                self.children.close(in_a_hurry=in_a_hurry)
        if not kind and (number := self.children.stop):
            raise stops.Stopped(number)

    def has_command(self, key: Key) -> bool:
        return bool(self.job.plan.command or self.job.plan.arms[key.arm].command)

    def _worker(self, slot: int) -> Worker:
        if slot not in self._workers:
            self._workers[slot] = Worker(self.root, self.job, self.children)
        return self._workers[slot]

    def used_before(self, key: Key) -> Used:
        """What is known of a run's code before it starts. For that, a runner is loaded."""
        if self.has_command(key):
            return Used(self.commands.unseen(key).code, presumes=True)
        return self._worker(0).ready.used

    def is_packed(self, key: Key) -> bool:
        return not self.has_command(key) and self._worker(0).ready.packed

    def make(self, keys: list[Key], before: Callable[[list[Key], Used], None], receive: Send) -> None:
        """`before` is called with runs that are about to start, and their code. It may refuse them."""
        self._queue.extend(keys)
        self._before, self._receive = before, receive
        self._pack_size = math.ceil(sum(not self.has_command(key) for key in keys) / self.slots)
        if self.slots == 1:
            self._serve(0)
            return
        errors: list[BaseException] = []

        def serve(slot: int) -> None:
            try:
                self._serve(slot)
            except BaseException as error:
                errors.append(error)
                self.children.ask_to_stop(signal.SIGINT)

        slots = range(min(self.slots, len(keys)))
        threads = [threading.Thread(target=serve, args=[slot], daemon=True) for slot in slots]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        if errors:
            raise errors[0]

    def _serve(self, slot: int) -> None:
        size = 1
        try:
            while keys := self._take(size, slot):
                began = monotonic()
                if self.has_command(keys[0]):
                    self._with_command(keys[0])
                else:
                    self._with_worker(slot, keys)
                    size = min(2 * size, 1000) if monotonic() - began < BATCH_SECONDS else max(1, size // 2)
        except PreregError as error:
            self._deliver(Broken(str(error)))

    def _take(self, size: int, slot: int) -> list[Key]:
        """The next runs, which are all of one arm unless they form a pack."""
        with self._lock:
            first = self._queue[0] if self._may_go_on() else None
        # Loading takes long, so it is done with the lock free.
        packed = first and not self.has_command(first) and self._worker(slot).ready.packed
        with self._lock:
            if not self._may_go_on():
                return []
            if len(self._crashes) >= MOST_CRASHES:
                what = "command" if self.has_command(self._queue[0]) else "runner"
                crashes = count(len(self._crashes), "trial" if self.job.plan.search else "run")
                raise PreregError(
                    f"the {what} crashed on {crashes} in a row. Next time, the others are tried first."
                )
            keys = [self._queue.popleft()]
            if self.has_command(keys[0]):
                return keys
            while self._queue and len(keys) < (self._pack_size if packed else size):
                following = self._queue[0]
                if self.has_command(following) or not (packed or following.arm == keys[0].arm):
                    break
                keys.append(self._queue.popleft())
            return keys

    def _may_go_on(self) -> bool:
        return bool(self._queue) and not (self._stopped or self.job.is_out_of_time or self.children.stop)

    def _with_command(self, key: Key) -> None:
        def before(used: Used) -> None:
            with self._lock:
                self._before([key], used)

        self._deliver(self.commands.make(key, before))

    def _with_worker(self, slot: int, keys: list[Key]) -> None:
        worker = self._worker(slot)
        ready = worker.ready
        with self._lock:
            self._before(keys, ready.used)
        left, begun = dict.fromkeys(keys), set[Key]()
        try:
            for message in worker.make(keys):
                if isinstance(message, Idle):
                    self._stopped |= message.paused
                    break
                if isinstance(message, Attempt):
                    del left[message.key]
                elif isinstance(message, Advanced):
                    begun.update(message.shares)
                self._deliver(message)
        except Died as death:
            del self._workers[slot]
            for key in self._to_blame(list(left), begun, packed=ready.packed):
                del left[key]
                self._deliver(Attempt(key, ready.used, "unknown", failure=Failure.CRASHED, reason=str(death)))
        with self._lock:
            self._queue.extendleft(reversed(left))

    def _to_blame(self, left: list[Key], begun: set[Key], *, packed: bool) -> Iterator[Key]:
        if not packed or len(left) == 1:
            yield from left[:1]
        elif begun.intersection(left):
            yield from (key for key in left if key in begun)
        else:  # nothing says which run of the pack it was, so smaller packs narrow it down
            self._pack_size = max(1, len(left) // 2)

    def _deliver(self, message: Message) -> None:
        with self._lock:
            if isinstance(message, Attempt):
                if message.failure is Failure.STOPPED and not message.tables:
                    return  # it has not failed, and its mark tells of it
                key = message.key
                crashed = (key.arm, dict(key.levels)[TRIAL]) if self.job.plan.search else key
                self._crashes = set() if message.came_to_an_end else self._crashes | {crashed}
                self._stopped |= message.failure is Failure.CODE_CHANGED
            elif isinstance(message, Broken):
                self._stopped = True
            try:
                self._receive(message)
            except PreregError as error:
                self._stopped = True
                self._receive(Broken(str(error)))
