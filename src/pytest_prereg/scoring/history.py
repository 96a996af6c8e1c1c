"""An entry through the versions of its plan: what it read and gave under each, and whether two agree."""

import ast
from collections.abc import Iterable
from functools import cache, cached_property
from pathlib import PurePosixPath
from typing import Any

from ..errors import PreregError
from ..plan.commands import arguments_of
from ..plan.schema import CONFIRMATORY, Key, Level, StudyPlan
from ..project import launches
from ..project.candidates import bears_on
from ..project.study import Study
from ..rules.data import Data
from ..rules.outcome import INCOMPLETE, Outcome, outcome_on
from ..rules.rulebook import Rulebook
from ..storage.format import Launch
from ..storage.ledger import Version
from ..storage.runs import Failure, StoredRun
from ..storage.runsets import RunSet, oldest_first
from ..storage.slices import logic_digests, logic_of, only_adds_rules
from ..storage.snapshot import data_changes
from .reads import Reads, reads_of


class PlanHistory:
    """The versions of one study's plan, as they bear on one of its sets.

    A *base* is a version under which registered runs began. From then on their results count as seen, so
    every later version was written with hindsight. `same` says whether that touched a given entry.
    """

    def __init__(self, study: Study, run_set: RunSet, *, also_seen: Iterable[Launch] = ()) -> None:
        self.study, self.run_set, self.ledger = study, run_set, study.ledger
        self._also_seen = list(map(launches.Seen, also_seen))
        self.reads_of = cache(lambda entry: reads_of(self.rules, entry, self.data_of(entry)))
        self.reads_under = cache(self._reads_under)
        self.rules_of = cache(lambda version: Rulebook(study.root, study.name, version.snapshot))
        self.plan_of = cache(self._plan_of)
        self._essence = cache(
            lambda version, entry: logic_digests(version.snapshot.sources, version.body["rules"][entry])
        )
        self._only_adds_rules = cache(
            lambda old, new: only_adds_rules(old.snapshot.sources, new.snapshot.sources)
        )
        self._data: dict[tuple[int, int, str, int | None], Data] = {}

    @cached_property
    def rules(self) -> Rulebook:
        """Those in force."""
        return self.study.load_rules()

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
        begun: dict[Version, list[Launch]] = {version: [] for version in self.ledger.versions}
        for found, noted_by in self.seen:
            if launches.is_of(self.study, found) and (base := self._base_of(found, noted_by)):
                begun[base].append(found)
        # A mark that was lost may have been made under any version, so it counts against the first.
        unreadable = any(
            "/begun-" in name for event in self.ledger.retractions for name in event.body["runs"].values()
        )
        return {
            version: found
            for version, found in begun.items()
            if found or (unreadable and version.kind == "freeze")
        }

    def _base_of(self, found: Launch, noted_by: str | None) -> Version | None:
        """Runs under a version that only another branch has count against the last of ours before them."""
        if base := self.ledger.version(found["ledger"]):
            return base
        before = [
            version for version in self.ledger.versions if not self.came_before(found, noted_by, version)
        ]
        return before[-1] if before else None

    def came_before(self, found: Launch, noted_by: str | None, version: Version) -> bool:
        """Whether runs had begun when a version was written.

        By the ledger if it tells, and else by the clock.
        """
        if base := self.ledger.version(found["ledger"]):
            return version in self.ledger.versions_after(base)
        return noted_by in self.ledger.known_to(version) or found["started"] < version.body["time"]

    def known_arms(self, entry: str) -> frozenset[str]:
        """The arms that an entry says may have been seen. Once runs have begun, that cannot be unsaid."""
        if self.study.plan.candidate_arm and self.run_set.registered:
            return frozenset(self.study.plan.arms_run_in(CONFIRMATORY))
        since = [one for base in self.begun for one in (base, *self.ledger.versions_after(base))]
        plans = [self.study.plan, *(version.snapshot.plan for version in since)]
        return frozenset(
            arm for plan in plans if entry in plan.hypotheses for arm in plan.hypotheses[entry].known
        )

    def registered_by(self, entry: str, arms: frozenset[str]) -> Version:
        """The oldest version since which an entry and its arms' runs have been planned as they are."""
        *earlier, current = self.ledger.versions
        oldest, units = current, current.snapshot.plan.units_of(self.run_set.name)
        for version in reversed(earlier):
            before = version.snapshot.plan.units_of(self.run_set.name)
            if any(before.get(arm) != units.get(arm) for arm in arms):
                break
            if not self.same(version, current, entry, arms):
                break
            oldest = version
        return oldest

    def grid_of(self, entry: str, plan: StudyPlan) -> dict[str, list[Level]]:
        """The levels of `plan` that an entry reads.

        Levels that were added after its results are not its own.
        """
        if not plan.grid or not self.begun:
            return plan.grid
        first_base = next(iter(self.begun))
        for version in (first_base, *self.ledger.versions_after(first_base)):
            if entry in (registered := version.snapshot.plan).hypotheses:
                return {
                    factor: [level for level in levels if level in registered.grid.get(factor, ())] or levels
                    for factor, levels in plan.grid.items()
                }
        return plan.grid

    def _plan_of(self, version: Version) -> StudyPlan:
        plan = self.study.plan
        return version.snapshot.plan.with_chosen(plan.chosen).with_candidates(plan.candidates)

    def settled_at(self, entry: str) -> int | None:
        return self.run_set.schedule.settled_at(entry) if self.run_set.schedule else None

    def data_of(
        self,
        entry: str,
        plan: StudyPlan | None = None,
        run_set: RunSet | None = None,
        *,
        look: int | None = None,
    ) -> Data:
        """What an entry reads of a set, by default this one, under a plan, by default the one in force.

        An entry that is settled reads the runs of its look, unless another `look` is asked for.
        """
        run_set = run_set or self.run_set
        whole = plan or run_set.plan
        grid, look = self.grid_of(entry, whole), look or self.settled_at(entry)
        key = (id(run_set), id(plan), repr(grid), look)
        if key not in self._data:
            if grid != whole.grid:
                plan = whole.model_copy(update={"grid": grid})
            if look:
                plan = (plan or whole).at_look(look)
            self._data[key] = Data(run_set, plan)
        return self._data[key]

    def outcome_under(self, version: Version, entry: str, run_set: RunSet | None = None) -> Outcome:
        plan = self.plan_of(version)
        try:
            outcome = outcome_on(self.rules_of(version), entry, self.data_of(entry, plan, run_set))
        except PreregError as error:
            return Outcome(INCOMPLETE, reason=str(error))
        assert self.ledger.current
        # Only the digests of frozen data are kept, so the rule has just read the files as they are now.
        changed = _changed_files(version, self.ledger.current)
        if changed and (stale := changed & self._read_by_rules(version, entry)):
            return Outcome(
                INCOMPLETE, reason=f"{min(stale)} is no longer as it was frozen", arms=outcome.arms
            )
        return outcome

    def _reads_under(self, version: Version, entry: str) -> Reads | None:
        """None unless the entry's rules can be called to their end."""
        try:
            reads = reads_of(self.rules_of(version), entry, self.data_of(entry, self.plan_of(version)))
        except PreregError:
            return None
        return reads if reads.outcome.reached else None

    def _read_by_rules(self, version: Version, entry: str) -> set[str]:
        """The frozen data files that an entry's rules open, or name.

        A library may open one unseen, from C.
        """
        snapshot = version.snapshot
        try:
            rules, data = self.rules_of(version), self.data_of(entry, self.plan_of(version))
            rules.evaluate(entry, data)
            opened = {reading.what for reading in rules.readings(entry, data)}
        except PreregError:
            return set(snapshot.files)
        reached = logic_of(snapshot.sources, version.body["rules"][entry]).values()
        text = " ".join([*map(ast.unparse, reached), repr(snapshot.plan.hypotheses[entry].params)])
        return {path for path in snapshot.files if path in opened or PurePosixPath(path).name in text}

    def _read_by_runs(self, path: str, arms: frozenset[str]) -> bool:
        """A run of format 1 does not list its files, so it may have read any."""
        made = (run.manifest for run in self.run_set.attempts if run.key.arm in arms and run.manifest["plan"])
        return any(path in manifest.get("code", [path]) for manifest in made)

    def same(self, old: Version, new: Version, entry: str, arms: frozenset[str]) -> bool:
        """Whether two versions agree on all that the verdict of an entry that reads `arms` rests on."""
        if old is new:
            return True
        before, after = old.snapshot.plan, new.snapshot.plan
        if entry not in before.hypotheses or entry not in after.hypotheses:
            return False
        # An arm that is only in one version matters if the entry reads it. An unscored entry may read any.
        arms = arms or frozenset(before.arms.keys() & after.arms.keys())
        name = self.run_set.name
        if not (before.units_of(name) and after.units_of(name)):
            name = CONFIRMATORY
        tables = {
            table: {*before.outputs[table].values} & {*after.outputs[table].values}
            for table in before.outputs.keys() & after.outputs.keys()
        }

        def differ(tables: dict[str, set[str]]) -> bool:
            old_design, new_design = (self._design(one, entry, arms, name, tables) for one in (old, new))
            return any(data_changes(old_design, new_design, ""))

        # Finding the columns that it reads takes a call of its rules, so that is left until it matters.
        if differ(tables) and (differ({}) or differ(self._columns_read(old, entry, tables))):
            return False
        files = _changed_files(old, new)
        if any(self._read_by_runs(path, arms) for path in files):
            return False
        if files and files & self._read_by_rules(old, entry):
            return False
        if old.body["rules"][entry] == new.body["rules"][entry] and self._only_adds_rules(old, new):
            return True
        return self._essence(old, entry) == self._essence(new, entry)

    def _columns_read(self, version: Version, entry: str, tables: dict[str, set[str]]) -> dict[str, set[str]]:
        """Those among the value columns of `tables` that an entry's rules, or the exclusion rules, read."""
        if not (reads := self.reads_under(version, entry)):
            return tables
        excluding = {rule.column for rule in reads.plan.exclusions.values()}
        read = {
            table: {name for name in names if (table, name) in reads.columns or name in excluding}
            for table, names in tables.items()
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
        self, version: Version, entry: str, arms: frozenset[str], run_set: str, tables: dict[str, set[str]]
    ) -> dict[str, Any]:
        """`tables` has value columns that both versions have."""
        plan = version.snapshot.plan
        units = plan.units_of(run_set)
        return {
            "read": {
                name: [
                    plan.outputs[name].from_,
                    plan.outputs[name].columns,
                    plan.outputs[name].read.model_dump(),
                ]
                for name in tables
            },
            "rows": {name: plan.outputs[name].rows for name in tables},
            "columns": {
                f"{name}.{column}": [
                    list(map(str, plan.outputs[name].kind_of(column) or ())),
                    plan.outputs[name].missing.get(column),
                ]
                for name, columns in tables.items()
                for column in columns
            },
            "entry": plan.hypotheses[entry].model_dump(exclude={"notes", "known"}),
            "looks": [plan.looks, plan.settle.model_dump() if plan.looks else None],
            "exclusions": {
                name: rule.model_dump(exclude={"reason"}) for name, rule in plan.exclusions.items()
            },
            "grid": {factor: sorted(levels) for factor, levels in self.grid_of(entry, plan).items()},
            "arms": {
                arm: [
                    units.get(arm),
                    plan.settings_of(run_set, arm),
                    self._command_of(version, arm),
                    plan.arms[arm].settings_from,
                ]
                for arm in arms
                if arm in plan.arms
            },
        }


def _changed_files(old: Version, new: Version) -> set[str]:
    return {path for path, digest in old.body["files"].items() if new.body["files"].get(path) != digest}


def _gave_a_result(plan: StudyPlan, run: StoredRun) -> bool:
    """Whether a failed attempt had come to its end. A curve alone does not show that: it may be cut short.

    One that the plan's time limit stopped had not, and its author had no say in that.
    """
    if run.manifest["error"] == Failure.OUT_OF_TIME:
        return False
    return run.failed and any(name in plan.outputs and not plan.outputs[name].keys for name in run.tables)


def first_attempts(run_set: RunSet, plan: StudyPlan | None = None) -> RunSet | None:
    """The set with each run's first finished attempt. None if those are the attempts that count anyway."""
    plan = plan or run_set.plan
    # Whatever was retracted had finished, if only by the runner's giving up. So, in effect, had an attempt
    # that gave a one-row table and then failed.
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


def _as_finished(run: StoredRun) -> StoredRun:
    if not (run.failed and run.tables) or run.given_up:
        return run
    return StoredRun(run.id, run.path, {**run.manifest, "error": None}, run.tables)
