"""Makes a run with the plan's `command`, and reads its tables from the files that it writes."""

import glob
import hashlib
import math
import os
import shutil
import subprocess
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, nullcontext
from functools import cached_property
from pathlib import Path
from time import time
from typing import Any

from ..errors import PreregError, listing, one_line
from ..paths import files_matching, paths_in
from ..plan import commands
from ..plan.schema import TRIAL, Key, StudyPlan
from ..project.inputs import sha256
from ..project.project import locked
from ..project.provenance import harness_versions
from ..storage.runs import Failure
from ..storage.tables import encode
from .attempt import Attempt, Job, Scratch, Used, conclude, tables_of
from .processes import Children, ending
from .watch import Unseen

LOG_TAIL = 200
"""Characters of a failed command's last line that its error shows."""
CLOCK_SLACK = 2
"""Seconds. Some disks and archives round a file's time down by as much."""
NOTICE = 0.25
"""Seconds by which a stop may have reached a command before the harness noted it."""


def _writes_in_the_project(plan: StudyPlan, arm: str) -> bool:
    return "out" not in commands.fields_in(*commands.arguments_of(plan, arm))


def _templates(plan: StudyPlan, arm: str) -> dict[str, str]:
    return {name: str(plan.outputs[name].from_) for name in tables_of(plan, arm)}


def _unit_fields(plan: StudyPlan) -> set[str]:
    return {"seed" if plan.seeded else "item", plan.unit_name}


def _is_open(plan: StudyPlan, name: str) -> bool:
    """Whether the name of a file or folder has a wildcard, a key column, or two fields that touch."""
    keys = {key for table in plan.outputs.values() for key in table.keys}
    return glob.has_magic(name) or "}{" in name or not keys.isdisjoint(commands.fields_in(name))


def shares_its_files(plan: StudyPlan, arm: str) -> bool:
    """Whether two runs could write to the same file, and so must not be made at the same time."""
    if not _writes_in_the_project(plan, arm):
        return False
    for template in (*_templates(plan, arm).values(), *plan.artifacts):
        # Beside a wildcard, a field tells no runs apart: for seed 1, `{seed}*.json` also finds 11.json.
        fields = {
            field
            for name in template.split("/")
            if not _is_open(plan, name)
            for field in commands.fields_in(name)
        }
        if not fields >= {"arm", *plan.grid} or fields.isdisjoint(_unit_fields(plan)):
            return True
    return False


def _state(file: Path) -> tuple[int, ...]:
    state = file.stat()
    return state.st_size, state.st_mtime_ns, state.st_ino


def _digest_of_start(file: Path, size: int) -> str:
    with file.open("rb") as content:
        return hashlib.sha256(content.read(size)).hexdigest()


class _Files:
    """Finds the files that one run wrote. Those that were there before it began are not among them.

    A result that was linked, moved or copied from elsewhere is told by its time, which lies before `began`.
    """

    def __init__(self, job: Job, key: Key, out: Path, began: float) -> None:
        self.is_in_out, self.began = not _writes_in_the_project(job.plan, key.arm), began
        self.base = base = out if self.is_in_out else job.root
        self.values = commands.values_of(job.plan, job.run_set, key)
        self.stopped = math.inf
        """When a stop came, by the disk's clock. What was written after that is no result."""
        templates = (*_templates(job.plan, key.arm).values(), *job.plan.artifacts)
        paths = files_matching(base, *(commands.pattern_of(template, self.values) for template in templates))
        self.before = {path: (_state(base / path), sha256(base / path)) for path in paths}

    def written(self, template: str) -> list[str]:
        pattern = commands.pattern_of(template, self.values)
        paths = files_matching(self.base, pattern)
        fresh = [path for path in paths if self._is_fresh(path)]
        if paths and not fresh:
            raise PreregError(
                f"the command wrote no {pattern}: {listing(paths, 3)} was there before it began."
            )
        if not fresh:
            problem = f"the command wrote no {pattern}"
            if self.is_in_out:
                problem += f" in {{out}}. The files there: {listing(files_matching(self.base, '*'), 5)}"
            raise PreregError(f"{problem}.")
        return fresh

    def results(self, template: str) -> list[tuple[Path, dict[str, str]]]:
        """The files of a table, each with the keys in its path."""
        paths = self.written(template)
        if old := [path for path in paths if (self.base / path).stat().st_mtime < self.began - CLOCK_SLACK]:
            raise PreregError(
                f"{listing(old, 3)} was last written before the run began, so it may be another run's result."
            )
        if any((self.base / path).stat().st_mtime >= self.stopped for path in paths):
            raise PreregError(f"{template} was written after the stop.")
        return [(self.base / path, commands.keys_in(template, self.values, path)) for path in paths]

    def _is_fresh(self, path: str) -> bool:
        if path not in self.before:
            return True
        file, (state, digest) = self.base / path, self.before[path]
        if 0 < state[0] < file.stat().st_size and _digest_of_start(file, state[0]) == digest:
            raise PreregError(
                f"the command added to {path}, which holds older rows. Have it write to {{out}}."
            )
        return _state(file) != state


class Commands:
    """Makes the runs of the arms that have a command. Several threads may use it at once."""

    def __init__(self, job: Job, children: Children) -> None:
        self.root, self.job, self.scope, self._children = job.root, job, job.scope, children

    def _words(self, key: Key, *, but: Collection[str] = ()) -> set[str]:
        """A run's arguments as paths, except for its data and for those that have a field in `but`."""
        values = commands.values_of(self.job.plan, self.job.run_set, key)
        words = (
            commands.fill(word, values.__getitem__)
            for word in commands.arguments_of(self.job.plan, key.arm)
            if {*commands.FOLDERS, *but}.isdisjoint(commands.fields_in(word))
        )
        return {path for word in words for path in paths_in(word) if path not in self.scope.data}

    @cached_property
    def _words_of_the_set(self) -> set[str]:
        """The arguments of every arm and level. Those that vary with the unit could be too many."""
        plan = self.job.plan
        keys = {(key.arm, key.levels): key for key in plan.keys_of(self.job.run_set)}
        return {word for key in keys.values() for word in self._words(key, but=_unit_fields(plan))}

    def named_by(self, key: Key) -> set[str]:
        """The project files that a run's arguments name."""
        return {path for path in self._words(key) if path in self.scope.listed or path in self.scope.frozen}

    def notes_on(self, arms: list[str]) -> Iterator[str]:
        """What may not be as the user meant it."""
        plan, run_set = self.job.plan, self.job.run_set
        bare = [
            arm
            for arm, spec in plan.arms.items()
            if not (spec.command or spec.settings or spec.settings_from or spec.space or spec.candidate)
        ]
        for arm in arms:
            wanted = [*plan.arms[arm].settings, *plan.grid]
            if not plan.arms[arm].command:
                wanted += plan.settings_of(run_set, arm)
            if len(commands.never_named(plan, arm, _unit_fields(plan))) == len(_unit_fields(plan)):
                wanted.append(plan.unit_name)
            if arm in bare and len(bare) > 1:
                wanted.append("arm")
            # A trial's settings say all that there is to say of it.
            if unused := commands.never_named(plan, arm, sorted(set(wanted) - {plan.search and TRIAL})):
                fields = listing(f"{{{name}}}" for name in unused)
                yield f"The command does not name {fields}, so it is not told."
            if shares_its_files(plan, arm):
                yield "The command has no {out}, and its runs share files, so they are made one at a time."
        paths = self._words_of_the_set.difference(self.scope.listed, self.scope.frozen, self.scope.presumed)
        # An installed program, such as a full path to Python, is not the study's to watch.
        paths -= {word for arm in plan.arms for word in commands.arguments_of(plan, arm)[:1]}
        if unwatched := sorted(path for path in paths if os.path.isfile(self.root / path)):
            yield (
                f"The command names {listing(unwatched)}, which git ignores or is outside the project, so an "
                "edit would go unseen. If the runs read it, list it under `inputs`."
            )

    def unseen(self, key: Key) -> Unseen:
        """The files behind a run, as they are now."""
        scope, named = self.scope, self.named_by(key)
        # What a command reads cannot be seen, so it may read any frozen file, unless it is given its own.
        if scope.frozen.isdisjoint(named):
            named |= scope.frozen
        named |= self.job.plan.readers
        # With the other arms' files, so that none can be tuned once this run's result is known.
        named |= {path for path in self._words_of_the_set if path in scope.listed} - scope.frozen
        return Unseen(self.root, scope.presumed, named, scope)

    def make(self, keys: list[Key], before: Callable[[list[Key], Used], None]) -> Iterator[Attempt]:
        job, [key] = self.job, keys
        is_shared = shares_its_files(job.plan, key.arm)
        with locked(job.root, "shared-files", wait=-1) if is_shared else nullcontext():
            unseen = self.unseen(key)
            attempt = Attempt(key, Used(unseen.code, presumes=True), versions=harness_versions())
            before(keys, attempt.used)
            attempt.out = out = job.new_out_folder(key)
            began, words = out.stat().st_mtime, commands.arguments_of(job.plan, key.arm)
            clock_offset = began - time()  # the disk's clock may not be this machine's
            folders = {"out": str(out)}
            if "scratch" in commands.fields_in(*words):
                folders["scratch"] = str(Scratch(job, key).open(unseen.code, unseen.listed_states))
                attempt.has_scratch, began = True, 0  # an earlier attempt may have written the results
            files, log = _Files(job, key, out, began), out.with_suffix(".log")
            filled = [commands.fill(word, (files.values | folders).__getitem__) for word in words]
            files.stopped = self._call(filled, log, attempt) + clock_offset - NOTICE
            attempt.used.changed = unseen.changed()
            self._collect(attempt, files)
        if conclude(job, attempt).failure:
            attempt.reason = f"{one_line(attempt.reason).removesuffix('.'):.600}. Its log is {log}."
        yield attempt

    def _call(self, arguments: list[str], log: Path, attempt: Attempt) -> float:
        """Run the command, and note how it failed. This gives the time of its stop, if it had one."""
        children, limit, stopped_at = self._children, self.job.plan.timeout_minutes, math.inf
        try:
            with log.open("wb") as output:
                streams: Any = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
                process = children.start([_program(arguments[0]), *arguments[1:]], self.root, **streams)
        except (OSError, ValueError) as error:
            problem = f"cannot be started: {getattr(error, 'strerror', error)}"
            if isinstance(error, FileNotFoundError):
                problem = "was not found, or its #! line names no program"
            attempt.fail(Failure.CRASHED, f"the command {arguments[0]} {problem}")
            return stopped_at
        try:
            process.wait(limit and 60 * limit)
        except subprocess.TimeoutExpired:
            stopped_at = time()
            attempt.fail(
                Failure.OUT_OF_TIME, f"the command was stopped at its time limit of {limit:g} minutes"
            )
        # A scheduler may signal a wrapper a moment before it signals this process, so the stop is asked last.
        status = children.end(process)
        if children.stop:
            stopped_at = min(stopped_at, children.stopped_at)
            attempt.fail(Failure.STOPPED, "the command was stopped")
        if status:
            attempt.fail(Failure.CRASHED, f"the command {ending(status)}{_last_line(log)}")
        return stopped_at

    def _collect(self, attempt: Attempt, files: _Files) -> None:
        """Read each table that can be read, even of a failed attempt."""
        from ..importing.one_run import read_table

        plan, key = self.job.plan, attempt.key
        for name, template in _templates(plan, key.arm).items():
            with _as_unfit(attempt):
                columns, notes = read_table(self.root, plan, name, key, files.results(template))
                attempt.notes += notes
                attempt.tables |= encode(plan, key.arm, {name: columns}, whole=False, gaps=True)
        for template in () if attempt.failure else plan.artifacts:
            with _as_unfit(attempt):
                attempt.keep_artifacts(self.job, files.base, files.written(template))


@contextmanager
def _as_unfit(attempt: Attempt) -> Iterator[None]:
    try:
        yield
    except (PreregError, OSError) as error:
        attempt.fail(Failure.UNFIT, str(error))


def _program(name: str) -> str:
    """Windows looks beside the base Python before it looks on PATH, and so would pass over a venv's."""
    return name if os.name == "posix" or os.path.dirname(name) else shutil.which(name) or name


def _last_line(log: Path) -> str:
    with log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - 10 * LOG_TAIL))
        lines = file.read().decode(errors="replace").strip().splitlines()
    return f": {one_line(lines[-1])[-LOG_TAIL:].removesuffix('.')}" if lines else ""
