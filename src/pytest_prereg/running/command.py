"""Makes a run with the plan's `command`, and reads its tables from the files that it writes."""

import glob
import hashlib
import os
import re
import signal
import subprocess
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple

from ..errors import PreregError, listing, one_line
from ..paths import files_matching
from ..plan import commands
from ..plan.schema import Key, StudyPlan
from ..project.code import digest_file
from ..project.inputs import sha256
from ..project.project import locked
from ..project.provenance import harness_versions
from ..storage.format import Code
from ..storage.tables import encode
from . import tree
from .folders import Scratch, new_out_folder
from .messages import Finished, Job
from .outputs import keep_artifacts
from .processes import GRACE, Child, ending, environment

LOG_TAIL = 200
"""Characters of a failed command's last line that its error shows."""


def _writes_in_the_project(plan: StudyPlan, arm: str) -> bool:
    return "out" not in commands.fields_in(*commands.arguments_of(plan, arm))


def _templates(plan: StudyPlan, arm: str) -> dict[str, str]:
    return {name: str(table.from_) for name, table in plan.outputs.items() if table.values_of(arm)}


def shares_its_files(plan: StudyPlan, arm: str) -> bool:
    """Whether two runs could write to the same file, and so must not be made at the same time."""
    if not _writes_in_the_project(plan, arm):
        return False
    for template in (*_templates(plan, arm).values(), *plan.artifacts):
        fields = set(commands.fields_in(template))
        if not fields >= {"arm", *plan.grid} or not fields & {
            "seed" if plan.seeded else "item",
            plan.unit_name,
        }:
            return True
    return False


def notes_on(plan: StudyPlan, run_set: str, arms: list[str]) -> Iterator[str]:
    """What may not be as the user meant it."""
    named = {arm: commands.fields_in(*commands.arguments_of(plan, arm)) for arm in plan.arms}
    for arm in arms:
        given = {name.partition(".")[0] for name in named[arm]} | set(named[arm])
        wanted = [*plan.arms[arm].settings, *plan.grid]
        if not plan.arms[arm].command:
            wanted += plan.settings_of(run_set, arm)
        if not given & {"seed", "item", plan.unit_name}:
            wanted.append(plan.unit_name)
        if unused := sorted(set(wanted) - given):
            yield f"The command does not name {listing(f'{{{name}}}' for name in unused)}, so it is not told."
        if shares_its_files(plan, arm):
            yield "The command has no {out}, and its runs share their files, so they are made one at a time."


class _Before(NamedTuple):
    """A file as it was before the run began."""

    state: tuple[int, ...]
    digest: str


def _state(file: Path) -> tuple[int, ...]:
    state = file.stat()
    return state.st_size, state.st_mtime_ns, state.st_ino


def _digest_of_start(file: Path, size: int) -> str:
    with file.open("rb") as content:
        return hashlib.sha256(content.read(size)).hexdigest()


class _Files:
    """Finds the files that one run wrote. Those that were there before it began are not among them."""

    def __init__(
        self, base: Path, values: dict[str, str], templates: list[str], *, base_is_out: bool
    ) -> None:
        self.base, self.values, self.base_is_out = base, values, base_is_out
        self.before = {
            path: _Before(_state(base / path), sha256(base / path))
            for template in templates
            for path in files_matching(base, self.pattern(template))
        }

    def pattern(self, template: str) -> str:
        """A field that has no value is a key column, which the path gives."""
        values = self.values
        return commands.fill(template, lambda field: glob.escape(values[field]) if field in values else "*")

    def written(self, template: str) -> list[str]:
        pattern = self.pattern(template).removesuffix("/")
        paths = files_matching(self.base, pattern)
        fresh = [path for path in paths if self._is_fresh(path)]
        if paths and not fresh:
            raise PreregError(
                f"the command wrote no {pattern}: {listing(paths, 3)} was there before it began."
            )
        if not fresh:
            problem = f"the command wrote no {pattern}"
            if self.base_is_out:
                problem += f" in {{out}}. The files there: {listing(files_matching(self.base, '*'), 5)}"
            raise PreregError(f"{problem}.")
        return fresh

    def _is_fresh(self, path: str) -> bool:
        if (before := self.before.get(path)) is None:
            return True
        file, size = self.base / path, before.state[0]
        if 0 < size < file.stat().st_size and _digest_of_start(file, size) == before.digest:
            raise PreregError(
                f"the command added to {path}, which so holds rows from before the run. Have it write to "
                f"{{out}}."
            )
        return _state(file) != before.state

    def keys_in(self, template: str, path: str) -> dict[str, str]:
        """The values that a file's path gives to key columns."""
        keys = [field for field in commands.fields_in(template) if field not in self.values]
        if not keys:
            return {}
        expression = commands.fill(
            template,
            lambda field: re.escape(self.values[field]) if field in self.values else "([^/]+)",
            _glob_as_expression,
        )
        if not (found := re.fullmatch(expression, path)):
            raise PreregError(f"{path} does not have the form {template}.")
        return dict(zip(keys, found.groups(), strict=True))


def _glob_as_expression(text: str) -> str:
    wildcards = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}
    return "".join(wildcards.get(part) or re.escape(part) for part in re.split(r"(\*\*/?|\*|\?)", text))


class Commands:
    """Makes the runs of the arms that have a command. Several threads may use it at once."""

    def __init__(self, root: Path, job: Job) -> None:
        self.root, self.job, plan = root, job, job.plan
        self._listed = tree.unignored(root)
        self._presumed = tree.presumed_code(root, plan, self._listed)
        self._frozen = set(job.frozen)
        self._data = tree.data_files(root, plan)

    def named_by(self, key: Key) -> set[str]:
        """The project files that a run's arguments name."""
        values = commands.values_of(self.job.plan, self.job.run_set, key) | dict.fromkeys(
            commands.FOLDERS, ""
        )
        words = {os.path.normpath(word.rpartition("=")[2]) for word in self._arguments(key, values)}
        return {path for path in words - self._data if path in self._listed or path in self._frozen}

    def code(self, key: Key) -> Code:
        paths = {*self._presumed, *self.named_by(key)}
        # What a command reads cannot be seen, so it may read any frozen file, unless it is given its own.
        if self._frozen.isdisjoint(self.named_by(key)):
            paths |= self._frozen
        return {path: digest for path in sorted(paths) if (digest := digest_file(self.root, path))}

    def _arguments(self, key: Key, values: dict[str, str]) -> list[str]:
        return [
            commands.fill(word, values.__getitem__) for word in commands.arguments_of(self.job.plan, key.arm)
        ]

    def make(self, key: Key, code: Code, threads: int | None, started: Callable[[Child], None]) -> Finished:
        root, job, plan = self.root, self.job, self.job.plan
        with ExitStack() as held:
            if shares_its_files(plan, key.arm):
                held.enter_context(locked(root, "shared-files", wait=-1))
            finished = Finished(key, code, "unknown", harness_versions())
            finished.out = out = new_out_folder(root, job.study, job.run_set, key)
            values = commands.values_of(plan, job.run_set, key)
            folders = {"out": str(out)}
            finished.has_scratch = "scratch" in commands.fields_in(*commands.arguments_of(plan, key.arm))
            if finished.has_scratch:
                scratch = Scratch(root, job.study, job.run_set, key, job.recipes[key.arm])
                folders["scratch"] = str(scratch.open(finished.code))
            base = root if _writes_in_the_project(plan, key.arm) else out
            templates = [*_templates(plan, key.arm).values(), *plan.artifacts]
            files = _Files(base, values, templates, base_is_out=base == out)
            log = out.with_suffix(".log")
            try:
                self._call(self._arguments(key, values | folders), log, threads, started)
                self._read_tables(finished, files)
                left = [path for template in plan.artifacts for path in files.written(template)]
                finished.artifacts = keep_artifacts(root, base, left, out)
            except (PreregError, OSError) as error:
                finished.error = f"{one_line(str(error)):.450} Its log is {log}."
                finished.crashed = True
                # A log of steps is valid however early it ends, but a one-row table is a final result.
                if any(not plan.outputs[name].keys for name in _templates(plan, key.arm)):
                    with suppress(PreregError, OSError):
                        self._read_tables(finished, files)
        return finished

    def _call(
        self, arguments: list[str], log: Path, threads: int | None, started: Callable[[Child], None]
    ) -> None:
        with log.open("wb") as output:
            try:
                child = Child(
                    arguments,
                    cwd=self.root,
                    env=environment(threads),
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=subprocess.STDOUT,
                )
            except FileNotFoundError:
                raise PreregError(
                    f"the command {arguments[0]} was not found, or its #! line names no program."
                ) from None
            except (OSError, ValueError) as error:
                reason = getattr(error, "strerror", error)
                raise PreregError(f"the command {arguments[0]} cannot be started: {reason}.") from None
        started(child)
        limit = self.job.plan.timeout_minutes
        if not child.ended.wait(limit and 60 * limit):
            child.ask_to_stop(signal.SIGTERM)
            child.end_within(GRACE)
            raise PreregError(f"the command was stopped at its time limit of {limit:g} minutes.")
        if status := child.process.returncode:
            raise PreregError(f"the command {ending(status)}{_last_line(log)}.")

    def _read_tables(self, finished: Finished, files: _Files) -> None:
        from ..importing.one_run import read_table

        plan, key, outputs = self.job.plan, finished.key, {}
        for name, template in _templates(plan, key.arm).items():
            found = [(files.base / path, files.keys_in(template, path)) for path in files.written(template)]
            outputs[name], notes = read_table(plan, name, key.arm, found)
            finished.notes += notes
        finished.tables = encode(plan, key.arm, outputs, gaps=True)


def _last_line(log: Path) -> str:
    with log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - 10 * LOG_TAIL))
        lines = file.read().decode(errors="replace").strip().splitlines()
    return f": {one_line(lines[-1])[-LOG_TAIL:].removesuffix('.')}" if lines else ""
