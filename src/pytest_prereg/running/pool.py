"""Makes a list of runs on this machine, some at a time."""

import math
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path
from time import monotonic, time
from typing import Self

from ..errors import PreregError
from ..plan.schema import Key
from ..storage.format import Code
from .command import Commands
from .messages import Advanced, Broken, Finished, Idle, Job, Message, Send
from .processes import GRACE, Child, Died, Worker

MOST_CRASHES = 3
"""In a row. After that the runner is taken to be broken, and the other runs are left untried."""
BATCH_SECONDS = 0.2


class Pool:
    """Some slots, each a thread that takes runs from one queue and has a worker or a command make them.

    A slot takes one run at a time, and more at once while runs prove quick. A packed runner takes the slot's
    whole share. If a worker dies, the run that it was making is a failed attempt, the rest go back in the
    queue, and the slot starts another worker. Messages reach `receive` one at a time.
    """

    def __init__(self, root: Path, job: Job, slots: int, threads: int | None) -> None:
        self.root, self.job, self.slots, self.threads = root, job, slots, threads
        self._workers: dict[int, Worker] = {}
        self._children: dict[int, Child] = {}
        self._commands: Commands | None = None
        self._lock = threading.RLock()
        self._queue: deque[Key] = deque()
        self._stopped = self._interrupted = False
        self._crashes = 0
        self._pack_size = 1

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *rest: object) -> None:
        if kind:
            self._interrupt()
        for worker in self._workers.values():
            worker.close()

    def _interrupt(self) -> None:
        with self._lock:
            self._stopped = self._interrupted = True
            children = list(self._children.values())
        for child in children:
            child.ask_to_stop(signal.SIGINT)
        end = monotonic() + GRACE
        for child in children:
            child.end_within(end - monotonic())

    def _started(self, slot: int, child: Child) -> None:
        with self._lock:
            self._children[slot] = child
            if self._interrupted:
                child.end_within(0)

    def has_command(self, key: Key) -> bool:
        return bool(self.job.plan.command or self.job.plan.arms[key.arm].command)

    def _worker(self, slot: int) -> Worker:
        if slot not in self._workers:
            self._workers[slot] = Worker(self.root, self.job, self.threads)
            self._started(slot, self._workers[slot].child)
        return self._workers[slot]

    @property
    def commands(self) -> Commands:
        with self._lock:
            self._commands = self._commands or Commands(self.root, self.job)
            return self._commands

    def code_before(self, key: Key) -> Code:
        """What is known of a run's code before it starts. For that, a runner is loaded."""
        return self.commands.code(key) if self.has_command(key) else self._worker(0).ready.code

    def is_packed(self, key: Key) -> bool:
        return not self.has_command(key) and self._worker(0).ready.packed

    def make(self, keys: list[Key], before: Callable[[list[Key], Code], None], receive: Send) -> None:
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
                self._interrupt()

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
                    self._with_command(slot, keys[0])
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
            if self._crashes >= MOST_CRASHES:
                what = "command" if self.has_command(self._queue[0]) else "runner"
                raise PreregError(
                    f"the {what} crashed on {self._crashes} runs in a row. Next time, the others are tried "
                    "first."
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
        deadline = self.job.deadline
        return bool(self._queue) and not self._stopped and (deadline is None or time() < deadline)

    def _with_command(self, slot: int, key: Key) -> None:
        code = self.commands.code(key)
        with self._lock:
            self._before([key], code)
        # A command's slot may have a worker too, so its process goes under another number.
        self._deliver(
            self.commands.make(key, code, self.threads, lambda child: self._started(-1 - slot, child))
        )

    def _with_worker(self, slot: int, keys: list[Key]) -> None:
        worker = self._worker(slot)
        ready = worker.ready
        with self._lock:
            self._before(keys, ready.code)
        left, begun = dict.fromkeys(keys), set[Key]()
        try:
            for message in worker.make(keys):
                if isinstance(message, Idle):
                    self._stopped |= message.paused
                    break
                if isinstance(message, Finished):
                    del left[message.key]
                elif isinstance(message, Advanced):
                    begun.update(message.shares)
                self._deliver(message)
        except Died as death:
            del self._workers[slot]
            for key in self._to_blame(list(left), begun, packed=ready.packed):
                del left[key]
                self._deliver(Finished(key, ready.code, "unknown", error=str(death), crashed=True))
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
            if self._interrupted:  # a run that was cut short has not failed
                if not isinstance(message, Finished) or (message.crashed and not message.tables):
                    return
            elif isinstance(message, Broken):
                self._stopped = True
            try:
                self._receive(message)
            except PreregError as error:
                self._stopped = True
                self._receive(Broken(str(error)))
            if isinstance(message, Finished):
                self._crashes = self._crashes + 1 if message.crashed else 0
