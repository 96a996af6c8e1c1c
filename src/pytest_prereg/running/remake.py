"""Makes stored runs again, and hands back what they gave. Nothing is added to the record."""

import shutil
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache

from ..errors import PreregError, listing
from ..files import document_id, now, untracked_folder
from ..paths import LOCAL
from ..plan.commands import arguments_of
from ..plan.schema import RETROSPECTIVE, Key
from ..progress import Progress
from ..project import code, inputs
from ..project.code import Used
from ..project.launches import refuse_overlap
from ..project.provenance import maker_facts, stamp
from ..project.set_code import SetCode
from ..project.study import Study
from ..storage.format import Code
from ..storage.launches import Journal, launch_of
from ..storage.runs import StoredRun
from ..storage.runsets import RunSet
from .folders import Scratch
from .messages import Advanced, Attempt, Broken, Job, Message
from .pool import Pool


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


@dataclass
class Remade:
    attempts: dict[Key, Attempt] = field(default_factory=dict)
    changed_code: dict[Key, list[str]] = field(default_factory=dict)
    """For each attempt: the parts of its stored code that are now missing or different."""
    broken: list[str] = field(default_factory=list)
    """Why the other runs were not made."""


class _Remaking:
    """The part of a remake that stands between its pool and the caller."""

    def __init__(self, study: Study, run_set: RunSet, keys: Sequence[Key], meter: Progress) -> None:
        self.study, self.run_set, self.keys, self.meter = study, run_set, keys, meter
        self.inputs = inputs.facts(study, run_set.name, registered=False)  # a change is reported, as in code
        self.on_disk = cache(lambda: code.on_disk(study, run_set))
        self.remade = Remade()
        self._noted: set[str] = set()

    def _changed_code(self, key: Key, files: Code) -> list[str]:
        study, run = self.study, self.run_set.runs[key]
        manifest = run.manifest
        if "code" not in manifest:
            same = study.plan.runner and manifest["runner"] == study.runner_digest
            changed = [] if same else [code.WHOLE_RUNNER]
        else:
            known = files | maker_facts(study.plan, key.arm) | self.inputs
            stored = manifest["code"].copy()
            for listed in run.listings:
                stored |= listed.code
            changed = [
                name
                for name, digest in stored.items()
                if digest
                != (known.get(name) or self.on_disk().get(name) or code.digest_file(study.root, name))
            ]
        if changed and key.arm not in self._noted:
            self._note_in_journal(key.arm, files)
        return changed

    def _note_in_journal(self, arm: str, files: Code) -> None:
        """Other code makes another computation.

        A claim that is written once that was seen must not confirm.
        """
        known = stamp(self.study, self.run_set.name, arm)
        known["set"], known["standing"], known["ledger"] = f"{known['set']}, reproduced", RETROSPECTIVE, None
        known["code"] = files
        units = list(dict.fromkeys(key.unit for key in self.keys if key.arm == arm))
        begun = launch_of(known, arm, units, self.run_set.grid, now())
        Journal(self.study.repository).note_begun(document_id({**begun, "started": None}), begun)
        self._noted.add(arm)

    def before(self, keys: list[Key], used: Used) -> None:
        for key in {key.arm: key for key in keys}.values():
            self._changed_code(key, used.code)

    def receive(self, message: Message) -> None:
        if isinstance(message, Broken):
            self.remade.broken.append(message.reason)
        elif isinstance(message, Advanced):
            self.meter.update(message.shares, message.device)
        else:
            self.remade.attempts[message.key] = message
            self.remade.changed_code[message.key] = self._changed_code(message.key, message.used.code)
            self.meter.finish(message.key, message.device)
            if message.out and message.came_to_an_end:  # a failure names its log, which must stay
                shutil.rmtree(message.out, ignore_errors=True)
                message.out.with_suffix(".log").unlink(missing_ok=True)


def remake(
    study: Study, run_set: RunSet, keys: Sequence[Key], *, jobs: int = 1, progress: type[Progress] = Progress
) -> Remade:
    """Make runs of a set again. Any other run would show a result with no mark, so it is refused."""
    plan, stored = study.plan, run_set.runs
    if new := [key for key in keys if key not in stored or obstacle(study, run_set, stored[key])]:
        raise PreregError(f"{listing(plan.name_of(*key) for key in new)} would be no stored run.")
    if not run_set.registered:
        refuse_overlap(study, run_set.name, ((key, stored[key].manifest["settings"]) for key in keys))
    untracked_folder(study.root / LOCAL)
    recipe = uuid.uuid4().hex  # no saved state has this name, so each run starts from nothing
    scope = SetCode(study, run_set, lambda: run_set).scope
    job = Job(study.name, plan, run_set.name, None, scope, dict.fromkeys(plan.arms, recipe))
    try:
        with progress(f"{study.name}, {run_set.name}", keys) as meter:
            remaking = _Remaking(study, run_set, keys, meter)
            with Pool(study.root, job, jobs) as pool:
                pool.used_before(keys[0])  # a runner that cannot be loaded is refused, and is no difference
                pool.make(list(keys), remaking.before, remaking.receive)
    finally:
        for key in keys:
            Scratch(study.root, study.name, run_set.name, key, recipe).remove()
    return remaking.remade
