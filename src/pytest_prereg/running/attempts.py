"""The start and the end of an attempt at a run: whether it may be made, its mark, and storing it."""

import json
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from time import monotonic

from ..errors import PreregError, suggest
from ..files import document_id, now, staged, untracked_folder
from ..paths import LOCAL, files_matching
from ..plan.schema import CONFIRMATORY, REGISTERED, REHEARSAL, Key, Unit
from ..project import code, inputs
from ..project.foresight import refuse_foreseen
from ..project.gitignore import keep_in_git
from ..project.project import locked
from ..project.provenance import git_state
from ..project.sightings import Beginning
from ..project.study import Study
from ..storage.format import Code, Sighting, Stamp
from ..storage.runs import StoredRun, new_run, write_run
from ..storage.runsets import RunSet
from . import lookup, tree, unsaved
from .folders import Scratch, scratch_home
from .messages import Finished
from .outputs import portable
from .worker import not_code_hint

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
    if study.awaited:
        raise PreregError(
            f"{study.name} takes settings from the decision {study.awaited[0]}, which is not recorded. Make "
            "that "
            f"study's runs, then run `prereg record {study.awaited[0].partition('.')[0]}`."
        )
    if units := plan.units_of(run_set):
        if plan.standing_of(run_set) not in REGISTERED:
            settings = {arm: plan.settings_of(run_set, arm) for arm in units}
            refuse_foreseen(study, run_set, ((key, settings[key.arm]) for key in plan.keys_of(run_set)))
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

    Each run passes three steps here, however it is made. `admit` refuses code that differs from the set's.
    `begin` leaves the mark. `store` writes the attempt, with its arm's stamp and the code that it turned out
    to have. `stamps` holds, by arm, what is known beforehand; their `code` is only the facts, such as which
    script makes the runs.
    """

    def __init__(
        self, study: Study, run_set: str, stamps: Mapping[str, Stamp], say: Callable[[str], None]
    ) -> None:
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
        for pattern in study.plan.code:
            if not files_matching(study.root, pattern.removesuffix("/")):
                raise PreregError(f"{pattern} is listed under `code` but names no file. Mend the list.")
        self.inputs = self.inputs_now()
        for stamp in self._stamps.values():
            stamp["code"] = stamp["code"] | self.inputs
        self.recipes = {arm: self._recipe(arm) for arm in stamps}

    def inputs_now(self) -> Code:
        return inputs.facts(self.study, registered=self._registered)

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

    def admit(self, existing: RunSet, coming: Mapping[str, Code]) -> None:
        """`coming` holds, by arm, the files that its runs are known to have."""
        if self.run_set == REHEARSAL:
            return
        together: Code = {}
        for arm, files in coming.items():
            together |= self._stamps[arm]["code"] | files
        runner = next(filter(None, (self._stamps[arm]["runner"] for arm in coming)), None)
        changed = code.unaccepted(self.study, existing, code.on_disk(self.study, existing) | together)
        # An empty digest is compared with none.
        together = dict.fromkeys(self._no_longer_code(changed), "") | together
        try:
            code.require_same(self.study, existing, together, runner)
        except PreregError as error:
            raise PreregError(f"{error}{not_code_hint(list(changed))}") from None
        if not self._marked:
            for note in keep_in_git(self.study):
                self.say(note)

    def _no_longer_code(self, paths: Iterable[str]) -> list[str]:
        """The logs and outputs among `paths` that earlier runs took for code, and the user has ruled out."""
        study = self.study
        if not (files := [path for path in paths if code.is_file(path) and not path.endswith(".py")]):
            return []
        kept = {*study.snapshot.files}
        kept.update(path for pattern in study.plan.code for path in files_matching(study.root, pattern))
        narrowed = any(version.snapshot.plan.code != study.plan.code for version in study.ledger.versions)
        if not (study.plan.code and (narrowed or not self._registered)):
            kept |= tree.unignored(study.root)
        return [path for path in files if path not in kept]

    def begin(self, keys: list[Key], files: Code, *, alone: bool = False) -> None:
        """Leave a mark for each arm that has none yet. `alone` says that the set has not been read."""
        study = self.study
        firsts = list({key.arm: key for key in keys if key.arm not in self._marked}.values())
        if not firsts:
            return
        if not self._marked:
            self._git_state = git_state(study.repository)
        # The jobs of an array begin together, and one mark is to serve them all.
        with locked(study.root, f"{study.name}-marks", wait=-1):
            study.archive.marks.cache_clear()
            stamps = {key.arm: self._stamp_for_mark(key.arm, files) for key in firsts}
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

    def _marks_of(self, arm: str) -> list[Sighting]:
        begun = (mark["begun"] for mark in self.study.marks.values())
        return [one for one in begun if (one["set"], one["arm"]) == (self.run_set, arm)]

    def _stamp_for_mark(self, arm: str, files: Code) -> Stamp:
        stamp = self._stamps[arm]
        stamp["started"] = now()
        if self._git_state:
            stamp["commit"], stamp["clean"] = self._git_state
        marked = stamp.copy()
        marked["code"] = coming = stamp["code"] | files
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

    def store(self, finished: Finished) -> StoredRun:
        stamp = self._stamps[finished.key.arm].copy()
        stamp["device"], stamp["versions"] = finished.device, finished.versions
        stamp["code"] = dict(sorted(finished.code.items())) | stamp["code"]
        stamp["reads_arm"] = stamp["reads_arm"] or finished.reads_arm
        if finished.artifacts:
            stamp["artifacts"] = finished.artifacts
        error = finished.error and portable(self.study.root, finished.error)
        run = new_run(
            stamp, finished.key, finished.tables, error, given_up=bool(error) and not finished.crashed
        )
        self._stored += 1
        try:
            write_run(self._folder, run, sync=monotonic() - self._began > SYNC_ABOVE * self._stored)
        except OSError as failure:
            raise unsaved.keep(self.study, self.run_set, run, failure) from None
        finally:
            with suppress(OSError):  # with no room for the journal, the mark still tells of the run
                self._beginning.finish(run)
        if finished.has_scratch and not finished.crashed:
            self.scratch(finished.key).remove()
        for note in finished.notes:
            self.say(note)
        return run
