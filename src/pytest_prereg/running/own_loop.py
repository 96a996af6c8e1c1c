"""`start_run`: stores a run that the researcher's own loop or scheduler makes."""

import operator
import os
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from time import monotonic, sleep
from typing import Any, NamedTuple

from ..errors import PreregError, listing, printable, suggest
from ..files import document_id
from ..paths import PLAN_FILE, files_matching, find_root, runs_folder
from ..plan.gate import inputs_of
from ..plan.schema import CONFIRMATORY, REHEARSAL, Key, Level, Unit
from ..project.code import digest_file, script_fact
from ..project.project import Project, root_of
from ..project.provenance import bare_stamp, maker_facts
from ..project.study import Study
from ..rules.hook import unwatched
from ..storage.format import Stamp
from ..storage.runs import Failure
from ..storage.syntax import digest_program, program
from ..storage.tables import illegal_values
from . import lookup, stops, unsaved
from .attempts import Attempts, planned_units
from .claims import Claims
from .ending import attempt_from, conclude, keep_outputs, tables_seen
from .folders import Scratch
from .listing import missing_runs as missing_runs
from .listing import planned_runs as planned_runs
from .logged import OpenRun
from .script import calling_script, is_later_rank, main_script
from .sweep import existing_runs
from .watch import Watch
from .worker import sorted_copy

WAIT_FOR_RANK_0 = 30
_ONE_THREAD = threading.RLock()


def start_run(
    study: str,
    arm: str,
    *,
    seed: int | None = None,
    item: str | None = None,
    levels: Mapping[str, Level] | None = None,
    runs: str = CONFIRMATORY,
    root: Path | str = ".",
) -> AbstractContextManager[OpenRun]:
    """Check the freeze, give the run's settings, and store what is logged when the block ends.

    In a study with a grid, `levels` gives each factor's level. A block that is left by any exception, or that
    a stop signal has reached, is stored as a failed attempt. Of the ranks of a distributed job, rank 0 stores
    the run.
    """
    if (seed is None) == (item is None):
        raise PreregError("start_run takes seed=... or item=..., and not both.")
    unit = str(item) if seed is None else operator.index(seed)
    return _open(root_of(root), study, runs, calling_script(sys._getframe(1)), arm, unit, levels or {})


@contextmanager
def _open(
    root: Path,
    name: str,
    run_set: str,
    script: Path | None,
    arm: str,
    unit: Unit,
    levels: Mapping[str, Level],
) -> Iterator[OpenRun]:
    stops.listen()
    # At a prompt, the user decides what comes after an interrupt. A script may be winding down.
    if stops.heard() and not hasattr(sys, "ps1"):
        raise PreregError("a stop signal has reached this process, so it starts no further run.")
    with ExitStack() as held:
        with _ONE_THREAD, unwatched():
            loop = _Loop.of(root, name, run_set, script)
            key = loop.key_of(arm, unit, levels)
            if key in loop.stored:  # it may have been taken away since, by a switch of branches
                loop = _Loop.of(root, name, run_set, script, afresh=True)
            if not (follows := is_later_rank()):
                held.enter_context(loop.claim(key))
            attempt = held.enter_context(loop.begin(key))
        process, folder = os.getpid(), os.getcwd()
        error: BaseException | None = None
        try:
            yield attempt.run
        except BaseException as raised:
            error = raised
            raise
        finally:
            stopped = attempt.run.is_stopped or isinstance(error, KeyboardInterrupt)
            with suppress(OSError):
                if Path.cwd().is_relative_to(attempt.run.scratch):  # which is about to go
                    os.chdir(folder)
            with _ONE_THREAD, unwatched():
                if os.getpid() != process:
                    pass  # a fork that leaves the block leaves the run to its parent
                elif not follows:
                    loop.end(attempt, error, stopped=stopped)
                elif attempt.run.rows and not error and loop.has_no_rank_0(attempt):
                    with loop.claim(key):
                        loop.end(attempt, None, stopped=stopped)


class _Attempt(NamedTuple):
    run: OpenRun
    attempts: Attempts
    scratch: Scratch
    began: float
    earlier: int
    """How many attempts at this run were stored when it began."""


@cache  # an edit on disk does not change the code that this process runs
def _digest_script(root: Path, script: Path) -> str | None:
    if script.is_relative_to(root):
        path = script.relative_to(root).as_posix()
        with suppress(PreregError):  # a module that it never imports need not parse
            return digest_program(path, program(root, path))
        return None
    return digest_file(script.parent, script.name)


def _say(note: str) -> None:
    print(f"prereg: {printable(note)}", file=sys.stderr)


class _Loop:
    """What one process has found out about a set, so that each further `start_run` costs little.

    It is kept until the plan, a frozen file, an input or the ledger changes, or a mark goes missing.
    """

    _latest: "_Loop | None" = None

    def __init__(self, study: Study, run_set: str, script: Path | None) -> None:
        self.study, self.run_set, self.script = study, run_set, script
        self.state = self._state()
        self.units = {arm: set(units) for arm, units in planned_units(study, run_set).items()}
        self.claims = Claims(study.root, study.name, run_set)
        self.watch = Watch.of(study.root)
        self.stored: set[Key] = set()
        self._attempts: dict[bool, Attempts] = {}
        self._marks: set[Path] = set()
        self._arms_begun: set[str] = set()

    @classmethod
    def of(cls, root: Path, name: str, run_set: str, script: Path | None, *, afresh: bool = False) -> "_Loop":
        loop = cls._latest
        # In a notebook, hours and edits may lie between two runs.
        if loop and script and not afresh and loop._serves(root, name, run_set, script):
            return loop
        cls._latest = cls(Project(root).study(name), run_set, script)
        return cls._latest

    def _state(self) -> list[Any]:
        root, patterns = self.study.root, [*self.study.plan.frozen, *inputs_of(self.study.plan, self.run_set)]
        files = [root / path for pattern in patterns for path in files_matching(root, pattern)]
        files += sorted((root / self.study.ledger.folder).glob("*.json"))
        states = [(file, (state := file.stat()).st_size, state.st_ctime_ns) for file in files]
        return [(root / PLAN_FILE).read_bytes(), states]

    def _serves(self, *wanted: Any) -> bool:
        same = wanted == (self.study.root, self.study.name, self.run_set, self.script)
        return same and self.state == self._state() and all(mark.exists() for mark in self._marks)

    def key_of(self, arm: str, unit: Unit, levels: Mapping[str, Level]) -> Key:
        plan, grid = self.study.plan, self.study.plan.grid_of(self.run_set)
        if arm not in self.units:
            raise PreregError(f"the set {self.run_set} has no arm {arm!r}. {suggest(arm, self.units)}")
        if unit not in self.units[arm]:
            known = listing(sorted(self.units[arm]))
            raise PreregError(
                f"{plan.name_of(arm, unit)} is not in the set {self.run_set}, which has {known}."
            )
        if levels.keys() != grid.keys():
            example = {factor: choices[0] for factor, choices in grid.items()}
            wanted = (
                f"a level for each factor, as in levels={example}" if grid else "no levels: it has no grid"
            )
            raise PreregError(f"a run of {self.study.name} takes {wanted}.")
        for factor, level in levels.items():
            if level not in grid[factor]:
                raise PreregError(
                    f"the factor {factor} has no level {level!r}. {suggest(level, grid[factor])}"
                )
        # The plan's own spelling, so that 1 for 1.0 is the same run.
        return Key(
            arm, unit, tuple((name, grid[name][grid[name].index(levels[name])]) for name in sorted(grid))
        )

    @contextmanager
    def claim(self, key: Key) -> Iterator[None]:
        study, run_set, name = self.study, self.run_set, self.study.plan.name_of(*key)
        loop = f"loop over `pytest_prereg.missing_runs({study.name!r}, runs={run_set!r})`"
        if run_set == CONFIRMATORY and study.schedule and not study.schedule.allows(key):
            raise PreregError(
                f"{name} belongs to a later look than the present one, at {study.schedule.size} seeds. To be "
                f"given the runs that are due, {loop}."
            )
        with self.claims.hold([key]) as claimed:
            if not claimed:
                raise PreregError(
                    f"another process is making {name}. To share out the runs, {loop}. If the two are ranks "
                    "of one job, set RANK and WORLD_SIZE for them, or call start_run on rank 0 alone."
                )
            unsaved.store_kept(study, run_set, claimed)
            if run := lookup.attempts_at(study, run_set, key).runs.get(key):
                way_out = f"run `prereg retract {study.name} --runs {run_set} --id {run.id} --reason ...`"
                raise PreregError(
                    f"{name} is finished, and a finished run is never replaced. To skip such runs, {loop}. "
                    f"To make it again, {f'delete {run.path}' if run_set == REHEARSAL else way_out}."
                )
            yield

    def has_no_rank_0(self, attempt: _Attempt) -> bool:
        """Whether a later rank is alone with its run, as when a launcher starts unrelated jobs."""
        while not self.claims.is_taken(attempt.run.key):
            stored = lookup.attempts_at(self.study, self.run_set, attempt.run.key)
            if stored.runs or len(stored.attempts) > attempt.earlier:
                return False
            if monotonic() - attempt.began > WAIT_FOR_RANK_0:
                return True
            sleep(0.1)
        return False

    def _has_the_runner(self) -> bool:
        """Whether this process has loaded the plan's runner, and so presumably calls it."""
        module = (self.study.plan.runner or "").partition(":")[0]
        stem = module.replace(".", "/")
        files = {f"{folder}{stem}{end}" for folder in ("", "src/") for end in (".py", "/__init__.py")}
        if any((self.study.root / path).is_file() for path in files):
            return not files.isdisjoint(self.watch.modules)
        return module in sys.modules

    def _stamp(self, arm: str, *, by_the_plan: bool) -> Stamp:
        study, script = self.study, self.script
        stamp = bare_stamp(study, self.run_set, arm)
        code = maker_facts(study.plan, arm, by_the_plan=by_the_plan and not study.plan.arms[arm].command)
        name = None
        if script and script.is_relative_to(study.root):
            name, stamp["runner"] = (
                script.relative_to(study.root).as_posix(),
                _digest_script(study.root, script),
            )
        elif script:
            name = script.name if script == main_script() else "outside the project"
            code[script_fact(script.name)] = str(_digest_script(study.root, script))
        stamp["code"] = code | {f"(which script runs the arm {arm})": document_id(name)}
        if by_the_plan:
            stamp["function"] = str(study.plan.runner).partition(":")[2]
        return stamp

    def _attempts_now(self) -> Attempts:
        """Those with the stamps of this moment, since the script may import the runner late."""
        by_the_plan = self._has_the_runner()
        if by_the_plan not in self._attempts:
            stamps = {arm: self._stamp(arm, by_the_plan=by_the_plan) for arm in self.units}
            earlier = lookup.sample_of(self.study, self.run_set)
            self._attempts[by_the_plan] = attempts = Attempts(self.study, earlier, stamps, _say)
            self.watch.follow(attempts.code.scope)
        return self._attempts[by_the_plan]

    @contextmanager
    def begin(self, key: Key) -> Iterator[_Attempt]:
        study, plan, watch = self.study, self.study.plan, self.watch
        stored = lookup.attempts_at(study, self.run_set, key)
        if stored.damage or not self._attempts:
            existing_runs(study, self.run_set, key)
        attempts = self._attempts_now()
        watch.is_blind |= not self.script
        watch.next_run()
        settings = plan.settings_of(self.run_set, key.arm, key.levels)
        attempts.begin([key], used := watch.so_far(settings), alone=True)
        if key.arm not in self._arms_begun:
            self._arms_begun.add(key.arm)
            self._marks = set((study.root / runs_folder(study.name)).glob("begun-*"))
        scratch = attempts.scratch(key)
        run = OpenRun(
            study=study.name,
            arm=key.arm,
            unit=key.unit,
            levels=dict(key.levels),
            settings=sorted_copy(settings),
            scratch=scratch.open(used.code, watch.states),
            plan=plan,
            heard_before=len(stops.heard()),
        )
        watch.scratches.add(scratch)
        watch.writes_are_outputs = True
        try:
            yield _Attempt(run, attempts, scratch, monotonic(), len(stored.attempts))
        finally:
            watch.scratches.discard(scratch)
            # What a notebook writes between its runs, as with %%writefile, is an edit.
            watch.writes_are_outputs = self.script is not None

    def end(self, begun: _Attempt, error: BaseException | None, *, stopped: bool) -> None:
        run, plan = begun.run, self.study.plan
        with stops.held_back():
            used = self.watch.used(plan.settings_of(self.run_set, run.arm, run.key.levels))
            used.code = begun.scratch.earlier_code | used.code
            outputs = error or (stops.Stopped() if stopped else run.rows)
            attempt = attempt_from(self.study.root, plan, self.run_set, run, outputs, used, gaps=True)
            if outputs is not run.rows and run.rows:
                keep_outputs(run, run.rows)
                if stopped or not attempt.came_to_an_end:
                    in_time = {name: rows for name, rows in run.rows.items() if name not in run.cut_short}
                    attempt.tables = tables_seen(plan, run.arm, in_time, gaps=True)
            conclude(self.study.root, plan, self.run_set, attempt, Failure.STOPPED if stopped else None)
            stored = begun.attempts.store(attempt)
        self.stored.add(run.key)
        name = plan.name_of(*run.key)
        problem = f"{name} is stored as failed, since {attempt.reason}"
        if isinstance(error, SystemExit):  # which would end the script with no word
            _say(problem)
        if error:
            return
        if stored.failed:
            raise PreregError(problem)
        begun.attempts.code.after(stored, used)
        if plan.divergence_rule is None and (illegal := illegal_values(plan, stored.manifest["tables"])):
            raise PreregError(f"{name} has {listing(illegal)}. `prereg verify` gives the way out.")


# A script may read its configuration well before its first run, so the watch begins with this import.
stops.listen()
for _start in (Path(), Path(sys.argv[0] if sys.argv else "").parent):
    with suppress(OSError):
        if _root := find_root(_start):
            Watch.of(_root)
