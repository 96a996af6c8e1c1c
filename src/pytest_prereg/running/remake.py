"""Makes stored runs again, and sets what they give against what was stored. Nothing goes on record."""

import shutil
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache

from ..errors import PreregError, listing
from ..files import document_id, now, untracked_folder
from ..paths import LOCAL
from ..plan.commands import arguments_of
from ..plan.schema import RETROSPECTIVE, Key
from ..progress import Progress
from ..project import code, inputs, tree
from ..project.launches import refuse_overlap
from ..project.provenance import maker_facts, stamp
from ..project.study import Study
from ..storage.differences import Differences, Gap, Unlike
from ..storage.format import Code
from ..storage.launches import Journal, launch_of
from ..storage.runs import StoredRun
from ..storage.runsets import RunSet
from .attempt import Attempt, Job, Scratch, Used
from .pool import open_pool
from .set_code import scope_of

IDENTICAL, CLOSE, DIFFERENT, NOT_MADE = "identical", "within tolerance", "different", "not made"


@dataclass
class Comparison:
    """One stored run against the same run made again."""

    run: StoredRun
    state: str = NOT_MADE
    gap: Gap | None = None
    """The largest."""
    problem: str = ""
    """What differs, if it is more than values, or why the run was not made."""
    changed_code: list[str] = field(default_factory=list)
    changed_versions: list[str] = field(default_factory=list)
    same_artifacts: bool | None = None
    new: StoredRun | None = None
    """What the run gave this time, in the guise of the stored one."""

    @property
    def difference(self) -> str:
        if self.gap:
            return f"{self.gap.place} was {self.gap.stored:.9g}, and is now {self.gap.remade:.9g}"
        return self.problem


def obstacle(study: Study, run_set: RunSet, run: StoredRun) -> str | None:
    """Why a stored run cannot be made again, if it cannot. The words follow the names of such runs."""
    plan, arm = study.plan, run.key.arm
    if run.manifest["settings"] is None:
        return "came from an import, so nothing says what made them"
    if arm not in plan.arms or run.manifest["settings"] != plan.settings_of(run_set.name, arm):
        return "had other settings than the plan gives now"
    if not plan.runner and not arguments_of(plan, arm):
        return "came from `start_run`, and the plan names no runner or command for them"
    return None


def _changed_versions(stored: StoredRun, attempt: Attempt) -> list[str]:
    before = (stored.manifest["versions"] or {}) | {"device": stored.manifest["device"]}
    after = attempt.versions | {"device": attempt.device}
    # Which libraries a process has loaded depends on the runs that it made before.
    shared = (name for name in before if name in after and name != "pytest-prereg")
    return [f"{name} {before[name]} -> {after[name]}" for name in shared if before[name] != after[name]]


class Remade:
    """Listens to the pool that makes runs again, and compares each with the stored one."""

    def __init__(self, study: Study, run_set: RunSet, keys: Sequence[Key], tolerance: float) -> None:
        self.study, self.run_set, self.tolerance = study, run_set, tolerance
        self.comparisons = {key: Comparison(run_set.runs[key]) for key in keys}
        self.broken: list[str] = []
        """Why some runs were not made."""
        self._inputs = inputs.facts(study, run_set.name, registered=False)  # a change is reported, as in code
        self._on_disk = cache(lambda: code.on_disk(study, run_set))
        self._differences = Differences(run_set)
        self._noted: set[str] = set()

    def _compare_code(self, key: Key, files: Code) -> list[str]:
        study, run = self.study, self.run_set.runs[key]
        known = files | maker_facts(study.plan, key.arm) | self._inputs
        stored = code.together([run]) or {code.WHOLE_RUNNER: str(run.manifest["runner"])}
        changed = [
            name
            for name, digest in stored.items()
            if digest != (known.get(name) or self._on_disk().get(name) or code.digest_file(study.root, name))
        ]
        if changed and key.arm not in self._noted:
            self._note_in_journal(key.arm, files)
        return changed

    def _note_in_journal(self, arm: str, files: Code) -> None:
        """Other code makes another computation. A claim that is written once that was seen cannot confirm."""
        known = stamp(self.study, self.run_set.name, arm)
        known["set"], known["standing"], known["ledger"] = f"{known['set']}, reproduced", RETROSPECTIVE, None
        known["code"] = files
        units = list(dict.fromkeys(key.unit for key in self.comparisons if key.arm == arm))
        begun = launch_of(known, arm, units, self.run_set.grid, now())
        Journal(self.study.repository).note_begun(document_id({**begun, "started": None}), begun)
        self._noted.add(arm)

    def begin(self, keys: list[Key], used: Used) -> None:
        for key in {key.arm: key for key in keys}.values():
            self._compare_code(key, used.code)

    def end(self, attempt: Attempt) -> None:
        found = self.comparisons[attempt.key]
        found.changed_code, stored = self._compare_code(attempt.key, attempt.used.code), found.run
        if not attempt.came_to_an_end:
            found.problem = attempt.reason
            return
        if attempt.out:  # any other failure names its log, which must stay
            shutil.rmtree(attempt.out, ignore_errors=True)
            attempt.out.with_suffix(".log").unlink(missing_ok=True)
        manifest = stored.manifest.copy()
        manifest["tables"] = {name: table.summary for name, table in attempt.tables.items()}
        manifest["error"], manifest["given_up"] = attempt.failure, attempt.failure is not None
        tables = {name: table.content for name, table in attempt.tables.items()}
        found.new = new = replace(stored, manifest=manifest, tables=tables)
        found.changed_versions = _changed_versions(stored, attempt)
        if artifacts := manifest.get("artifacts"):  # their paths have a folder for each attempt
            found.same_artifacts = sorted(artifacts.values()) == sorted(attempt.artifacts.values())
        try:
            found.gap = self._differences.largest(stored, new, attempt.reason)
        except Unlike as difference:
            found.state, found.problem = DIFFERENT, str(difference)
        else:
            found.state = (
                IDENTICAL if not found.gap else CLOSE if found.gap.share <= self.tolerance else DIFFERENT
            )


def remake(
    study: Study, run_set: RunSet, keys: list[Key], tolerance: float, progress: type[Progress], jobs: int = 1
) -> Remade:
    """Make runs of a set again. Any other run would show a result with no launch record, so it is refused."""
    root, plan, stored = study.root, study.plan, run_set.runs
    if new := [key for key in keys if key not in stored or obstacle(study, run_set, stored[key])]:
        raise PreregError(f"{listing(plan.name_of(*key) for key in new)} would be no stored run.")
    if not run_set.registered:
        refuse_overlap(study, run_set.name, ((key, stored[key].manifest["settings"]) for key in keys))
    untracked_folder(root / LOCAL)
    recipes = dict.fromkeys(plan.arms, uuid.uuid4().hex)  # no saved state has this, so each run starts afresh
    scope = scope_of(study, run_set, tree.Tree(root, plan, None))
    job = Job(root, study.name, plan, run_set.name, scope, recipes)
    remade = Remade(study, run_set, keys, tolerance)
    try:
        with (
            progress(f"{study.name}, {run_set.name}", keys) as meter,
            open_pool(job, remade, meter, jobs) as pool,
        ):
            pool.used_before(keys)  # a runner that cannot be loaded is refused, and is no difference
            pool.make(keys)
    finally:
        for key in keys:
            Scratch(job, key).remove()
    remade.broken = pool.broken
    return remade
