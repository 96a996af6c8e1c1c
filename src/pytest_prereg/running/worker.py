"""The process in which a Python runner is called. `processes.Worker` starts it, and gives it runs."""

import json
import os
import pickle
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from time import monotonic
from typing import Any

from ..errors import PreregError
from ..plan.schema import Key
from ..storage.runs import Failure
from . import stops
from .api import Failed, Paused, Run
from .ending import attempt_from, conclude, describe
from .folders import Scratch
from .messages import Advanced, Broken, Idle, Job, Ready
from .watch import Watch

REPORT_EVERY = 0.25
INTERRUPTED = 130


def sorted_copy(settings: dict[str, Any]) -> dict[str, Any]:
    """The order of a plan's keys is not frozen, so it must not reach a runner."""
    return json.loads(json.dumps(settings, sort_keys=True))


def _load_runner(root: Path, name: str) -> Any:
    module, _, function = name.partition(":")
    sys.path[:0] = [folder for folder in (str(root), str(root / "src")) if folder not in sys.path]
    try:
        return getattr(import_module(module), function)
    except (Exception, SystemExit) as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        where = f" ({place.filename}:{place.lineno})" if Path(place.filename).is_relative_to(root) else ""
        raise PreregError(f"the runner {name} cannot be loaded: {describe(error):.500}{where}") from None


def _show_crash(error: BaseException) -> None:
    """A runner that raises one of our errors has said all that there is to say."""
    if not isinstance(error, Failed | PreregError):
        traceback.print_exception(error)


class _LazyRun(Run):
    """A run whose scratch folder is made when it is first asked for, as most quick runs never do."""

    open_scratch: Callable[[Run], Path]

    @property
    def scratch(self) -> Path:
        return self.open_scratch(self)

    @scratch.setter
    def scratch(self, folder: Path | None) -> None:
        if folder:
            self.open_scratch = lambda run: folder


class _Work:
    def __init__(self, root: Path, job: Job, send: Callable[[Any], None]) -> None:
        self.root, self.job, self.send = root, job, send
        self.watch = Watch.of(root)
        self.watch.follow(job.scope)
        self.watch.next_run()
        self.runner = _load_runner(root, str(job.plan.runner))
        self.packed = getattr(self.runner, "takes_a_pack", False)
        self.settings_of = cache(partial(job.plan.settings_of, job.run_set))
        self.scratches: dict[Key, Scratch] = {}
        self.shares: dict[Key, float] = {}
        self.begun: dict[Key, Run] = {}
        self.reported = -REPORT_EVERY

    def prepare(self, key: Key) -> Run:
        job = self.job
        run = _LazyRun(
            study=job.study,
            arm=key.arm,
            unit=key.unit,
            levels=dict(key.levels),
            settings=sorted_copy(self.settings_of(key.arm, key.levels)),
            scratch=None,  # type: ignore[arg-type]
            deadline=job.deadline,
            on_progress=self.progress,
        )
        run.open_scratch = self.open_scratch
        return run

    def open_scratch(self, run: Run) -> Path:
        if run.key not in self.scratches:
            job = self.job
            scratch = Scratch(self.root, job.study, job.run_set, run.key, job.recipes[run.arm])
            scratch.open(self.watch.code(run.settings), self.watch.states)
            self.scratches[run.key] = scratch
            self.watch.scratches.add(scratch)
        return self.scratches[run.key].folder

    def progress(self, run: Run, share: float) -> None:
        first = run.key not in self.begun
        self.begun[run.key], self.shares[run.key] = run, min(1.0, max(0.0, float(share)))
        if first or monotonic() - self.reported >= REPORT_EVERY:
            self.send(Advanced(self.shares, str(run.device)))
            self.shares, self.reported = {}, monotonic()

    def begin(self) -> None:
        os.chdir(self.root)  # an earlier run may have left it
        stops.listen()  # or have had an event loop
        if stops.heard():
            raise KeyboardInterrupt
        self.watch.next_run()

    def one_by_one(self, keys: list[Key]) -> Iterator[tuple[Run, Any]]:
        for run in map(self.prepare, keys):
            if run.out_of_time:
                raise Paused
            self.begin()
            try:
                outputs = self.runner(run)
            except Paused:
                raise
            except (Exception, SystemExit) as error:
                _show_crash(error)
                outputs = error
            yield run, outputs

    def as_a_pack(self, keys: list[Key]) -> Iterator[tuple[Run, Any]]:
        left = dict.fromkeys(map(self.prepare, keys))
        self.begin()
        try:
            for run, outputs in self.runner(list(left)):
                if not isinstance(run, Run) or run not in left:
                    raise PreregError(f"it gave a result for a run that it did not owe: {run!r:.120}")
                del left[run]
                yield run, outputs
        except Paused:
            raise
        except (Exception, SystemExit) as error:
            _show_crash(error)
            self.send(Broken(f"the runner stopped: {describe(error):.500}"))
            crash = PreregError(describe(error))  # even a Failed, which cannot have meant them all
            yield from ((run, crash) for run in list(self.begun.values()) if run in left)
            return
        if owed := next(iter(left), None):
            if owed.out_of_time:
                raise Paused
            self.send(Broken(f"the runner gave no result for {self.job.plan.name_of(*owed.key)}."))

    def end(self, run: Run, outputs: Any) -> bool:
        """Send an attempt, and say whether it came to an end."""
        job, key, stop = self.job, run.key, Failure.OUT_OF_TIME if run._was_told_to_pause else None
        stop = Failure.STOPPED if stops.heard() else stop
        with stops.held_back():
            used = self.watch.used(self.settings_of(key.arm, key.levels))
            if scratch := self.scratches.pop(key, None):
                self.watch.scratches.discard(scratch)
                used.code = scratch.earlier_code | used.code
            outputs = stops.Stopped() if stop else outputs
            attempt = attempt_from(self.root, job.plan, job.run_set, run, outputs, used)
            conclude(self.root, job.plan, job.run_set, attempt, stop)
            attempt.has_scratch = scratch is not None
            self.shares.pop(key, None)
            self.begun.pop(key, None)
            self.send(attempt)
        if stop is Failure.STOPPED:
            raise KeyboardInterrupt
        return attempt.came_to_an_end

    def make(self, keys: list[Key]) -> Idle:
        try:
            for run, outputs in self.as_a_pack(keys) if self.packed else self.one_by_one(keys):
                if not self.end(run, outputs) and not self.packed:
                    break  # the parent decides whether to go on
        except Paused:
            return Idle(paused=True)
        return Idle()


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
        outbox.write(pickle.dumps(message))
        outbox.flush()

    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=let_go)
    stops.listen()
    try:
        with suppress(EOFError, BrokenPipeError):  # the parent has no more to do, or has gone
            try:
                work = _Work(Path.cwd(), pickle.load(inbox), send)
            except PreregError as error:
                return send(Broken(str(error)))
            send(Ready(work.watch.so_far({}), work.packed))
            while True:
                send(work.make(pickle.load(inbox)))
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
