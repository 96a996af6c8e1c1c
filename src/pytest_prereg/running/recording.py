"""Puts attempts on record: whether they may be made, their launch record, and storing them.

One job of an array cannot afford to read all the runs of its set, or git's whole history. So the functions
here read only what bears on one run.
"""

import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from time import monotonic

from ..errors import PreregError, suggest
from ..files import document_id, now, untracked_folder, write_whole
from ..paths import LOCAL
from ..plan.schema import CONFIRMATORY, REGISTERED, REHEARSAL, Key, Unit
from ..project import audit, inputs, launches, trust
from ..project.gitignore import keep_in_git
from ..project.project import locked
from ..project.provenance import git_state
from ..project.study import Study
from ..storage.format import FORMAT, Launch, LaunchRecord, Stamp
from ..storage.launches import Journal, key_of, launch_of, write_launch_record
from ..storage.runs import StoredRun, new_run, write_run
from ..storage.runsets import RunSet
from . import unsaved
from .attempt import Attempt, Job, Scratch, Used
from .set_code import SetCode, inline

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
            runs = ((key, settings[key.arm]) for key in plan.keys_of(run_set))
            launches.refuse_overlap(study, run_set, runs)
        return units
    if run_set == REHEARSAL:
        raise PreregError(f"{study.name} has no `rehearsal`. Add one to the plan, with reduced settings.")
    example = "seeds: [1, 2, 3]" if plan.seeded else "items: [...]"
    raise PreregError(
        f"the plan gives the set {run_set!r} no runs. {suggest(run_set, [CONFIRMATORY, *plan.sets])} "
        f"For a pilot, add `sets: {{{run_set}: {{standing: retrospective, {example}}}}}` to the study."
    )


def checked_runs(study: Study, run_set: str, key: Key | None) -> RunSet:
    """The set or, with a `key`, its attempts at that run, provided that no fault forbids further runs."""
    existing = study.attempts_at(run_set, key) if key else study.run_set(run_set)
    if run_set != REHEARSAL:
        faults = audit.faults_of_one_run(study, existing) if key else audit.faults_of(study, existing)
        trust.require("run" if existing.registered else "run a pilot", faults)
    return existing


class Recorder:
    """Records the attempts that one process makes at the runs of one set.

    Each run passes two steps here, however it is made. `begin` refuses code that differs from the set's, and
    leaves the launch record. `store` writes the attempt, with its arm's stamp and the code that it turned out
    to have. `stamps` holds, by arm, what is known beforehand; their `code` is only the facts, such as which
    script makes the runs. With no `whole` set, as in a job of an array, a sample of it is read.
    """

    def __init__(
        self,
        study: Study,
        run_set: str,
        stamps: Mapping[str, Stamp],
        say: Callable[[str], None],
        whole: RunSet | None = None,
        deadline: float | None = None,
    ) -> None:
        self.study, self.run_set, self._stamps = study, run_set, dict(stamps)
        self.say = cache(say)  # each note is said once
        self._is_one_job = whole is None
        self._registered = study.plan.standing_of(run_set) in REGISTERED
        self._local = untracked_folder(study.root / LOCAL) / study.name
        self._journal = Journal(study.repository)
        self._launched: dict[str, str] = {}
        """By arm: the id of its launch record."""
        self.finished: set[Key] = set()
        self.failed: dict[Key, str] = {}
        """Each with the reason."""
        self._began, self._stored = monotonic(), 0
        self.code = SetCode(study, whole or study.sample_of(run_set))
        self._inputs = inputs.facts(study, run_set, registered=self._registered)
        for stamp in self._stamps.values():
            stamp["code"] = stamp["code"] | self._inputs
        recipes = {arm: self._recipe(arm) for arm in stamps}
        self.job = Job(study.root, study.name, study.plan, run_set, self.code.scope, recipes, deadline)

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

    def admit(self, arm: str, used: Used) -> None:
        if inputs.facts(self.study, self.run_set, registered=self._registered) != self._inputs:
            raise PreregError("an input was changed while the runs were being made. Restore it, and go on.")
        self.code.before(used, self._stamps[arm]["code"], self._stamps[arm]["runner"])

    def begin(self, keys: list[Key], used: Used) -> None:
        """Leave a launch record for each arm that has none yet."""
        study, is_first = self.study, not self._launched
        self.admit(keys[0].arm, used)
        if not (arms := dict.fromkeys(key.arm for key in keys if key.arm not in self._launched)):
            return
        if is_first:
            for note in keep_in_git(study) if self.run_set != REHEARSAL else ():
                self.say(note)
            if state := git_state(study.repository):
                for stamp in self._stamps.values():
                    stamp["commit"], stamp["clean"] = state
        # The jobs of an array begin together, and one record is to serve them all.
        with locked(study.root, f"{study.name}-launches", wait=-1):
            study.archive.launch_records.cache_clear()
            found = self._find_elsewhere(keys[0]) if is_first and self._registered else []
            for place, arm in enumerate(arms):
                self._launch(arm, used, [] if place else found)
        for note in launches.told(study, found):
            self.say(note)

    def _find_elsewhere(self, first: Key) -> list[Launch]:
        """One job of an array cannot afford the search, and makes it only if there may be news."""
        repository, searched = self.study.repository, self._local / f"refs-{self.run_set}"
        refs = repository.ask("for-each-ref", "--no-merged", "HEAD").encode() if repository.head else b""
        are_new = refs and not (searched.exists() and searched.read_bytes() == refs)
        # Whoever wrote the first record has searched.
        if self._is_one_job and self.study.launch_records and not (are_new or self._journal_has_news(first)):
            return []
        if not (found := launches.find_elsewhere(self.study)) and refs:  # all that they hold is on record
            write_whole({searched: refs}, sync=False)
        return found

    def _journal_has_news(self, key: Key) -> bool:
        for record, launch in self._journal.launches().items():
            finished = (key_of(launch["arm"], run) for run in launch["finished"] if run["unit"] == key.unit)
            is_of_the_set = (launch["study"], launch["set"]) == (self.study.name, self.run_set)
            if is_of_the_set and (record not in self.study.launch_records or key in finished):
                return True
        return False

    def _launch(self, arm: str, used: Used, elsewhere: list[Launch]) -> None:
        """A launch stands for all its arm's units in the set, so a resumed or parallel job needs no other."""
        plan, stamp = self.study.plan, self._stamps[arm]
        stamp["started"] = started = now()
        begun = launch_of(stamp, arm, plan.units_of(self.run_set)[arm], plan.grid_of(self.run_set), started)
        begun["code"] = stamp["code"] | inline(used.code)
        self._launched[arm] = self._record(begun, elsewhere)
        self._journal.note_begun(self._launched[arm], begun)
        self._keep_first_stamp(arm)

    def _record(self, begun: Launch, elsewhere: list[Launch]) -> str:
        """The id of a launch record that says the same but for the time, or else of a new one."""
        if not self._registered:  # only the journal tells of such a set
            return document_id({**begun, "started": None})
        for record_id, record in () if elsewhere else self.study.launch_records.items():
            earlier = record["begun"]
            # Runs may each have a file of their own, which is no reason for a record of their own.
            agrees = all(begun["code"].get(path, one) == one for path, one in earlier["code"].items())
            if agrees and earlier == {**begun, "code": earlier["code"], "started": earlier["started"]}:
                begun["code"] = earlier["code"]
                return record_id
        new: LaunchRecord = {"format": FORMAT, "begun": begun, "elsewhere": elsewhere}
        write_launch_record(self.study.root, new)
        return document_id(new)

    def _keep_first_stamp(self, arm: str) -> None:
        """Runs that go on from saved state keep the plan that they began under."""
        home, recipe = self.job.folder("scratch"), self.job.recipes[arm]
        with suppress(OSError, ValueError):
            first = json.loads((home / f"{recipe}.json").read_bytes())
            if any(home.glob(f"*.{recipe}/*")) and first["ledger"] in self.study.ledger.events:
                self._stamps[arm] = first
                return
        write_whole({home / f"{recipe}.json": json.dumps(self._stamps[arm]).encode()}, sync=False)

    def store(self, attempt: Attempt) -> StoredRun:
        stamp, study = self._stamps[attempt.key.arm].copy(), self.study
        files, listings = self.code.to_store(attempt.used)
        stamp["code"], stamp["listings"] = files | stamp["code"], [one.id for one in listings]
        stamp["device"], stamp["versions"] = attempt.device, attempt.versions
        stamp["reads_arm"] = stamp["reads_arm"] or attempt.used.reads_arm
        if attempt.artifacts:
            stamp["artifacts"] = attempt.artifacts
        run = new_run(stamp, attempt.key, attempt.tables, attempt.failure)
        run.listings = listings
        self._stored += 1
        is_slow = monotonic() - self._began > SYNC_ABOVE * self._stored
        try:
            write_run(study.root / study.folder_of(self.run_set), run, sync=is_slow)
        except OSError as failure:
            raise unsaved.keep(study, self.run_set, run, failure) from None
        finally:
            with suppress(OSError):  # with no room for the journal, the launch record still tells of the run
                if run.shows_a_result:
                    self._journal.note_finished(self._launched[run.key.arm], run)
        if attempt.failure:
            log = self._local / "failures.log"
            with suppress(OSError), log.open("a", encoding="utf-8", errors="replace") as file:
                print(run.manifest["stored"], f"{self.run_set}/{run.path}:", attempt.reason, file=file)
        if attempt.has_scratch and attempt.came_to_an_end:
            Scratch(self.job, attempt.key).remove()
        for note in attempt.notes:
            self.say(note)
        return run

    def end(self, attempt: Attempt) -> None:
        """Store an attempt of a pool, and refuse to go on if its code turned out to differ."""
        run = self.store(attempt)
        if not run.failed or (run.given_up and self.study.plan.divergence_rule is not None):
            self.finished.add(run.key)
        else:
            self.failed[run.key] = attempt.reason
        self.code.after(run, attempt.used)
