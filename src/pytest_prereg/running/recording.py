"""Puts attempts on record: whether they may be made, their launch record, and storing them.

One job of an array cannot afford to read all the runs of its set, or git's whole history. So the functions
here read only what bears on one run.
"""

import json
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from time import monotonic

from ..errors import PreregError, suggest
from ..files import document_id, now, untracked_folder, write_whole
from ..paths import LOCAL
from ..plan.schema import CONFIRMATORY, REGISTERED, REHEARSAL, Key, Unit
from ..project import audit, inputs, trust
from ..project.gitignore import keep_in_git
from ..project.launches import Launcher, refuse_overlap
from ..project.project import locked
from ..project.provenance import git_state
from ..project.study import Study
from ..storage.format import Stamp
from ..storage.runs import Reader, StoredRun, new_run, subfolders, write_run
from ..storage.runsets import RunSet
from . import unsaved
from .attempt import Attempt, Job, Scratch, Used
from .claims import attempts_at
from .set_code import SetCode, inline

MOST_SAMPLED = 300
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


def checked_runs(study: Study, run_set: str, key: Key | None) -> RunSet:
    """The set or, with a `key`, its attempts at that run, provided that no fault forbids further runs."""
    existing = attempts_at(study, run_set, key) if key else study.run_set(run_set)
    if run_set != REHEARSAL:
        faults = audit.faults_of_one_run(study, existing) if key else audit.faults_of(study, existing)
        trust.require("run" if existing.registered else "run a pilot", faults)
    return existing


def sample_of(study: Study, run_set: str) -> RunSet:
    """The set or, if it is large, runs from both ends of each arm and combination.

    The runs of a set agree on their code, so these few nearly always show whether a new one would differ.
    Scoring compares them all.
    """
    folder = study.folder_of(run_set)
    groups = defaultdict(list)
    for place in subfolders(study.root / folder):
        if "." in place:  # an import has no code
            groups[place.rpartition(".")[0]].append(place)
    reader = Reader(study.root, study.name, run_set)
    share, retracted = max(1, MOST_SAMPLED // (2 * len(groups) or 1)), study.ledger.retracted
    # A search has a combination for each trial, so there may be too many to read from each.
    for places in list(groups.values())[:: 1 + len(groups) // MOST_SAMPLED]:
        for end in (0, -1):
            wanted = share
            while places and wanted:
                known = len(reader.runs)
                reader.read_place(f"{folder}/{places.pop(end)}")
                wanted -= any(not run.failed and run.id not in retracted for run in reader.runs[known:])
    return study.set_from(reader)


class Recorder:
    """Records the attempts that one process makes at the runs of one set.

    Each run passes two steps here, however it is made. `begin` refuses code that differs from the set's, and
    leaves the launch record. `store` writes the attempt, with its arm's stamp and the code that it turned out
    to have. `stamps` holds, by arm, what is known beforehand; their `code` is only the facts, such as which
    script makes the runs. With no `whole` set, a sample of it is read.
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
        self.study, self.run_set, self._say = study, run_set, say
        self._stamps = dict(stamps)
        self._registered = study.plan.standing_of(run_set) in REGISTERED
        self._local = untracked_folder(study.root / LOCAL) / study.name
        self._launcher = Launcher(study, run_set, is_one_job=whole is None)
        self.finished: set[Key] = set()
        self.failed: dict[Key, str] = {}
        """Each with the reason."""
        self._said: set[str] = set()
        self._began, self._stored = monotonic(), 0
        self.code = SetCode(study, whole or sample_of(study, run_set), lambda: sample_of(study, run_set))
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

    def say(self, *notes: str) -> None:
        for note in notes:
            if note not in self._said:
                self._said.add(note)
                self._say(note)

    def admit(self, arm: str, used: Used) -> None:
        if inputs.facts(self.study, self.run_set, registered=self._registered) != self._inputs:
            raise PreregError("an input was changed while the runs were being made. Restore it, and go on.")
        self.code.before(used, self._stamps[arm]["code"], self._stamps[arm]["runner"])

    def begin(self, keys: list[Key], used: Used) -> None:
        """Leave a launch record for each arm that has none yet."""
        study, launched = self.study, self._launcher.records
        self.admit(keys[0].arm, used)
        if not (stamps := {key.arm: self._stamps[key.arm] for key in keys if key.arm not in launched}):
            return
        if not launched:
            self.say(*(keep_in_git(study) if self.run_set != REHEARSAL else ()))
            if state := git_state(study.repository):
                for stamp in self._stamps.values():
                    stamp["commit"], stamp["clean"] = state
        # The jobs of an array begin together, and one record is to serve them all.
        with locked(study.root, f"{study.name}-launches", wait=-1):
            study.archive.launch_records.cache_clear()
            for arm, stamp in stamps.items():
                stamp["started"] = now()
                stamps[arm] = stamp | {"code": stamp["code"] | inline(used.code)}
            self.say(*self._launcher.begin(stamps, keys[0]))
        for arm in stamps:
            self._keep_first_stamp(arm)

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
                self._launcher.finish(run)
        if attempt.failure:
            log = self._local / "failures.log"
            with suppress(OSError), log.open("a", encoding="utf-8", errors="replace") as file:
                print(run.manifest["stored"], f"{self.run_set}/{run.path}:", attempt.reason, file=file)
        if attempt.has_scratch and attempt.came_to_an_end:
            Scratch(self.job, attempt.key).remove()
        self.say(*attempt.notes)
        return run

    def end(self, attempt: Attempt) -> None:
        """Store an attempt of a pool, and refuse to go on if its code turned out to differ."""
        run = self.store(attempt)
        if not run.failed or (run.given_up and self.study.plan.divergence_rule is not None):
            self.finished.add(run.key)
        else:
            self.failed[run.key] = attempt.reason
        self.code.after(run, attempt.used)
