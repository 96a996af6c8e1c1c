"""Stores a run that the researcher's own loop or scheduler makes."""

import operator
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from ..errors import PreregError, listing, suggest
from ..plan.schema import CONFIRMATORY, REGISTERED, REHEARSAL, Key, StudyPlan
from ..project import audit, trust
from ..project.code import digest_file
from ..project.project import Project
from ..project.study import Study
from ..rules.arrays import require_arm
from ..storage.format import Code
from ..storage.runs import Reader
from ..storage.syntax import digest_program, program
from ..storage.tables import as_columns, illegal_values
from .api import Run
from .attempts import Attempts, planned_units
from .worker import finish, keep_outputs, sorted_copy


@dataclass(eq=False, kw_only=True)
class OpenRun(Run):
    """A run that takes its outputs piece by piece."""

    plan: StudyPlan = field(repr=False)
    rows: dict[str, list[dict[str, Any]]] = field(default_factory=dict, repr=False)

    def log(self, table: str | None = None, data: Any = None, /, **columns: Any) -> None:
        """Add one row as keywords, or many as a DataFrame, a list of rows or a mapping of columns.

        With no table named, it is the one-row table, whose columns may come in several calls.
        """
        tables = {name: spec for name, spec in self.plan.outputs.items() if spec.values_of(self.arm)}
        if table is None:
            plain = [name for name, spec in tables.items() if not spec.keys]
            if len(plain) != 1:
                raise PreregError(f"name the table to log to: {listing(tables)}.")
            table = plain[0]
        if not isinstance(table, str) or table not in tables:
            raise PreregError(
                f"the plan gives the arm {self.arm} no table {table!r:.60}. {suggest(table, tables)}"
            )
        spec = tables[table]
        try:
            given = as_columns(columns if data is None else as_columns(data) | columns)
        except PreregError as error:
            raise PreregError(f"the table {table!r} {error}.") from None
        # An unknown column is refused at the end, with the outputs saved: to raise now would lose the run.
        cells = (
            [getattr(cell, "tolist", lambda c=cell: c)() for cell in column] for column in given.values()
        )
        new = [dict(zip(given, row, strict=True)) for row in zip(*cells, strict=True)]
        rows = self.rows.setdefault(table, [])
        if not spec.keys and len(rows) == len(new) == 1 and not rows[0].keys() & new[0].keys():
            rows[0] |= new[0]
        else:
            rows += new


def start_run(
    study: str,
    arm: str,
    *,
    seed: int | None = None,
    item: str | None = None,
    runs: str = CONFIRMATORY,
    root: Path | str = ".",
) -> AbstractContextManager[OpenRun]:
    """Check the freeze, give the run's settings, and store what is logged when the block ends.

    An exception in the block is stored as a failed attempt. The calling file, with the project modules
    that it imports, counts as the runner.
    """
    if (seed is None) == (item is None):
        raise PreregError("start_run takes seed=... or item=..., and not both.")
    unit = str(item) if seed is None else operator.index(seed)
    return _open(Project(root).study(study), arm, unit, runs, Path(sys._getframe(1).f_code.co_filename))


def missing_runs(study: str, *, runs: str = CONFIRMATORY, root: Path | str = ".") -> list[tuple[Any, ...]]:
    """The arm and the seed or item of each run that a set still lacks, so that a loop can be resumed."""
    opened = Project(root).study(study)
    planned_units(opened, runs)
    return [key[:2] for key in opened.run_set(runs).missing]


@cache  # an edit on disk does not change the code that this process runs
def _runner_digest(root: Path, caller: Path) -> tuple[str | None, Code]:
    if not caller.is_file() or not caller.resolve().is_relative_to(root):
        return None, {}  # a notebook cell, say
    path = caller.resolve().relative_to(root).as_posix()
    sources = program(root, path)
    return digest_program(path, sources), {name: str(digest_file(root, name)) for name in sources}


def _require_missing(study: Study, run_set: str, arm: str, unit: int | str) -> None:
    """Reads this run's folder alone, so that a loop over thousands of runs stays linear."""
    reader = Reader(study.root, study.name, run_set)
    folder, registered = study.folder_of(run_set), study.plan.standing_of(run_set) in REGISTERED
    reader.read_attempts(folder, Key(arm, unit), imports=not registered and (study.root / folder).is_dir())
    attempts = study.set_from(reader)
    if run_set != REHEARSAL:
        trust.require("run" if registered else "run a pilot", audit.faults_of_one_run(study, attempts))
    if run := attempts.runs.get(Key(arm, unit)):
        way_out = f"run `prereg retract {study.name} --runs {run_set} --id {run.id} --reason ...`"
        raise PreregError(
            f"{study.plan.name_of(arm, unit)} is finished, and a finished run is never replaced. To skip "
            f"such runs, loop over `pytest_prereg.missing_runs({study.name!r}, runs={run_set!r})`. "
            f"To make it again, {f'delete {run.path}' if run_set == REHEARSAL else way_out}."
        )


@contextmanager
def _open(study: Study, arm: str, unit: int | str, run_set: str, caller: Path) -> Iterator[OpenRun]:
    plan = study.plan
    units = planned_units(study, run_set)
    require_arm(units, arm, f"the set {run_set}")
    if unit not in units[arm]:
        raise PreregError(
            f"{plan.name_of(arm, unit)} is not in the set {run_set}, which has {listing(units[arm])}."
        )
    _require_missing(study, run_set, arm, unit)
    attempts = Attempts(study, run_set, *_runner_digest(study.root, caller))
    attempts.begin([Key(arm, unit)])
    (scratch := study.root / attempts.scratch(Key(arm, unit))).mkdir(parents=True, exist_ok=True)
    settings = sorted_copy(plan.settings_of(run_set, arm))
    run = OpenRun(study=study.name, arm=arm, unit=unit, settings=settings, scratch=scratch, plan=plan)
    try:
        yield run
    except BaseException as error:
        if run.rows:
            keep_outputs(run, run.rows)
        attempts.store(finish(plan, run, error))
        raise
    stored = attempts.store(finish(plan, run, run.rows))
    if stored.failed:
        raise PreregError(f"{plan.name_of(arm, unit)} is stored as failed, since {stored.manifest['error']}")
    if plan.divergence_rule is None and (illegal := illegal_values(plan, stored.manifest["tables"])):
        raise PreregError(
            f"{plan.name_of(arm, unit)} has {listing(illegal)}. `prereg verify` gives the way out."
        )
