"""What earlier runs, under any name, had shown of an entry's results by the time that it was registered.

An arm's results were known in three cases. Earlier runs had its code, its settings and one of its units. Or
they gave the very values that the entry reads, under any name and seed. Or the claim is over a key, and the
same method had given the column on many of its levels. Apart from that, units are spent once a choice was
made among runs of the same program on them.
"""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any

from ..errors import PreregError, count
from ..files import document_id
from ..plan.commands import arguments_of
from ..plan.schema import REGISTERED, RETROSPECTIVE, combinations
from ..project import code, inputs
from ..project.provenance import stamp
from ..rules.arrays import Query
from ..rules.data import Data
from ..rules.jackknife import inputs_of
from ..storage.format import Launch
from ..storage.launches import launch_of, launches_of
from ..storage.ledger import Version
from ..storage.runs import StoredRun
from .history import PlanHistory
from .reads import Column, Reads
from .repeats import Place, Values, levels_at, levels_in, same_code, same_method, same_program, same_settings

MOST_LEVELS_SEEN = 1 / 5
"""Of the levels that a claim is over."""


@dataclass
class Foreknown:
    """What was known of one entry, in words. The dicts are by arm, and leave out its `known` arms."""

    version: Version
    """The one that registered the entry as it now is."""
    same_units: dict[str, str] = field(default_factory=dict)
    """The earlier runs that were the same computation."""
    any_seed: dict[str, str] = field(default_factory=dict)
    """The earlier runs that showed its results, whatever its seeds."""
    few_levels: dict[str, str] = field(default_factory=dict)
    """The levels that it had given, if those are too few to make it known."""
    in_doubt: dict[str, str] = field(default_factory=dict)
    """The levels that it had given, while its own are yet to be seen."""
    if_same_script: dict[str, str] = field(default_factory=dict)
    """Where its settings and units were run before, while no plan or run tells its code."""
    chosen_by: list[str] = field(default_factory=list)
    """The studies that had chosen among runs of the same program on its units."""
    shared_with: set[str] = field(default_factory=set)
    """The other studies that had made such runs, whether or not they chose."""


class Foreknowledge:
    """Sets the entries of one registered set against every other launch on record."""

    def __init__(self, history: PlanHistory) -> None:
        self._history = history
        self._arm = cache(lambda version, name: _Arm(history, version, name))
        self._is_first = not any(
            history.came_before(*one, history.ledger.versions[-1]) for one in history.seen
        )

    def of(self, entry: str, data: Data) -> Foreknown | None:
        """None if no runs came before the entry, or the set lacks one of its arms."""
        history, run_set = self._history, self._history.run_set
        if self._is_first or not (reads := history.reads_of(entry)).arms <= run_set.units.keys():
            return None
        found, known = Foreknown(history.registered_by(entry, reads.arms)), history.known_arms(entry)
        keys = set(data.plan.keys_of(run_set.name))
        for name in sorted(reads.arms):
            arm = self._arm(found.version, name)
            arm.note_spent_units(found)
            if arm.earlier and name not in known:
                runs = [run for run in run_set.counted if run.key.arm == name and run.key in keys]
                arm.note_same_runs(found)
                arm.note_same_values(found, runs, reads)
                arm.note_levels_given(found, runs, reads)
        return found


class _Arm:
    """One arm of the set, and all the other runs that had begun when a version of the plan was written."""

    def __init__(self, history: PlanHistory, version: Version, name: str) -> None:
        self.study, self.run_set, self.version, self.name = history.study, history.run_set, version, name
        self.units = set(self.run_set.units[name])
        self.made = [run for run in self.run_set.counted if run.key.arm == name]
        self._levels_in = cache(levels_in)
        groups: dict[tuple[str, str, str], list[Launch]] = defaultdict(list)
        for other, noted_by in history.seen:
            its_own = other["ledger"] in history.ledger.events and other["set"] == self.run_set.name
            began_before = (history.came_before(other, noted_by, one) for one in (version, history.current))
            if not (its_own and other["arm"] == name) and all(began_before):
                groups[other["study"], other["set"], other["arm"]].append(other)
        self.groups = list(groups.values())
        self.earlier = [other for group in self.groups for other in group]

    @cached_property
    def launches(self) -> list[Launch]:
        """Those of its runs or, before there are any, the one that the plan would make."""
        study, run_set = self.study, self.run_set
        if self.made:
            # One stands for all the combinations of a grid that had the same code.
            by_code = {document_id(one["code"]): one for one in launches_of(self.made)}
            return [{**one, "grid": run_set.grid} for one in by_code.values()]
        with suppress(PreregError):  # a runner that does not parse makes no run
            stamped = stamp(study, run_set.name, self.name)
            planned = launch_of(stamped, self.name, run_set.units[self.name], run_set.grid, "")
            words = (word.removeprefix("./") for word in arguments_of(study.plan, self.name))
            frozen_inputs = inputs.as_facts(study.ledger.versions[-1].body.get("inputs", {}))
            return [{**planned, "code": planned["code"] | code.digests(study.root, words) | frozen_inputs}]
        return []

    @cached_property
    def on_its_units(self) -> list[Launch]:
        return [other for other in self.earlier if not self.units.isdisjoint(other["units"])]

    def _same_computation(self, other: Launch) -> bool:
        """But for its units."""
        planned_in = None if self.made else self.study.root
        return any(
            same_method(self.study.plan, one, other) and same_code(one, other, planned_in=planned_in)
            for one in self.launches
        )

    def _plans_behind(self, other: Launch) -> list[dict[str, Any]]:
        """The plans that the study of some runs had had by our version, as they were written."""
        versions = self.study.archive.ledger(other["study"]).versions
        plans = [one.body["plan"] for one in versions if one.body["time"] < self.version.body["time"]]
        draft = self.study.document.data["studies"].get(other["study"])
        return plans or ([draft] if draft else [])

    def note_spent_units(self, found: Foreknown) -> None:
        for other in self.on_its_units:
            if not any(same_program(one, other) for one in self.launches):
                continue
            is_ours = other["study"] == self.study.name
            if not is_ours:
                found.shared_with.add(other["study"])
            # A study's own pilots came before its decisions could choose anything.
            could_choose = not is_ours or other["standing"] in REGISTERED
            if could_choose and any(map(_chooses_among_runs, self._plans_behind(other))):
                found.chosen_by.append(other["study"])

    def note_same_runs(self, found: Foreknown) -> None:
        if twin := next(filter(self._same_computation, self.on_its_units), None):
            found.same_units[self.name] = f"the same runs were made before, as {_where(twin)}"
        # The code of a script that calls `start_run` shows only with its first run.
        for other in () if self.made else self.on_its_units:
            if any(not one["function"] and same_settings(one, other) for one in self.launches):
                found.if_same_script.setdefault(self.name, _where(other))

    @cached_property
    def _twins(self) -> list[list[StoredRun]]:
        """For each group: its stored runs of the same computation."""
        alike = (filter(self._same_computation, group) for group in self.groups)
        ids = ((run["id"] for other in group for run in other["finished"]) for group in alike)
        return [list(filter(None, map(self.study.archive.attempt, group))) for group in ids]

    def _expected_values(self, twins: list[StoredRun], columns: set[Column]) -> Values | None:
        """Before an arm's runs, those of the same computation stand for them if no seed changed anything."""
        values = Values(self.study.archive, twins, columns)
        several = self.study.plan.seeded and len({run.key.unit for run in twins}) > 1
        return values if several and values.ignore_the_seed(columns) else None

    def note_same_values(self, found: Foreknown, runs: list[StoredRun], reads: Reads) -> None:
        if not (by_criterion := _deciding_columns(self.name, reads)):
            return
        every = set().union(*by_criterion)
        own = Values(self.study.archive, runs, every)
        for place, group in enumerate(self.groups):
            values = own if runs else self._expected_values(self._twins[place], every)
            if values and any(
                values.repeat(group, some, alone=some == every) for some in (every, *by_criterion)
            ):
                shares_a_unit = any(not self.units.isdisjoint(other["units"]) for other in group)
                unit_bound = shares_a_unit and not values.ignore_the_seed(every)
                why = f"the values of {self.name} were given before, by {_where(group[0])}"
                (found.same_units if unit_bound else found.any_seed).setdefault(self.name, why)

    def _is_this_arm(self, other: Launch) -> bool:
        """A pilot's arm is the plan's arm of that name, whatever settings cut the pilot short."""
        piloted = (other["study"], other["arm"], other["standing"]) == (
            self.study.name,
            self.name,
            RETROSPECTIVE,
        )
        return piloted or any(same_method(self.study.plan, one, other) for one in self.launches)

    def _levels_given(self, other: Launch, query: Query, runs: list[StoredRun]) -> Iterator[Place]:
        """Runs that are not in the project have left only their grid's levels and their columns' digests."""
        assert query.over
        archive, plans = self.study.archive, self._plans_behind(other)
        declared = {name for plan in plans for table in plan["outputs"].values() for name in table["values"]}
        for seen in other["finished"]:
            if stored := archive.attempt(seen["id"]):
                yield from self._levels_in(stored, query)
            elif not plans or not declared.isdisjoint(inputs_of(query.column)):
                yield from levels_at((other["settings"] or {}) | seen["levels"], query, {})
                for run in runs:
                    if archive.column_digests(run).get((str(query.table), query.over.key)) in seen.get(
                        "columns", ()
                    ):
                        yield from self._levels_in(run, query)

    def note_levels_given(self, found: Foreknown, runs: list[StoredRun], reads: Reads) -> None:
        queries = [
            query for asked in reads.queries for query in asked if query.arm == self.name and query.over
        ]
        alike = list(filter(self._is_this_arm, self.earlier)) if queries else []
        grid = reads.plan.grid_of(self.run_set.name)
        for query in dict.fromkeys(query._replace(alongside=()) for query in queries):
            assert query.over
            by_launch = [(other, set(self._levels_given(other, query, runs))) for other in alike]
            if not (given := set().union(*(levels for _, levels in by_launch))):
                continue
            if grid.keys() >= set(query.over.keys):
                ours = {place for at in combinations(grid) for place in levels_at(dict(at), query, {})}
            else:
                ours = {place for run in runs for place in self._levels_in(run, query)}
            source = next(other for other, levels in by_launch if levels & (ours & given or given))
            gave, key = f"{_where(source)} had given {', '.join(inputs_of(query.column))} on", query.over.key
            if not ours:
                rows = reads.plan.outputs[str(query.table)].rows
                if not rows or query.where or len(given) > MOST_LEVELS_SEEN * rows:
                    found.in_doubt[self.name] = f"{gave} {count(len(given), 'level')} of {key}"
            elif shared := len(ours & given):
                reasons = found.any_seed if shared > MOST_LEVELS_SEEN * len(ours) else found.few_levels
                reasons.setdefault(self.name, f"{gave} {shared} of its {count(len(ours), 'level')} of {key}")


def _where(launch: Launch) -> str:
    place = f", found {launch['where']}" if "where" in launch else ""
    return f"{launch['arm']} in the set {launch['set']} of {launch['study']}{place}"


def _chooses_among_runs(plan: dict[str, Any]) -> bool:
    """Whether a study, as it is written, has a search, or a decision whose options are arms or levels."""
    names = {*plan["arms"], *(str(level) for levels in plan.get("grid", {}).values() for level in levels)}
    options = (entry.get("options", ()) for entry in plan.get("hypotheses", {}).values())
    return bool(plan.get("search")) or any(len(names.intersection(some)) > 1 for some in options)


def _deciding_columns(arm: str, reads: Reads) -> list[set[Column]]:
    """For each criterion. Times never repeat and constants always do, so they count only alone."""
    by_criterion = [reads.columns_of(query for query in asked if query.arm == arm) for asked in reads.queries]
    aside = reads.columns_of_kind("time", "constant")
    return [columns - aside for columns in by_criterion if columns - aside] or list(
        filter(None, by_criterion)
    )
