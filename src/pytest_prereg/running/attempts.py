"""The start and the end of an attempt at a run: whether it may be made, its mark, and storing it."""

import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from time import monotonic

from ..errors import PreregError, suggest
from ..files import document_id, now, staged, untracked_folder
from ..paths import LOCAL
from ..plan.schema import CONFIRMATORY, REGISTERED, REHEARSAL, Key, Unit
from ..project import inputs
from ..project.code import Used
from ..project.gitignore import keep_in_git
from ..project.launches import Beginning, refuse_overlap
from ..project.project import locked
from ..project.provenance import git_state
from ..project.set_code import SetCode, inline
from ..project.study import Study
from ..storage.format import Code, Launch, Stamp
from ..storage.listings import Listing
from ..storage.runs import StoredRun, new_run, write_run
from ..storage.runsets import RunSet
from . import lookup, unsaved
from .folders import Scratch, scratch_home
from .messages import Attempt

SYNC_ABOVE = 0.5
"""Seconds a run. A quicker one is cheaper to make again after a power cut than to wait on the disk for."""


def planned_units(study: Study, run_set: str) -> dict[str, tuple[Unit, ...]]:
    """The runs of a set, by arm, provided that they may be made now."""
    plan = study.plan
    if plan.standing_of(run_set) in REGISTERED and not study.frozen and not study.ledger.damage:
        raise PreregError(
            f"{study.name} is not frozen, so no run of it could confirm anything. "
            f"Run `prereg freeze {study.name}` first. A rehearsal or a pilot needs no freeze."
        )
    if awaited := [one for one in study.awaited if run_set != REHEARSAL or one not in plan.stand_ins]:
        raise PreregError(
            f"{study.name} takes settings from {awaited[0]}, which is not recorded. Make that "
            f"study's runs, then run `prereg record {awaited[0].partition('.')[0]}`."
        )
    if units := plan.units_of(run_set):
        if plan.standing_of(run_set) not in REGISTERED:
            settings = {arm: plan.settings_of(run_set, arm) for arm in units}
            refuse_overlap(study, run_set, ((key, settings[key.arm]) for key in plan.keys_of(run_set)))
        return units
    if run_set == REHEARSAL:
        raise PreregError(f"{study.name} has no `rehearsal`. Add one to the plan, with reduced settings.")
    example = "seeds: [1, 2, 3]" if plan.seeded else "items: [...]"
    raise PreregError(
        f"the plan gives the set {run_set!r} no runs. {suggest(run_set, [CONFIRMATORY, *plan.sets])} "
        f"For a pilot, add `sets: {{{run_set}: {{standing: retrospective, {example}}}}}` to the study."
    )


class Attempts:
    """The attempts that one process makes at the runs of one set.

    Each run passes two steps here, however it is made. `begin` refuses code that differs from the set's, and
    leaves the mark. `store` writes the attempt, with its arm's stamp and the code that it turned out
    to have. `stamps` holds, by arm, what is known beforehand; their `code` is only the facts, such as which
    script makes the runs.
    """

    def __init__(
        self, study: Study, existing: RunSet, stamps: Mapping[str, Stamp], say: Callable[[str], None]
    ) -> None:
        run_set = existing.name
        self.study, self.run_set, self._say = study, run_set, say
        self._stamps = dict(stamps)
        self._registered = study.plan.standing_of(run_set) in REGISTERED
        self._folder = study.root / study.folder_of(run_set)
        self._beginning = Beginning(study, run_set)
        self._marked: set[str] = set()
        self._git_state: tuple[str, bool] | None = None
        self._said: set[str] = set()
        self._began, self._stored = monotonic(), 0
        untracked_folder(study.root / LOCAL)
        self.code = SetCode(study, existing, lambda: lookup.sample_of(study, run_set))
        self.inputs = self.inputs_now()
        for stamp in self._stamps.values():
            stamp["code"] = stamp["code"] | self.inputs
        self.recipes = {arm: self._recipe(arm) for arm in stamps}

    def inputs_now(self) -> Code:
        return inputs.facts(self.study, self.run_set, registered=self._registered)

    def _recipe(self, arm: str) -> str:
        """Saved state serves only the same computation, and not one that a retraction called for again."""
        retracted = [
            name
            for event in self.study.ledger.retractions
            if event.body["set"] == self.run_set
            for name in event.body["runs"].values()
            if name.startswith(f"{arm} ")
        ]
        stamp = self._stamps[arm]
        known = [stamp["runner"], self.study.snapshot.files, arm, stamp["settings"], retracted]
        return document_id([*known, stamp["code"]])

    def say(self, note: str) -> None:
        if note not in self._said:
            self._said.add(note)
            self._say(note)

    def admit(self, arm: str, used: Used) -> None:
        self.code.before(used, self._stamps[arm]["code"], self._stamps[arm]["runner"])

    def begin(self, keys: list[Key], used: Used, *, alone: bool = False) -> None:
        """Leave a mark for each arm that has none yet. `alone` says that the set has not been read."""
        study = self.study
        self.admit(keys[0].arm, used)
        firsts = list({key.arm: key for key in keys if key.arm not in self._marked}.values())
        if not firsts:
            return
        if not self._marked:
            for note in keep_in_git(study) if self.run_set != REHEARSAL else ():
                self.say(note)
            self._git_state = git_state(study.repository)
        # The jobs of an array begin together, and one mark is to serve them all.
        with locked(study.root, f"{study.name}-marks", wait=-1):
            study.archive.marks.cache_clear()
            stamps = {key.arm: self._stamp_for_mark(key.arm, used.code) for key in firsts}
            look = self._registered and not self._marked
            if look and alone and study.marks:  # whoever wrote the first mark has searched
                look = lookup.may_lie_elsewhere(study, self.run_set, keys[0])
            for note in self._beginning.begin(stamps, firsts, look=look):
                self.say(note)
            if look:
                lookup.note_search(study, self.run_set)
        for key in firsts:
            self._marked.add(key.arm)
            self._keep_first_stamp(key.arm)

    def _marks_of(self, arm: str) -> list[Launch]:
        begun = (mark["begun"] for mark in self.study.marks.values())
        return [one for one in begun if (one["set"], one["arm"]) == (self.run_set, arm)]

    def _stamp_for_mark(self, arm: str, files: Code) -> Stamp:
        stamp = self._stamps[arm]
        stamp["started"] = now()
        if self._git_state:
            stamp["commit"], stamp["clean"] = self._git_state
        marked = stamp.copy()
        marked["code"] = coming = stamp["code"] | inline(files)
        # Runs may each have a file of their own, which is no reason for a mark of their own.
        for earlier in self._marks_of(arm):
            if all(coming.get(path, digest) == digest for path, digest in earlier["code"].items()):
                marked["code"] = earlier["code"]
        return marked

    def _keep_first_stamp(self, arm: str) -> None:
        """Runs that go on from saved state keep the plan that they began under."""
        home = scratch_home(self.study.root, self.study.name, self.run_set)
        file = home / f"{self.recipes[arm]}.json"
        with suppress(OSError, ValueError):
            first = json.loads(file.read_bytes())
            has_state = any(any(folder.iterdir()) for folder in home.glob(f"*.{self.recipes[arm]}"))
            if has_state and first["ledger"] in self.study.ledger.events:
                self._stamps[arm] = first
                return
        with staged(file, within=self.study.root / LOCAL) as stage:
            stage.write_text(json.dumps(self._stamps[arm]))

    def scratch(self, key: Key) -> Scratch:
        return Scratch(self.study.root, self.study.name, self.run_set, key, self.recipes[key.arm])

    def _write(self, attempt: Attempt) -> StoredRun:
        stamp, used = self._stamps[attempt.key.arm].copy(), attempt.used
        stamp["device"], stamp["versions"] = attempt.device, attempt.versions
        stamp["code"] = inline(used.code) | stamp["code"]
        stamp["reads_arm"] = stamp["reads_arm"] or used.reads_arm
        if attempt.artifacts:
            stamp["artifacts"] = attempt.artifacts
        listings: tuple[Listing, ...] = ()
        try:
            listings = self.code.listings_for(used)
            stamp["listings"] = [one.id for one in listings]
        except OSError:  # there is no room for them, so the manifest has to hold what it can
            stamp["code"] = used.code | stamp["code"]
        run = new_run(stamp, attempt.key, attempt.tables, attempt.failure)
        run.listings = listings
        self._stored += 1
        try:
            write_run(self._folder, run, sync=monotonic() - self._began > SYNC_ABOVE * self._stored)
        except OSError as failure:
            raise unsaved.keep(self.study, self.run_set, run, failure) from None
        finally:
            with suppress(OSError):  # with no room for the journal, the mark still tells of the run
                self._beginning.finish(run)
        return run

    def store(self, attempt: Attempt) -> StoredRun:
        run = self._write(attempt)
        if attempt.failure:
            log = self.study.root / LOCAL / self.study.name / "failures.log"
            with suppress(OSError), log.open("a", encoding="utf-8", errors="replace") as file:
                print(run.manifest["stored"], f"{self.run_set}/{run.path}:", attempt.reason, file=file)
        if attempt.has_scratch and attempt.came_to_an_end:
            self.scratch(attempt.key).remove()
        for note in attempt.notes:
            self.say(note)
        return run
