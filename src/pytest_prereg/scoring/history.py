"""One set through the versions of its plan: what was amended after results, run again and recorded."""

import ast
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from ..errors import PreregError
from ..plan.commands import arguments_of
from ..plan.schema import CONFIRMATORY, REGISTERED, RETROSPECTIVE, Key, Level, StudyPlan
from ..project import launches
from ..project.candidates import bears_on
from ..project.study import Study
from ..rules.data import Data
from ..rules.outcome import INCOMPLETE, METHODS, Outcome, difference, outcome_on
from ..rules.rulebook import Rulebook
from ..storage.format import Launch, RecordBody, RecordedEntry
from ..storage.launches import key_of
from ..storage.ledger import Event, Ledger, Version
from ..storage.runs import Failure, StoredRun
from ..storage.runsets import RunSet, oldest_first
from ..storage.slices import logic_digests, logic_of, only_adds_rules
from ..storage.snapshot import data_changes
from .reads import Reads, planned_reads, reads_of

ADDED, CHANGED, WITHDRAWN = "added", "changed", "withdrawn"
Columns = dict[str, set[str]]
"""Value columns, by table."""
_RELEASE_OF_FORMAT = {1: "0.1.0", 2: "0.2.0"}
"""Records in these formats do not name their methods, and both releases called themselves 0.1.0."""


@dataclass(frozen=True)
class Hindsight:
    """An entry that is not as it stood when results could first be seen."""

    how: str
    version: Version
    """The plan that it is set against."""
    original: Outcome | None = None
    """Under the rule of that plan. None for an entry that was added."""
    arms: frozenset[str] = frozenset()
    """For an entry that was added: those of its arms whose runs had begun."""

    @property
    def label(self) -> str:
        return f"{self.how} after results"

    @property
    def original_text(self) -> str:
        assert self.original
        return str(self.original) if self.original.reached else f"not computable ({self.original.reason})"


class OldRecord(NamedTuple):
    """A record that other methods than today's made. It stands as the verdict."""

    release: str
    entry: RecordedEntry

    @property
    def missed(self) -> bool:
        return not all(criterion["met"] for criterion in self.entry["criteria"])

    def agrees_with(self, outcome: Outcome) -> bool:
        then = self.entry["verdict"], self.entry.get("decision"), self.missed
        return then == (outcome.verdict, outcome.decision, outcome.missed)


class Records(NamedTuple):
    current: RecordedEntry | None = None
    """What today's methods recorded, under this rule and on these runs."""
    old: OldRecord | None = None
    superseded: tuple[str, ...] = ()
    """The verdicts that were recorded under another rule, on other runs or with other figures."""


class PlanHistory:
    """The versions of one study's plan, as they bear on one of its sets.

    A *base* is a version under which registered runs began. From then on their results count as seen, so
    every later version was written with hindsight. `hindsight_of` says whether that touched a given entry.
    """

    def __init__(self, study: Study, run_set: RunSet, *, also_seen: Iterable[Launch] = ()) -> None:
        self.study, self.run_set, self.ledger = study, run_set, study.ledger
        self._also_seen = list(map(launches.Seen, also_seen))
        self.reads_of = cache(lambda entry: reads_of(self.rules, entry, self.data_of(entry)))
        self._reads_under = cache(self._reads_if_whole)
        self.rules_of = cache(lambda version: Rulebook(study.root, study.name, version.snapshot))
        self.plan_of = cache(self._plan_of)
        self.same = cache(self._same)
        self._has_the_same_runs = cache(self._plans_the_same_runs)
        self._data: dict[tuple[object, ...], Data] = {}

    @cached_property
    def rules(self) -> Rulebook:
        """Those in force."""
        return self.study.load_rules()

    @property
    def current(self) -> Version:
        return self.ledger.versions[-1]

    @cached_property
    def on_record(self) -> list[launches.Seen]:
        return launches.on_record(self.study) + self._also_seen if self.study.frozen else []

    @cached_property
    def seen(self) -> list[launches.Seen]:
        """The runs that could have shown something of this set's results."""
        return [one for one in self.on_record if bears_on(self.study, self.run_set.name, one.launch)]

    @cached_property
    def begun(self) -> dict[Version, list[Launch]]:
        """The study's registered runs by their base, oldest first."""
        ledger = self.ledger
        begun: dict[Version, list[Launch]] = {version: [] for version in ledger.versions}
        for launch, noted_by in (one for one in self.seen if launches.is_of(self.study, one.launch)):
            # Runs under a version that only another branch has count against the last of ours before them.
            before = (one for one in reversed(begun) if not self.came_before(launch, noted_by, one))
            if base := ledger.version(launch["ledger"]) or next(before, None):
                begun[base].append(launch)
        # A launch whose record was lost may have been under any version, so it counts against the first.
        lost = any("/begun-" in name for event in ledger.retractions for name in event.body["runs"].values())
        return {base: found for base, found in begun.items() if found or (lost and base.kind == "freeze")}

    @cached_property
    def _since_results(self) -> list[Version]:
        """Each base and each version after one, oldest first."""
        since = {version for base in self.begun for version in (base, *self.ledger.versions_after(base))}
        return [version for version in self.ledger.versions if version in since]

    def came_before(self, launch: Launch, noted_by: str | None, version: Version) -> bool:
        """Whether runs had begun when a version was written: by the ledger if it tells, else by the clock."""
        if base := self.ledger.version(launch["ledger"]):
            return base is not version and base.id in self.ledger.known_to(version)
        return noted_by in self.ledger.known_to(version) or launch["started"] < version.body["time"]

    def known_arms(self, entry: str) -> frozenset[str]:
        """The arms that an entry says may have been seen. Once runs have begun, that cannot be unsaid."""
        if self.study.plan.candidate_arm and self.run_set.registered:
            return frozenset(self.study.plan.arms_run_in(CONFIRMATORY))
        plans = [self.study.plan, *(version.snapshot.plan for version in self._since_results)]
        entries = [plan.hypotheses[entry] for plan in plans if entry in plan.hypotheses]
        return frozenset(arm for written in entries for arm in written.known)

    def registered_by(self, entry: str, arms: frozenset[str]) -> Version:
        """The oldest version since which an entry and its arms' runs have been planned as they are."""
        oldest, units = self.current, self.current.snapshot.plan.units_of(self.run_set.name)
        for version in reversed(self.ledger.versions):
            before = version.snapshot.plan.units_of(self.run_set.name)
            same_units = all(before.get(arm) == units.get(arm) for arm in arms)
            if not (same_units and self.same(version, self.current, entry, arms)):
                break
            oldest = version
        return oldest

    def _grid_of(self, entry: str, plan: StudyPlan) -> dict[str, list[Level]]:
        """The levels of `plan` that an entry reads. Those added after its results are not its own."""
        if plan.grid and (first_base := next(iter(self.begun), None)):
            for version in (first_base, *self.ledger.versions_after(first_base)):
                if entry in (then := version.snapshot.plan).hypotheses:
                    return {
                        factor: [level for level in levels if level in then.grid.get(factor, ())] or levels
                        for factor, levels in plan.grid.items()
                    }
        return plan.grid

    def _plan_of(self, version: Version) -> StudyPlan:
        plan = self.study.plan
        return version.snapshot.plan.filled(chosen=plan.chosen, candidates=plan.candidates)

    def settled_at(self, entry: str) -> int | None:
        return self.run_set.schedule.settled_at(entry) if self.run_set.schedule else None

    def held_to_looks(self, entry: str, outcome: Outcome) -> Outcome:
        """An entry that is not settled has no verdict before the last look, even if all its runs are there.

        Otherwise an author could pass over a look that would have settled it as a miss.
        """
        schedule = self.run_set.schedule
        if not schedule or schedule.settled_at(entry) or not schedule.has_a_look_to_take:
            return outcome
        if not (outcome.reached or outcome.verdict == INCOMPLETE):
            return outcome
        if self.run_set.look_is_due:
            reason = f"the look at {schedule.size} seeds is due: run `{self.study.command('look')}`"
        else:
            reason = f"it is not settled, and the next look is at {schedule.size} seeds"
        return Outcome(INCOMPLETE, reason=reason, arms=outcome.arms)

    def data_of(
        self,
        entry: str,
        version: Version | None = None,
        run_set: RunSet | None = None,
        look: int | None = None,
    ) -> Data:
        """What an entry reads of a set, by default this one, under a version, by default the plan in force.

        An entry that is settled reads the runs of its look, unless another `look` is asked for.
        """
        if version and not (run_set or look) and self._has_the_same_runs(version):
            version = None  # so that their tables are read only once
        run_set = run_set or self.run_set
        plan = self.plan_of(version) if version else run_set.plan
        grid, look = self._grid_of(entry, plan), look or self.settled_at(entry)
        if (key := (run_set, version, repr(grid), look)) not in self._data:
            if grid != plan.grid:
                plan = plan.model_copy(update={"grid": grid})
            self._data[key] = Data(run_set, plan.at_look(look) if look else plan)
        return self._data[key]

    def _plans_the_same_runs(self, version: Version) -> bool:
        """Whether it differs from the plan in force in nothing but its entries, its prose and other sets."""
        name, aside = self.run_set.name, {"title", "description", "frozen", "hypotheses", "sets"}
        then, now = (
            [plan.model_dump(exclude=aside), plan.sets.get(name), plan.units_of(name)]
            for plan in (self.plan_of(version), self.run_set.plan)
        )
        return then == now

    def outcome_under(self, version: Version, entry: str, run_set: RunSet | None = None) -> Outcome:
        try:
            outcome = outcome_on(self.rules_of(version), entry, self.data_of(entry, version, run_set))
        except PreregError as error:
            return Outcome(INCOMPLETE, reason=str(error))
        # Only the digests of frozen data are kept, so the rule has just read the files as they are now.
        if stale := self._read_by_rules(version, entry, _changed_files(version, self.current)):
            reason = f"{min(stale)} is no longer as it was frozen"
            return Outcome(INCOMPLETE, reason=reason, arms=outcome.arms)
        return outcome

    def _reads_if_whole(self, version: Version, entry: str) -> Reads | None:
        """None unless the entry's rules can be called to their end."""
        try:
            reads = reads_of(self.rules_of(version), entry, self.data_of(entry, version))
        except PreregError:
            return None
        return reads if reads.outcome.reached else None

    def _read_by_rules(self, version: Version, entry: str, files: set[str]) -> set[str]:
        """Those of some frozen files that an entry's rules open, or name: a library may open one from C."""
        if not files:
            return files
        try:
            rules, data = self.rules_of(version), self.data_of(entry, version)
            rules.evaluate(entry, data)
            opened = {reading.what for reading in rules.readings(entry, data)}
        except PreregError:
            return files
        reached = logic_of(version.snapshot.sources, version.body["rules"][entry]).values()
        text = " ".join([*map(ast.unparse, reached), repr(version.snapshot.plan.hypotheses[entry].params)])
        return {path for path in files if path in opened or PurePosixPath(path).name in text}

    def _same(self, old: Version, new: Version, entry: str, arms: frozenset[str]) -> bool:
        """Whether two versions agree on all that the verdict of an entry that reads `arms` rests on."""
        if old is new:
            return True
        before, after = old.snapshot.plan, new.snapshot.plan
        if entry not in before.hypotheses or entry not in after.hypotheses:
            return False
        # An arm that is only in one version matters if the entry reads it. An unscored entry may read any.
        arms = arms or frozenset(before.arms.keys() & after.arms.keys())
        in_both = before.units_of(self.run_set.name) and after.units_of(self.run_set.name)
        name = self.run_set.name if in_both else CONFIRMATORY
        shared = {
            table: {*before.outputs[table].values} & {*after.outputs[table].values}
            for table in before.outputs.keys() & after.outputs.keys()
        }

        def differ(columns: Columns) -> bool:
            old_design, new_design = (self._design(one, entry, arms, name, columns) for one in (old, new))
            return repr(old_design) != repr(new_design) and any(data_changes(old_design, new_design, ""))

        # Finding the columns that it reads takes a call of its rules, so that is left until it matters.
        if differ(shared) and (differ({}) or differ(self._columns_read(old, entry, shared))):
            return False
        files = _changed_files(old, new)
        made = (run.manifest for run in self.run_set.attempts if run.key.arm in arms and run.manifest["plan"])
        # A run of format 1 does not list its files, so it may have read any.
        if files and any(files.intersection(manifest.get("code", files)) for manifest in made):
            return False
        if self._read_by_rules(old, entry, files):
            return False
        untouched = old.body["rules"][entry] == new.body["rules"][entry] and _only_adds_rules(old, new)
        return untouched or _logic_of(old, entry) == _logic_of(new, entry)

    def _columns_read(self, version: Version, entry: str, among: Columns) -> Columns:
        """By an entry's rules, or by the exclusion rules."""
        if not (reads := self._reads_under(version, entry)):
            return among
        excluding = {rule.column for rule in reads.plan.exclusions.values()}
        read = {
            table: {name for name in names if (table, name) in reads.columns or name in excluding}
            for table, names in among.items()
        }
        asked = {query.table for queries in reads.queries for query in queries}
        return {table: names for table, names in read.items() if names or table in asked}

    def _command_of(self, version: Version, arm: str) -> list[str]:
        """As it was before any amendments that showed the new one to give the same results."""
        versions = self.ledger.versions
        place = versions.index(version)
        while versions[place].body.get("same_results") and arm in versions[place - 1].snapshot.plan.arms:
            place -= 1
        return arguments_of(versions[place].snapshot.plan, arm)

    def _design(
        self, version: Version, entry: str, arms: frozenset[str], run_set: str, columns: Columns
    ) -> dict[str, Any]:
        """The parts of a plan that an entry rests on, if it reads these arms and columns."""
        plan = version.snapshot.plan
        design: dict[str, Any] = {
            "entry": plan.hypotheses[entry].model_dump(exclude={"notes", "known"}),
            "looks": [plan.looks, plan.settle.model_dump() if plan.looks else None],
            "exclusions": {
                name: rule.model_dump(exclude={"reason"}) for name, rule in plan.exclusions.items()
            },
            "grid": {factor: sorted(levels) for factor, levels in self._grid_of(entry, plan).items()},
        }
        for table, names in columns.items():
            spec = plan.outputs[table]
            design[f"table {table}"] = [spec.from_, spec.columns, spec.read.model_dump(), spec.rows]
            for name in names:
                kind = list(map(str, spec.kind_of(name) or ()))
                design[f"column {table}.{name}"] = [kind, spec.missing.get(name)]
        units = plan.units_of(run_set)
        for arm in arms & plan.arms.keys():
            settings = [plan.settings_of(run_set, arm), plan.arms[arm].settings_from]
            design[f"arm {arm}"] = [units.get(arm), settings, self._command_of(version, arm)]
        return design

    def hindsight_of(self, entry: str, outcome: Outcome) -> Hindsight | None:
        for base, begun in self.begun.items():
            if entry not in base.snapshot.plan.hypotheses:
                arms = self.reads_of(entry).arms - self.known_arms(entry)
                if seen := arms & {launch["arm"] for launch in begun if launch["set"] == self.run_set.name}:
                    return Hindsight(ADDED, base, arms=seen)
            elif self._was_changed(base, entry, outcome):
                return Hindsight(CHANGED, base, self._original(base, entry))
        return None

    def _was_changed(self, base: Version, entry: str, outcome: Outcome) -> bool:
        later = self.ledger.versions_after(base)
        if all(_same_but_for_prose(base, other) for other in later):
            return False
        if outcome.reached:
            original = self.outcome_under(base, entry)
            arms = original.arms if original.reached else outcome.arms | original.arms
            # Reading the source cannot see every side effect, so the figures have the last word.
            moved = _differ(original, outcome)
        elif all(self._same_for_any_arm(base, other, entry) for other in later):
            return False  # which spares the made-up numbers that would tell its arms
        elif reads := self._reads_under(base, entry):
            arms = reads.arms
            # A new arm moves the figures on made-up numbers if a rule loops over all arms.
            moved = not arms >= self.reads_of(entry).arms and _differ(
                planned_reads(self.rules_of(base), entry, reads.plan).outcome,
                planned_reads(self.rules, entry, self.data_of(entry).plan).outcome,
            )
        else:
            arms, moved = frozenset(), False
        return moved or not all(self.same(base, other, entry, arms) for other in later)

    def _same_for_any_arm(self, old: Version, new: Version, entry: str) -> bool:
        same_arms = old.snapshot.plan.arms.keys() == new.snapshot.plan.arms.keys()
        return same_arms and self.same(old, new, entry, frozenset())

    def _original(self, version: Version, entry: str) -> Outcome:
        """The outcome under an earlier version. If the present runs do not fit it, the retracted ones may."""
        outcome = self.outcome_under(version, entry)
        if not outcome.reached and (earlier := first_attempts(self.run_set, self.plan_of(version))):
            return self.outcome_under(version, entry, earlier)
        return outcome

    def withdrawn_entries(self) -> dict[str, Hindsight]:
        """Those that left the plan once there were results, each under the first rule that had results."""
        found = {}
        for version in self._since_results:
            for entry in version.snapshot.plan.hypotheses:
                if entry not in found and entry not in self.study.plan.hypotheses:
                    found[entry] = Hindsight(WITHDRAWN, version, self._original(version, entry))
        return dict(sorted(found.items()))

    def withdrawn_sets(self) -> dict[str, dict[str, Outcome]]:
        """The same for registered sets, each with its entries' outcomes. Only the confirmatory set tells."""
        study, found = self.study, {}
        for version in self._since_results if self.run_set.name == CONFIRMATORY else ():
            plan = self.plan_of(version)
            for name in plan.registered_sets:
                if name in found or study.plan.standing_of(name) in REGISTERED:
                    continue
                made = [run for run in study.archive.reader(study.name, name).runs if run.manifest["ledger"]]
                runs = RunSet(plan, name, study.folder_of(name), made, study.ledger.retracted)
                runs = first_attempts(runs, plan) or runs
                found[name] = {entry: self.outcome_under(version, entry, runs) for entry in plan.hypotheses}
        return found

    @cached_property
    def first_attempts(self) -> RunSet | None:
        return first_attempts(self.run_set, self.run_set.plan)

    @cached_property
    def absent_runs(self) -> tuple[list[Key], list[Key]]:
        """The runs of a registered set that have a finished attempt whose tables are not here.

        First those that may have come out otherwise then, and second those that are yet to be made.
        """
        run_set, lost, awaited = self.run_set, list[Key](), list[Key]()
        if not run_set.registered:
            return lost, awaited
        names = {run_set.name, *run_set.draws_on}
        sets = [run_set, *(other for name, other in self.study.sets.items() if name in run_set.draws_on)]
        here, told_of = {run.id for one in sets for run in one.attempts}, {run.id for run in run_set.attempts}
        ours = (launch for launch, _ in self.on_record if launches.is_of(self.study, launch))
        for launch in (launch for launch in ours if launch["set"] in names):
            for absent in (run for run in launch["finished"] if run["id"] not in here):
                told_of.add(absent["id"])
                if not (run := run_set.runs.get(key := key_of(launch["arm"], absent))):
                    awaited.append(key)
                elif launch["started"] < run.manifest["stored"] and absent["result"] != run.result:
                    lost.append(key)
        for event in (event for event in self.ledger.retractions if event.body["set"] in names):
            untold = (event.body["runs"].get(run) for run in event.body.get("lost", ()) if run not in told_of)
            if runs := {name for name in untold if name and "/begun-" not in name and "/import-" not in name}:
                by_name = {run_set.plan.name_of(*key): key for key in run_set.planned}
                # A loss that could not be put down to one run may have been any.
                lost += [by_name[name] for name in runs] if runs <= by_name.keys() else run_set.planned
        return lost, awaited

    def records_of(self, entry: str, outcome: Outcome) -> Records:
        found = recorded(self.ledger, self.run_set.name, entry)
        applying = [event for event in found if self._still_applies(event, entry, outcome)]
        if applying[-1:] != list(found)[-1:]:
            applying = []
        # By whether today's methods made it. A new record does not take the place of an earlier release's.
        last = {event.body.get("methods") == METHODS: event for event in applying}
        superseded = []
        for event, result in found.items():
            # One that differs only in its firmness tells of no other result.
            if event not in applying or all(difference(result, found[one]) for one in last.values()):
                superseded.append(f"{result.get('decision', result['verdict'])} on {event.date}")
        current, old = found[last[True]] if True in last else None, None
        if earlier := last.get(False):
            release = _RELEASE_OF_FORMAT.get(earlier.body["format"], earlier.body["harness"])
            old = OldRecord(release, found[earlier])
        return Records(current, old, tuple(superseded))

    def _still_applies(self, record: Event[RecordBody], entry: str, outcome: Outcome) -> bool:
        """A record lapses by an amendment of its entry, a retraction of its runs, or an import of more."""
        run_set, recorded_runs = self.run_set, record.body["runs"]
        arms = outcome.arms.union(record.body["entries"][entry]["arms"])
        # A lost run's arm is not known, so it may have been one of these.
        of_other_arms = {run.id for run in run_set.attempts if run.key.arm not in arms}
        if (self.ledger.retracted.keys() & recorded_runs.keys()) - of_other_arms:
            return False
        unrecorded = (run for run in run_set.counted if run.key.arm in arms and run.id not in recorded_runs)
        if run_set.standing == RETROSPECTIVE and any(unrecorded):
            return False
        version = self.ledger.version(record.body["plan"])
        assert version
        return self.same(version, self.current, entry, arms)


def recorded(ledger: Ledger, run_set: str, entry: str) -> dict[Event[RecordBody], RecordedEntry]:
    """What each record has of an entry on a set, oldest first."""
    on_the_set = (event for event in ledger.records if event.body["set"] == run_set)
    return {event: event.body["entries"][entry] for event in on_the_set if entry in event.body["entries"]}


def keys_read(data: Data, arms: Collection[str]) -> set[Key]:
    """The runs of some arms that a rule reads, which with looks are only the first ones."""
    planned = data.plan.keys_of(data.run_set.name) or data.run_set.planned  # an imported set has its own
    return {key for key in planned if key.arm in arms}


def _changed_files(old: Version, new: Version) -> set[str]:
    return {path for path, digest in old.body["files"].items() if new.body["files"].get(path) != digest}


def _differ(one: Outcome, other: Outcome) -> bool:
    return bool(difference(one.to_json(estimates=False), other.to_json(estimates=False), by_name=False))


@lru_cache(maxsize=1024)
def _same_but_for_prose(old: Version, new: Version) -> bool:
    blank = {"title": "", "description": ""}
    before, after = ([one.body["sources"], one.body["files"], one.body["plan"] | blank] for one in (old, new))
    return repr(before) == repr(after)


@lru_cache(maxsize=1024)
def _only_adds_rules(old: Version, new: Version) -> bool:
    return only_adds_rules(old.snapshot.sources, new.snapshot.sources)


@lru_cache(maxsize=1024)
def _logic_of(version: Version, entry: str) -> object:
    return logic_digests(version.snapshot.sources, version.body["rules"][entry])


def first_attempts(run_set: RunSet, plan: StudyPlan) -> RunSet | None:
    """The set with each run's first finished attempt. None if those are the attempts that count anyway."""
    # Whatever was retracted had finished, if only by the runner's giving up.
    set_aside = {run for run in run_set.attempts if run.id in run_set.retracted or _gave_a_result(plan, run)}
    if not set_aside:
        return None
    settings = {arm: plan.settings_of(run_set.name, arm) for arm in plan.arms}
    counted = set(run_set.counted)
    first: dict[Key, StoredRun] = {}
    for run in oldest_first(run_set.attempts):
        finished = run in counted or run in set_aside
        if finished and (not run_set.registered or run.manifest["settings"] == settings.get(run.key.arm)):
            first.setdefault(run.key, run)
    if counted == set(first.values()):
        return None
    return RunSet(plan, run_set.name, run_set.folder, list(map(_as_finished, first.values())), ())


def _gave_a_result(plan: StudyPlan, run: StoredRun) -> bool:
    """Whether a failed attempt had come to its end, as a one-row table shows. A curve may be cut short.

    One that the plan's time limit stopped had not, and its author had no say in that.
    """
    if not run.failed or run.manifest["error"] == Failure.OUT_OF_TIME:
        return False
    return any(name in plan.outputs and not plan.outputs[name].keys for name in run.tables)


def _as_finished(run: StoredRun) -> StoredRun:
    if not (run.failed and run.tables) or run.given_up:
        return run
    return StoredRun(run.id, run.path, {**run.manifest, "error": None}, run.tables)
