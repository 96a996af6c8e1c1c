"""An attempt at a run: what it is given, what it gives, and whether it is a finished run."""

import json
import shutil
import uuid
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from time import time

from ..errors import count, listing
from ..files import document_id
from ..paths import LOCAL
from ..plan.schema import REGISTERED, Key, StudyPlan
from ..project import code, inputs, tree
from ..storage.format import Code
from ..storage.runs import Failure, place_of
from ..storage.tables import Output


@dataclass(frozen=True)
class Scope:
    """What the project's files are to the runs of one set."""

    listed: frozenset[str] = frozenset()
    """Those that git does not ignore."""
    presumed: Sequence[str] = ()
    """The code of a run that cannot be watched."""
    is_declared: bool = False
    """Whether that is the plan's `code`, which counts for a watched run too."""
    frozen: frozenset[str] = frozenset()
    inputs: Collection[str] = ()
    data: Collection[str] = ()
    """The plan's inputs, outputs, artifacts and secrets."""
    shared_inputs: Collection[str] = ()
    """The names of the ignored files that several of the set's runs have read."""
    basis: str = ""
    """A digest of the plan's inputs, and of the settings that all the set's arms share."""


@dataclass(frozen=True)
class Job:
    """What all the attempts share that one command or script makes at a set's runs."""

    root: Path
    study: str
    plan: StudyPlan
    run_set: str
    scope: Scope
    recipes: dict[str, str]
    """By arm: a digest of all that is known of the computation before it starts."""
    deadline: float | None = None

    @property
    def is_out_of_time(self) -> bool:
        return self.deadline is not None and time() >= self.deadline

    def folder(self, kind: str) -> Path:
        return self.root / LOCAL / self.study / kind / self.run_set

    def new_out_folder(self, key: Key) -> Path:
        """An empty folder that no other attempt has had."""
        folder = self.folder("out") / place_of(key) / uuid.uuid4().hex[:8]
        folder.mkdir(parents=True)
        return folder


class Scratch:
    """The folder in which a run saves its state, so that a later attempt can go on from it.

    State serves only the computation that saved it. The folder's name ends in its recipe. The files that the
    run goes on to load are noted beside it, and if one has changed by the next attempt, it is emptied.
    A run that an earlier release paused has its state in the same place.
    """

    def __init__(self, job: Job, key: Key) -> None:
        name = f"{place_of(key)}.{document_id(key[1:]):.8}.{job.recipes[key.arm]}"
        self.root, self.folder = job.root, job.folder("scratch") / name
        self._note = self.folder.with_name(f"{name}.code")
        self._states = self.folder.with_name(f"{name}.states")
        self.earlier_code: Code = {}
        """The code of the attempts that saved the state."""

    def open(self, files: Code, states: tree.States) -> Path:
        """`states` are of the files that count too, and are too many to digest."""
        earlier: tree.States = {}
        with suppress(OSError, ValueError):
            self.earlier_code = json.loads(self._note.read_bytes())
            earlier = {path: tuple(state) for path, state in json.loads(self._states.read_bytes()).items()}
        if code.edited(self.root, self.earlier_code) or tree.touched(self.root, earlier):
            self.remove()
            self.earlier_code = {}
        self.folder.mkdir(parents=True, exist_ok=True)
        self.note(files, states)
        return self.folder

    def note(self, files: Code, states: tree.States) -> None:
        self._note.write_text(json.dumps(self.earlier_code | files))
        if states and not self._states.exists():
            self._states.write_text(json.dumps(states))

    def remove(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
        for file in (self._note, self._states):
            file.unlink(missing_ok=True)


@dataclass
class Used:
    """What a run has had of the project's files."""

    code: Code
    presumes: bool = False
    """Whether all the presumed code counts, though `code` may have no room for it."""
    reads_arm: bool = False
    """Whether the code that was watched mentions the arm."""
    changed: list[str] = field(default_factory=list)
    """While it ran."""
    written: set[str] = field(default_factory=set)
    """The listed files that have turned out to be outputs."""
    looked_for: set[str] = field(default_factory=set)
    """The files that it read, and that any run of the same code may have looked for."""


@dataclass
class Attempt:
    """An attempt that has ended, well or badly."""

    key: Key
    used: Used
    device: str = "unknown"
    versions: dict[str, str] = field(default_factory=dict)
    tables: dict[str, Output] = field(default_factory=dict)
    failure: Failure | None = None
    reason: str = ""
    """The failure in words, which are shown and logged, and never stored."""
    has_scratch: bool = False
    out: Path | None = None
    """The folder of what the attempt left, if it has one."""
    artifacts: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @property
    def came_to_an_end(self) -> bool:
        """Whether it finished, or its runner gave up on it. Any other keeps its scratch folder."""
        return self.failure in (None, Failure.GAVE_UP)

    def fail(self, failure: Failure, reason: str) -> None:
        """Of several failures, the first stands."""
        if not self.failure:
            self.failure, self.reason = failure, reason

    def keep_artifacts(self, job: Job, base: Path, paths: list[str]) -> None:
        """Take the digests of the artifacts that the run left in `base`. They end up in `out`."""
        self.out = out = self.out or job.new_out_folder(self.key)
        for path in paths:
            if base != out:
                (out / path).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(base / path, out / path)
            self.artifacts[(out / path).relative_to(job.root).as_posix()] = inputs.sha256(out / path)


def conclude(job: Job, attempt: Attempt) -> Attempt:
    """Decide whether an attempt is a finished run. Every attempt passes through here, however it was made.

    It comes with the first thing that went wrong in its own process, and with the tables that it gave before
    any stop. How it exited after a stop says nothing.
    """
    plan, changed = job.plan, attempt.used.changed
    miscounted = [
        f"the table {name} has {count(table.summary['rows'], 'row')}, where the plan has {planned}"
        for name, table in attempt.tables.items()
        if (planned := plan.outputs[name].rows) not in (None, table.summary["rows"])
        and plan.standing_of(job.run_set) in REGISTERED
    ]
    # An edit may be why it crashed.
    if changed and attempt.failure not in (Failure.STOPPED, Failure.OUT_OF_TIME):
        attempt.failure = Failure.CODE_CHANGED
        attempt.reason = (
            f"{listing(changed)} was written to while it ran. If that was an edit, undo it, and the same "
            f"command goes on.{code.not_code_hint(job.root, plan, changed)}"
        )
    if miscounted:
        attempt.fail(Failure.MISCOUNTED, listing(miscounted))
    # A result that may have been seen stays with the failure, so that trying again cannot replace it unseen.
    # A log of steps is valid however early it ends, but a one-row table is a final result.
    has_a_result = any(not plan.outputs[name].keys for name in attempt.tables)
    is_whole = not miscounted and attempt.tables.keys() == tables_of(plan, attempt.key.arm).keys()
    if attempt.failure and not (has_a_result or is_whole):
        attempt.tables = {}
    return attempt


def tables_of(plan: StudyPlan, arm: str) -> dict[str, list[str]]:
    """The tables that an arm's runs give, each with its columns."""
    specs = plan.outputs.items()
    return {name: [*spec.keys, *values] for name, spec in specs if (values := spec.values_of(arm))}
