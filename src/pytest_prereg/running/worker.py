"""A process in which the plan's Python runner makes runs, so that no run can kill the command.

The command sends it a job, and is told that it is `Ready`. For each list of runs that follows, it sends back
progress and attempts, and then None, or the `Paused` or `PreregError` that ended the list.
"""

import os
import pickle
import signal
import subprocess
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from time import monotonic
from typing import Any, NamedTuple

from ..errors import PreregError
from ..plan.schema import Key
from . import stops
from .api import Failed, Paused, Run
from .attempt import Attempt, Job, Used
from .in_process import WatchedRun, describe
from .processes import PYTHON, Children, ending
from .watch import Watch

REPORT_EVERY = 0.25
TO_EXIT = 60
"""Seconds that a worker gets to end by itself, in which a tracker may still be uploading."""
INTERRUPTED = 130
_START = f"import gc; gc.disable(); from {__name__} import serve; gc.freeze(); gc.enable(); serve({{}}, {{}})"
"""To collect garbage among the harness's own imports would add a fifth to a worker's start."""


class Ready(NamedTuple):
    used: Used
    packed: bool


class Advanced(NamedTuple):
    shares: dict[Key, float]
    device: str


class Died(Exception):
    """A worker's process has ended in the middle of its work."""


class Worker:
    """The command's hold on a worker."""

    def __init__(self, job: Job, children: Children) -> None:
        # With no limit on its threads it is the only worker, and may use the terminal.
        on_terminal = children.threads is None and os.isatty(0)
        # Its standard streams carry the messages, so the runner is handed copies of ours. Windows can hand
        # over none, and there the runner prints to standard error.
        streams = {"stdin": os.dup(0)} if stops.POSIX and on_terminal else {}
        if stops.POSIX:
            streams["stdout"] = os.dup(1)
        command = [*PYTHON, "-c", _START.format(streams.get("stdin"), streams.get("stdout", 2))]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "pass_fds": list(streams.values())}
        try:
            self._process: Any = children.start(command, job.root, on_terminal=on_terminal, **pipes)
        finally:
            for descriptor in streams.values():
                os.close(descriptor)
        self._job, self._children = job, children
        self._ready: Ready | None = None

    @property
    def ready(self) -> Ready:
        """Waits until the runner is loaded."""
        if not self._ready:
            self._send(self._job)
            try:
                self._ready = self._receive()
            except Died as death:
                raise PreregError(f"the runner {self._job.plan.runner} cannot be loaded: {death}.") from None
        return self._ready

    def _send(self, message: Any) -> None:
        with suppress(OSError):  # the next read finds that it has died
            self._process.stdin.write(pickle.dumps(message))
            self._process.stdin.flush()

    def _receive(self) -> Any:
        try:
            message = pickle.load(self._process.stdout)
        except (EOFError, pickle.UnpicklingError):
            self.close()
            if self._children.stop or self._process.returncode in (INTERRUPTED, -signal.SIGINT):
                raise stops.Stopped(self._children.stop or signal.SIGINT) from None
            raise Died(f"its process {ending(self._process.returncode)}") from None
        if isinstance(message, Exception):
            raise message
        return message

    def make(
        self, keys: list[Key], before: Callable[[list[Key], Used], None]
    ) -> Iterator[Advanced | Attempt]:
        before(keys, self.ready.used)
        self._send(keys)
        return iter(self._receive, None)

    def close(self) -> None:
        if self._process.stdout.closed:
            return
        with suppress(OSError):
            self._process.stdin.close()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(TO_EXIT)
        self._process.stdout.close()
        self._children.end(self._process)


def _load_runner(root: Path, name: str) -> Any:
    module, _, function = name.partition(":")
    sys.path[:0] = [folder for folder in (str(root), str(root / "src")) if folder not in sys.path]
    try:
        return getattr(import_module(module), function)
    except (Exception, SystemExit) as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        where = f" ({place.filename}:{place.lineno})" if Path(place.filename).is_relative_to(root) else ""
        raise PreregError(f"the runner {name} cannot be loaded: {describe(error):.500}{where}") from None


class _Work:
    """What a worker does."""

    def __init__(self, job: Job, send: Callable[[Any], None]) -> None:
        self.job, self.send = job, send
        self.watch = Watch.of(job.root)
        self.watch.follow(job.scope)
        self.watch.next_run()
        self.runner = _load_runner(job.root, str(job.plan.runner))
        self.packed = getattr(self.runner, "takes_a_pack", False)
        self.shares: dict[Key, float] = {}
        self.begun: set[Key] = set()
        self.reported = -REPORT_EVERY

    def progress(self, run: Run, share: float) -> None:
        self.shares[run.key] = min(1.0, max(0.0, float(share)))
        if run.key not in self.begun or monotonic() - self.reported >= REPORT_EVERY:
            self.begun.add(run.key)
            self.send(Advanced(self.shares, str(run.device)))
            self.shares, self.reported = {}, monotonic()

    def make(self, keys: list[Key]) -> None:
        if self.packed:
            self.call(keys)
            return
        for key in keys:
            if self.job.is_out_of_time:
                raise Paused
            if not self.call([key]):
                return  # the command decides whether to go on

    def call(self, keys: list[Key]) -> bool:
        """Call the runner once, and say whether its last run came to an end."""
        left, came_to_an_end = dict.fromkeys(WatchedRun.of(self.job, key) for key in keys), True
        for run in left:
            run.on_progress = self.progress
        os.chdir(self.job.root)  # an earlier run may have left it
        stops.listen()  # or have had an event loop
        if stops.heard():
            raise KeyboardInterrupt
        self.watch.next_run()
        try:
            results = self.runner(list(left)) if self.packed else [(run, self.runner(run))]
            for run, outputs in results:
                if not isinstance(run, WatchedRun) or run not in left:
                    raise PreregError(f"it gave a result for a run that it did not owe: {run!r:.120}")
                del left[run]
                came_to_an_end = self.end(run, outputs)
        except Paused:
            raise Paused from None  # the runner's own may hold anything
        except (Exception, SystemExit) as error:
            if not isinstance(error, Failed | PreregError):  # which say all that there is to say
                traceback.print_exception(error)
            if not self.packed:
                return self.end(run, error)
            for run in (one for one in left if one.key in self.begun):
                self.end(run, PreregError(describe(error)))  # even a Failed, which cannot have meant them all
            raise PreregError(f"the runner stopped: {describe(error):.500}") from None
        for owed in left:
            if owed.out_of_time:
                raise Paused
            raise PreregError(f"the runner gave no result for {self.job.plan.name_of(*owed.key)}.")
        return came_to_an_end

    def end(self, run: WatchedRun, given: Any) -> bool:
        """Send the attempt for a run's outputs or its error, and say whether it came to an end."""
        given = KeyboardInterrupt() if stops.heard() else given
        with stops.held_back():
            attempt = run.end(None, given) if isinstance(given, BaseException) else run.end(given, None)
            self.shares.pop(run.key, None)
            self.send(attempt)
        if isinstance(given, KeyboardInterrupt):
            raise given
        return attempt.came_to_an_end


def serve(stdin: int | None, stdout: int) -> None:
    """Messages come and go on the standard streams, in whose place the runner gets the descriptors given."""
    inbox, outbox = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    nowhere = os.open(os.devnull, os.O_RDWR)
    os.dup2(nowhere if stdin is None else stdin, 0)
    os.dup2(stdout, 1)
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]

    def let_go() -> None:
        """A fork that kept the pipe open would hide this process's death from its parent."""
        os.dup2(nowhere, inbox.fileno())
        os.dup2(nowhere, outbox.fileno())

    def send(message: Any) -> None:
        with suppress(BrokenPipeError):  # the command was killed, and its guard is about to stop this process
            outbox.write(pickle.dumps(message))
            outbox.flush()

    if stops.POSIX:
        os.register_at_fork(after_in_child=let_go)
    stops.listen()
    try:
        work = _Work(pickle.load(inbox), send)
        send(Ready(work.watch.so_far({}), work.packed))
        while keys := pickle.load(inbox):
            try:
                work.make(keys)
                send(None)
            except (Paused, PreregError) as end:
                send(end)
    except PreregError as error:
        send(error)
    except EOFError:  # the command has no more to do
        pass
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
