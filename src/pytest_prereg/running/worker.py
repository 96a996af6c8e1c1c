"""Calls a runner on some runs, in this process or in one of its own, and says what came of each."""

import json
import os
import pickle
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import chdir, suppress
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from time import monotonic
from typing import Any

from ..errors import PreregError, one_line
from ..files import digest_bytes
from ..plan.schema import Key, StudyPlan
from ..project.provenance import versions
from ..storage.tables import Output, encode
from .api import Failed, Paused, Run

REPORT_EVERY = 0.25
MOST_CRASHES = 3
"""In a row. After that the runner is taken to be broken, and the other runs are left untried."""


@dataclass(frozen=True)
class Job:
    study: str
    plan: StudyPlan
    run_set: str
    scratch: dict[Key, str]
    """The runs to make, each with its folder, from the project's root."""
    deadline: float | None
    files: dict[str, str]
    """The digests that the runner's modules and the frozen files had when the runs were stamped."""


@dataclass(frozen=True)
class Progress:
    shares: dict[Key, float]
    device: str


@dataclass(frozen=True)
class Finished:
    key: Key
    device: str
    tables: dict[str, Output] = field(default_factory=dict)
    error: str | None = None
    crashed: bool = False
    """Unlike a run that the runner gave up on, a crashed one keeps its scratch folder."""
    versions: dict[str, str] = field(default_factory=versions)


@dataclass(frozen=True)
class Broken:
    """The runner cannot go on."""

    reason: str


Message = Progress | Finished | Broken
Send = Callable[[Message], None]


def load_runner(root: Path, name: str) -> Any:
    module, _, function = name.partition(":")
    sys.path[:0] = [folder for folder in (str(root), str(root / "src")) if folder not in sys.path]
    try:
        return getattr(import_module(module), function)
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        where = f" ({place.filename}:{place.lineno})" if Path(place.filename).is_relative_to(root) else ""
        raise PreregError(f"the runner {name} cannot be loaded: {describe(error)}{where}") from None


def sorted_copy(settings: dict[str, Any]) -> dict[str, Any]:
    """The order of a plan's keys is not frozen, so it must not reach a runner."""
    return json.loads(json.dumps(settings, sort_keys=True))


def describe(error: BaseException) -> str:
    text = (
        str(error)
        if isinstance(error, Failed | PreregError) and str(error)
        else f"{type(error).__name__}: {error}"
    )
    return one_line(text)[:500]


def _show_crash(error: BaseException) -> None:
    """A runner that raises one of our errors has said all that there is to say."""
    if not isinstance(error, Failed | PreregError):
        traceback.print_exception(error)


def keep_outputs(run: Run, outputs: Any) -> str:
    """Save outputs that could not be stored, since they may have cost hours, and say where they are."""
    with suppress(Exception):
        content = pickle.dumps(outputs)
        (run.scratch / "outputs.pickle").write_bytes(content)
        return f" They are kept in outputs.pickle in the scratch folder {run.scratch.name}."
    return ""


def finish(plan: StudyPlan, run: Run, outputs: Any) -> Finished:
    key, device = run.key, str(run.device)
    if isinstance(outputs, BaseException):
        return Finished(key, device, error=describe(outputs), crashed=not isinstance(outputs, Failed))
    try:
        return Finished(key, device, encode(plan, run.arm, outputs))
    except Exception as error:  # whatever the outputs are, they may have cost hours
        reason = f"its outputs do not fit the plan: {describe(error)}{keep_outputs(run, outputs)}"
        return Finished(key, device, error=reason, crashed=True)


class _Work:
    def __init__(self, root: Path, job: Job, send: Send) -> None:
        self.root, self.job, self.send = root, job, send
        self.shares: dict[Key, float] = {}
        self.begun: dict[Key, Run] = {}
        self.reported = -REPORT_EVERY

    def prepare(self, key: Key) -> Run:
        job = self.job
        (scratch := self.root / job.scratch[key]).mkdir(parents=True, exist_ok=True)
        return Run(
            study=job.study,
            arm=key[0],
            unit=key[1],
            levels=dict(key.levels),
            settings=sorted_copy(job.plan.settings_of(job.run_set, key.arm, key.levels)),
            scratch=scratch,
            deadline=job.deadline,
            on_progress=self.progress,
        )

    def progress(self, run: Run, share: float) -> None:
        key = run.key
        first = key not in self.begun
        self.begun[key], self.shares[key] = run, min(1.0, max(0.0, float(share)))
        if first or monotonic() - self.reported >= REPORT_EVERY:
            self.send(Progress(self.shares, str(run.device)))
            self.shares, self.reported = {}, monotonic()

    def one_by_one(self, runner: Callable[[Run], Any]) -> Iterator[tuple[Run, Any]]:
        for run in map(self.prepare, self.job.scratch):
            if run.out_of_time:
                return
            try:
                outputs = runner(run)
            except Paused:
                return
            except (Exception, SystemExit) as error:
                _show_crash(error)
                outputs = error
            yield run, outputs

    def as_a_pack(self, runner: Callable[[list[Run]], Any]) -> Iterator[tuple[Run, Any]]:
        left = [self.prepare(key) for key in self.job.scratch]
        try:
            for run, outputs in runner(list(left)):
                if run not in left:
                    raise PreregError(f"it gave a result for a run that it did not owe: {run!r:.120}")
                left.remove(run)
                yield run, outputs
            if left and not left[0].out_of_time:
                self.send(Broken(f"the runner gave no result for {self.job.plan.name_of(*left[0].key)}."))
        except Paused:
            pass
        except (Exception, SystemExit) as error:
            _show_crash(error)
            self.send(Broken(f"the runner stopped: {describe(error)}"))
            crash = PreregError(describe(error))  # even a Failed, which cannot have meant them all
            yield from ((run, crash) for run in self.begun.values() if run in left)

    def do(self) -> None:
        runner = load_runner(self.root, str(self.job.plan.runner))
        for path, digest in self.job.files.items():  # each piece of a sweep loads the runner anew
            if not (self.root / path).is_file() or digest_bytes((self.root / path).read_bytes()) != digest:
                return self.send(Broken(f"{path} was edited while the runs were being made."))
        packed = getattr(runner, "takes_a_pack", False)
        crashes = 0
        for run, outputs in (self.as_a_pack if packed else self.one_by_one)(runner):
            self.shares.pop(run.key, None)
            self.send(finished := finish(self.job.plan, run, outputs))
            crashes = crashes + 1 if finished.crashed else 0
            if crashes == MOST_CRASHES and not packed:
                return self.send(Broken(f"the runner crashed on {crashes} runs in a row."))


def work(root: Path, job: Job, send: Send) -> None:
    with chdir(root):
        _Work(root, job, send).do()


def work_apart(root: Path, job: Job, send: Send, threads: int) -> None:
    """Work in a new process: runs side by side then share no random state, and none can kill the rest."""
    environment = {"OMP_NUM_THREADS": str(threads), **os.environ}
    command = [sys.executable, "-c", f"from {__name__} import serve; serve()"]
    with subprocess.Popen(
        command, cwd=root, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as child:
        assert child.stdin and child.stdout
        try:
            pickle.dump(job, child.stdin)
            child.stdin.flush()
            with suppress(EOFError, pickle.UnpicklingError):
                while True:
                    send(pickle.load(child.stdout))
            if status := child.wait():
                send(Broken(f"a worker process died with status {status}. It may have run out of memory."))
        finally:
            child.kill()


def serve() -> None:
    """The other end of `work_apart`. It ends when its parent does."""
    inbox, channel = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # what the runner prints must not get among the messages
    job = pickle.load(inbox)

    def outlive_no_parent() -> None:
        os.read(inbox.fileno(), 1)
        os._exit(1)

    def send(message: Message) -> None:
        pickle.dump(message, channel)
        channel.flush()

    threading.Thread(target=outlive_no_parent, daemon=True).start()
    try:
        work(Path.cwd(), job, send)
    except PreregError as error:
        send(Broken(str(error)))
    except KeyboardInterrupt:
        pass
