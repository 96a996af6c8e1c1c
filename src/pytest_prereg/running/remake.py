"""Makes stored runs again, and hands back what they gave. Nothing is added to the record."""

import shutil
import uuid
from collections.abc import Sequence
from functools import cached_property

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
from ..storage.format import Code
from ..storage.launches import Journal, launch_of
from ..storage.runs import StoredRun
from ..storage.runsets import RunSet
from .attempt import Attempt, Job, Scratch, Used
from .pool import open_pool
from .set_code import scope_of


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


class Remade:
    """Listens to the pool that makes runs again, and keeps what they give."""

    def __init__(self, study: Study, run_set: RunSet, keys: Sequence[Key], meter: Progress) -> None:
        self.study, self.run_set, self.keys, self.meter = study, run_set, keys, meter
        self.attempts: dict[Key, Attempt] = {}
        self.changed_code: dict[Key, list[str]] = {}
        """For each attempt: the parts of its stored code that are now missing or different."""
        self.broken: list[str] = []
        """Why the other runs were not made."""
        self._inputs = inputs.facts(study, run_set.name, registered=False)  # a change is reported, as in code
        self._noted: set[str] = set()

    @cached_property
    def _on_disk(self) -> code.Coming:
        return code.on_disk(self.study, self.run_set)

    def _compare_code(self, key: Key, files: Code) -> list[str]:
        study, run = self.study, self.run_set.runs[key]
        known = files | maker_facts(study.plan, key.arm) | self._inputs
        stored = code.together([run]) or {code.WHOLE_RUNNER: str(run.manifest["runner"])}
        changed = [
            name
            for name, digest in stored.items()
            if digest != (known.get(name) or self._on_disk.get(name) or code.digest_file(study.root, name))
        ]
        if changed and key.arm not in self._noted:
            self._note_in_journal(key.arm, files)
        return changed

    def _note_in_journal(self, arm: str, files: Code) -> None:
        """Other code makes another computation. A claim that is written once that was seen cannot confirm."""
        known = stamp(self.study, self.run_set.name, arm)
        known["set"], known["standing"], known["ledger"] = f"{known['set']}, reproduced", RETROSPECTIVE, None
        known["code"] = files
        units = list(dict.fromkeys(key.unit for key in self.keys if key.arm == arm))
        begun = launch_of(known, arm, units, self.run_set.grid, now())
        Journal(self.study.repository).note_begun(document_id({**begun, "started": None}), begun)
        self._noted.add(arm)

    def begin(self, keys: list[Key], used: Used) -> None:
        for key in {key.arm: key for key in keys}.values():
            self._compare_code(key, used.code)

    def end(self, attempt: Attempt) -> None:
        self.attempts[attempt.key] = attempt
        self.changed_code[attempt.key] = self._compare_code(attempt.key, attempt.used.code)
        if attempt.out and attempt.came_to_an_end:  # a failure names its log, which must stay
            shutil.rmtree(attempt.out, ignore_errors=True)
            attempt.out.with_suffix(".log").unlink(missing_ok=True)


def remake(
    study: Study, run_set: RunSet, keys: Sequence[Key], *, jobs: int = 1, progress: type[Progress] = Progress
) -> Remade:
    """Make runs of a set again. Any other run would show a result with no launch record, so it is refused."""
    root, plan, stored = study.root, study.plan, run_set.runs
    if new := [key for key in keys if key not in stored or obstacle(study, run_set, stored[key])]:
        raise PreregError(f"{listing(plan.name_of(*key) for key in new)} would be no stored run.")
    if not run_set.registered:
        refuse_overlap(study, run_set.name, ((key, stored[key].manifest["settings"]) for key in keys))
    untracked_folder(root / LOCAL)
    recipes = dict.fromkeys(plan.arms, uuid.uuid4().hex)  # no saved state has this, so each run starts afresh
    job = Job(
        root, study.name, plan, run_set.name, scope_of(study, run_set, tree.Tree(root, plan, None)), recipes
    )
    try:
        with progress(f"{study.name}, {run_set.name}", keys) as meter:
            remade = Remade(study, run_set, keys, meter)
            with open_pool(job, remade, jobs) as pool:
                pool.used_before(keys[0])  # a runner that cannot be loaded is refused, and is no difference
                pool.make(list(keys))
    finally:
        for key in keys:
            Scratch(job, key).remove()
    remade.broken = pool.broken
    return remade
