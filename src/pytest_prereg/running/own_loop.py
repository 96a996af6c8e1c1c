"""A researcher's own loop: the lists of runs that it goes through, and `start_run`, which stores each."""

import operator
import os
import sys
import threading
import warnings
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from time import monotonic, sleep
from types import FrameType
from typing import Any, NamedTuple

from ..errors import PreregError, listing, printable, suggest
from ..files import document_id
from ..paths import PLAN_FILE, files_matching, find_root, runs_folder
from ..plan.gate import input_patterns
from ..plan.schema import CONFIRMATORY, REHEARSAL, Key, Level, Unit
from ..project.code import digest_file, script_fact
from ..project.inputs import state_of
from ..project.project import Project, root_of
from ..project.provenance import maker_facts, stamp
from ..project.study import Study
from ..rules.hook import unwatched
from ..rules.readings import is_installed
from ..storage.format import Stamp
from ..storage.syntax import digest_program, program
from ..storage.tables import as_columns, illegal_values
from . import stops, unsaved
from .attempt import tables_of
from .claims import Claims
from .in_process import WatchedRun
from .recording import Recorder, checked_runs, planned_units
from .watch import Watch

WAIT_FOR_RANK_0 = 30
Listed = tuple[Any, ...]
"""The arm, the seed or item and, in a study with a grid, a mapping of each factor to its level."""
_TASK_IDS = ("SLURM_ARRAY_TASK_ID", "PBS_ARRAY_INDEX", "SGE_TASK_ID", "LSB_JOBINDEX")
_ONE_THREAD = threading.RLock()
Row = dict[str, Any]


def _listed(key: Key) -> Listed:
    return (key.arm, key.unit, dict(key.levels)) if key.levels else (key.arm, key.unit)


def planned_runs(study: str, *, runs: str = CONFIRMATORY, root: Path | str = ".") -> list[Listed]:
    """Every run of a set, finished or not, in the order in which `prereg run --index` counts them."""
    with unwatched():
        opened = Project(root).study(study)
        planned_units(opened, runs)
        return list(map(_listed, opened.plan.keys_run_in(runs)))


def missing_runs(study: str, *, runs: str = CONFIRMATORY, root: Path | str = ".") -> list[Listed]:
    """The runs that a set still lacks. Loops over it in several processes share them out."""
    with unwatched():
        opened = Project(root).study(study)
        planned_units(opened, runs)
        if any(unsaved.folder_of(opened, runs).glob("*.json.gz")):
            with Claims(opened, runs).hold(opened.plan.keys_run_in(runs)) as claimed:
                unsaved.store_kept(opened, runs, set(claimed))
        return _Missing(opened, runs)


class _Missing(list[Listed]):
    """A list whose loop passes over the runs that another process has taken up since it was made.

    A loop *reserves* the run that it has come to until it goes on to the next, and other loops pass over that
    run. A reservation is no claim, so the body of the loop is free to hand the run to another process.
    """

    def __init__(self, study: Study, run_set: str) -> None:
        super().__init__(map(_listed, study.run_set(run_set).missing))
        self._study, self._run_set = study, run_set
        self._given: set[Key] = set()

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (self[:],)

    def __getitem__(self, place: Any) -> Any:
        if isinstance(place, int) and str(place) in map(os.environ.get, _TASK_IDS):
            warnings.warn(
                "missing_runs shrinks as other jobs finish, so an array would skip runs. "
                "Take the task's run from planned_runs.",
                stacklevel=2,
            )
        return super().__getitem__(place)

    def __iter__(self) -> Iterator[Listed]:
        if _has_ranks():  # all ranks must go through the same runs
            yield from self[:]
            return
        place = self._study, self._run_set
        claims, reservations = Claims(*place), Claims(*place, kind="reservations")
        waiting = self[:]
        # Another loop may only have been looking, so the runs that it had reserved get a second try.
        for _ in range(2):
            passed_over = []
            for run in waiting:
                key = Key(run[0], run[1], tuple(sorted(run[2].items())) if run[2:] else ())
                with reservations.hold([key]) as reserved:
                    if key in self._given or (reserved and self._is_free(key, claims)):
                        self._given.add(key)
                        yield run
                    elif not reserved:
                        passed_over.append(run)
            waiting = passed_over

    def _is_free(self, key: Key, claims: Claims) -> bool:
        return not claims.is_taken(key) and not self._study.attempts_at(self._run_set, key).runs


@dataclass(eq=False, kw_only=True)
class OpenRun(WatchedRun):
    """The run that `start_run` gives, which takes its outputs piece by piece."""

    rows: dict[str, list[Row]] = field(default_factory=dict, repr=False)
    heard_before: int = field(default_factory=lambda: len(stops.heard()), repr=False)
    cut_short: set[str] = field(default_factory=set, repr=False)
    """The tables that were logged to after a stop."""
    _by_keys: dict[tuple[str, str], Row] = field(default_factory=dict, repr=False)

    @property
    def is_stopped(self) -> bool:
        return len(stops.heard()) > self.heard_before

    def log(self, table: str | None = None, data: Any = None, /, **columns: Any) -> None:
        """Add one row as keywords, or many as a DataFrame, a list of rows or a mapping of columns.

        A row's columns may come in several calls that have the same keys. With no table named, it is the
        one-row table.
        """
        tables = tables_of(self.job.plan, self.arm)
        if table is None:
            plain = [name for name in tables if not self.job.plan.outputs[name].keys]
            if len(plain) != 1:
                raise PreregError(f"name the table to log to: {listing(tables)}.")
            table = plain[0]
        if not isinstance(table, str) or table not in tables:
            raise PreregError(
                f"the plan gives the arm {self.arm} no table {table!r:.60}. {suggest(table, tables)}"
            )
        try:
            given = as_columns(columns if data is None else as_columns(data) | columns)
        except PreregError as error:
            raise PreregError(f"the table {table!r} {error}.") from None
        if self.is_stopped:
            self.cut_short.add(table)
        for cells in zip(*given.values(), strict=True):
            # A tensor becomes a Python number, so that a later change in place leaves what was logged alone.
            plain_cells = (cell.tolist() if hasattr(cell, "tolist") else cell for cell in cells)
            self._add(table, dict(zip(given, plain_cells, strict=True)))

    def _add(self, table: str, row: Row) -> None:
        """What does not fit is refused at the end, with the outputs saved. To raise now would lose them."""
        spec = self.job.plan.outputs[table]
        keys = [row.get(name) for name in spec.keys]
        identity = (table, repr([float(key) if isinstance(key, int) else key for key in keys]))
        earlier = self._by_keys.get(identity)
        measured = [name for name in spec.values if row.get(name) is not None]
        if earlier is not None and all(earlier.get(name) in (None, row[name]) for name in measured):
            earlier.update({name: cell for name, cell in row.items() if cell is not None})
        else:
            self._by_keys[identity] = row
            self.rows.setdefault(table, []).append(row)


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
    caller = _Caller(root_of(root), study, runs, _calling_script(sys._getframe(1)))
    return _open(caller, arm, unit, levels or {})


class _Caller(NamedTuple):
    root: Path
    study: str
    run_set: str
    script: Path | None


class _Exit(SystemExit, PreregError):
    """Unless it is caught, this ends a script with its message, and no traceback."""


def _at_a_prompt() -> bool:
    return hasattr(sys, "ps1")


@cache
def _hide_the_traceback_of_ctrl_c() -> None:
    """The script still gets its `KeyboardInterrupt`, and still ends by the signal, as a shell expects."""
    earlier = sys.excepthook

    def report(kind: type[BaseException], *details: Any) -> None:
        if issubclass(kind, KeyboardInterrupt):
            _say("Stopped. The finished runs are stored.")
        else:
            earlier(kind, *details)

    sys.excepthook = report


@contextmanager
def _open(caller: _Caller, arm: str, unit: Unit, levels: Mapping[str, Level]) -> Iterator[OpenRun]:
    stops.listen()
    if caller.script:
        _hide_the_traceback_of_ctrl_c()
    # At a prompt, the user decides what comes after an interrupt. A script may be winding down.
    if stops.heard() and not _at_a_prompt():
        raise _Exit("prereg: a stop signal has reached this process, so it starts no further run.")
    with ExitStack() as held:
        with _ONE_THREAD, unwatched():
            loop = _Loop.of(caller)
            key = loop.key_of(arm, unit, levels)
            if key in loop.stored:  # it may have been taken away since, by a switch of branches
                loop = _Loop(caller)
            if not (follows := _is_later_rank()):
                held.enter_context(loop.claim(key))
            run, earlier = loop.begin(key)
        process, folder, scratch, began = os.getpid(), os.getcwd(), run.scratch, monotonic()
        error: BaseException | None = None
        try:
            yield run
        except BaseException as raised:
            error = raised
            raise
        finally:
            with suppress(OSError):
                if Path.cwd().is_relative_to(scratch):  # which is about to go
                    os.chdir(folder)
            with _ONE_THREAD, unwatched():
                run.release()
                # What a notebook writes between its runs, as with %%writefile, is an edit.
                loop.watch.writes_are_outputs = caller.script is not None
                if os.getpid() != process:
                    pass  # a fork that leaves the block leaves the run to its parent
                elif not follows:
                    loop.end(run, error)
                elif run.rows and not error and loop.has_no_rank_0(key, began, earlier):
                    with loop.claim(key):
                        loop.end(run, None)


def _calling_script(frame: FrameType) -> Path | None:
    """The script behind a call. None for a notebook's cell, the prompt, or standard input."""
    outer: FrameType | None = frame
    while outer and not is_installed(Path(outer.f_code.co_filename)):
        # A debugger may save a cell as a file, but only a real module has a `__file__`.
        is_a_file = "__file__" in outer.f_globals and os.path.isfile(outer.f_code.co_filename)
        if outer.f_globals.get("__name__") == "__main__" and not is_a_file:
            return None
        outer = outer.f_back
    caller = Path(frame.f_code.co_filename)
    return _main_script() or (caller.resolve() if caller.is_file() else None)


def _main_script() -> Path | None:
    """The script that was started. None under a launcher such as pytest or submitit."""
    main = getattr(sys.modules.get("__main__"), "__file__", None) or ""
    if main.endswith(".py") and os.path.isfile(main) and not is_installed(Path(main)):
        return Path(main).resolve()
    return None


def _number(name: str) -> int:
    text = os.environ.get(name, "")
    return int(text) if text.isdigit() else 0


def _has_ranks() -> bool:
    """Whether torchrun, Lightning, Accelerate or MPI has started this process as one of several."""
    return max(_number("WORLD_SIZE"), _number("OMPI_COMM_WORLD_SIZE")) > 1


def _is_later_rank() -> bool:
    return _has_ranks() and any(map(_number, ("RANK", "LOCAL_RANK", "NODE_RANK", "OMPI_COMM_WORLD_RANK")))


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

    It is kept until the plan, a frozen file, an input or the ledger changes, a launch record goes missing, or
    the script imports the plan's runner.
    """

    _latest: "_Loop | None" = None

    def __init__(self, caller: _Caller) -> None:
        self.caller, self.run_set, self.script = caller, caller.run_set, caller.script
        self.study = study = Project(caller.root).study(caller.study)
        self.watch, self.claims = Watch.of(study.root), Claims(study, self.run_set)
        self.units = {arm: set(units) for arm, units in planned_units(study, self.run_set).items()}
        self.stored: set[Key] = set()
        self._state_at_first = self._state()
        self._records: set[Path] = set()
        _Loop._latest = self

    @classmethod
    def of(cls, caller: _Caller) -> "_Loop":
        loop = cls._latest
        # In a notebook, hours and edits may lie between two runs.
        if loop and caller.script and loop.caller == caller and loop._state() == loop._state_at_first:
            return loop if all(file.exists() for file in loop._records) else cls(caller)
        return cls(caller)

    def _state(self) -> list[Any]:
        root, plan = self.study.root, self.study.plan
        events = f"{self.study.ledger.folder}/*.json"
        paths = files_matching(root, *plan.frozen, *input_patterns(plan, self.run_set))
        states = {file: state_of(file) for file in [*root.glob(events), *map(root.joinpath, paths)]}
        return [(root / PLAN_FILE).read_bytes(), states, self._has_the_runner()]

    def key_of(self, arm: str, unit: Unit, levels: Mapping[str, Level]) -> Key:
        plan, grid = self.study.plan, self.study.plan.grid_of(self.run_set)
        if arm not in self.units:
            raise PreregError(f"the set {self.run_set} has no arm {arm!r}. {suggest(arm, self.units)}")
        if unit not in self.units[arm]:
            known = listing(sorted(self.units[arm]))
            raise PreregError(f"{plan.name_of(arm, unit)} is not in the set {self.run_set}. It has {known}.")
        if levels.keys() != grid.keys():
            example = {factor: choices[0] for factor, choices in grid.items()}
            wanted = f"a level for each factor, as in levels={example}" if grid else "no levels"
            raise PreregError(f"a run of {self.study.name} takes {wanted}.")
        spelt = []
        for factor, choices in sorted(grid.items()):
            if (level := levels[factor]) not in choices:
                raise PreregError(f"the factor {factor} has no level {level!r}. {suggest(level, choices)}")
            spelt.append((factor, choices[choices.index(level)]))  # so that 1 for 1.0 is the same run
        return Key(arm, unit, tuple(spelt))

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
            if run := study.attempts_at(run_set, key).runs.get(key):
                way_out = f"run `prereg retract {study.name} --runs {run_set} --id {run.id} --reason ...`"
                raise PreregError(
                    f"{name} is finished, and a finished run is never replaced. To skip such runs, {loop}. "
                    f"To make it again, {f'delete {run.path}' if run_set == REHEARSAL else way_out}."
                )
            yield

    def has_no_rank_0(self, key: Key, began: float, earlier: int) -> bool:
        """Whether a later rank is alone with its run, as when a launcher starts unrelated jobs.

        `earlier` is the number of the run's attempts that were stored when it `began`.
        """
        while not self.claims.is_taken(key):
            stored = self.study.attempts_at(self.run_set, key)
            if stored.runs or len(stored.attempts) > earlier:
                return False
            if monotonic() - began > WAIT_FOR_RANK_0:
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

    def _stamp(self, arm: str) -> Stamp:
        study, script, has_the_runner = self.study, self.script, self._has_the_runner()
        known = stamp(study, self.run_set, arm, by_plan=False)
        code = maker_facts(study.plan, arm, by_plan=has_the_runner and not study.plan.arms[arm].command)
        name = None
        if script and script.is_relative_to(study.root):
            name = script.relative_to(study.root).as_posix()
            known["runner"] = _digest_script(study.root, script)
        elif script:
            name = script.name if script == _main_script() else "outside the project"
            code[script_fact(script.name)] = str(_digest_script(study.root, script))
        known["code"] = code | {f"(which script runs the arm {arm})": document_id(name)}
        if has_the_runner:
            known["function"] = str(study.plan.runner).partition(":")[2]
        return known

    @cached_property
    def _recorder(self) -> Recorder:
        recorder = Recorder(self.study, self.run_set, {arm: self._stamp(arm) for arm in self.units}, _say)
        self.watch.follow(recorder.job.scope)
        return recorder

    def begin(self, key: Key) -> tuple[OpenRun, int]:
        """It also gives the number of the run's earlier attempts."""
        study, watch = self.study, self.watch
        stored = study.attempts_at(self.run_set, key)
        if stored.damage or not self.stored:
            checked_runs(study, self.run_set, key)
        recorder = self._recorder
        watch.is_blind |= not self.script
        watch.next_run()
        run = OpenRun.of(recorder.job, key)
        recorder.begin([key], watch.so_far(run.settings))
        self._records = set((study.root / runs_folder(study.name)).glob("begun-*"))
        watch.writes_are_outputs = True
        return run, len(stored.attempts)

    def end(self, run: OpenRun, error: BaseException | None) -> None:
        plan, name = self.study.plan, self.study.plan.name_of(*run.key)
        cause = KeyboardInterrupt() if run.is_stopped else error
        with stops.held_back():
            in_time = {table: rows for table, rows in run.rows.items() if table not in run.cut_short}
            attempt = run.end(None if cause and not in_time else in_time, cause, gaps=True)
            stored = self._recorder.store(attempt)
        self.stored.add(run.key)
        problem = f"{name} is stored as failed, since {attempt.reason}"
        if isinstance(error, SystemExit):  # which would end the script with no word
            _say(problem)
        if error:
            return
        if cause and not _at_a_prompt():
            raise _Exit(f"prereg: {problem}")
        if stored.failed:
            raise PreregError(problem)
        self._recorder.code.after(stored, attempt.used)
        if plan.divergence_rule is None and (illegal := illegal_values(plan, stored.manifest["tables"])):
            raise PreregError(f"{name} has {listing(illegal)}. `prereg verify` gives the way out.")


# A script may read its configuration well before its first run, so the watch begins with this import.
stops.listen()
for _start in (Path(), Path(sys.argv[0] if sys.argv else "").parent):
    with suppress(OSError):
        if _root := find_root(_start):
            Watch.of(_root)
