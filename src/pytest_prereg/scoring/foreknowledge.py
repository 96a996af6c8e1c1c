"""What earlier runs, under any name, had shown of an entry's results by the time that it was registered."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any

from ..errors import PreregError, count
from ..files import document_id
from ..plan.commands import arguments_of
from ..plan.schema import REGISTERED, RETROSPECTIVE, combinations
from ..project import code, inputs
from ..project.launches import Seen
from ..project.provenance import stamp
from ..rules.arrays import Query
from ..rules.data import Data
from ..rules.jackknife import inputs_of
from ..storage.format import Launch
from ..storage.launches import column_digests, launch_of, launches_of
from ..storage.ledger import Version
from ..storage.runs import StoredRun
from .given_values import Place, Values, levels_at, levels_in
from .history import PlanHistory
from .reads import Column, Reads
from .recipes import same_code, same_method, same_program, same_settings

MOST_LEVELS_SEEN = 1 / 5
"""Of the levels that a claim is over."""


@dataclass
class Foreknown:
    """What was known of one entry."""

    version: Version
    """The one that registered the entry as it now is."""
    same_units: dict[str, str] = field(default_factory=dict)
    """By arm: in words, the earlier runs that were the same computation."""
    any_seed: dict[str, str] = field(default_factory=dict)
    """By arm: in words, the earlier runs that showed its results, whatever its seeds."""
    spent: str | None = None
    """In words, the choice that was made on its units."""
    few_levels: dict[str, str] = field(default_factory=dict)
    """By arm: in words, the levels that it had given, if those are too few to make it known."""
    in_doubt: dict[str, str] = field(default_factory=dict)
    """By arm: in words, the levels that it had given, while its own are yet to be seen."""
    if_same_script: dict[str, str] = field(default_factory=dict)
    """By arm: where its settings and units were run before, while no plan or run tells its code."""
    neighbours: set[str] = field(default_factory=set)
    """The other studies that had run the same program on its units."""


def _where(found: Launch) -> str:
    place = f", found {found['where']}" if "where" in found else ""
    return f"{found['arm']} in the set {found['set']} of {found['study']}{place}"


def _chooses_among_runs(plan: Mapping[str, Any]) -> bool:
    """Whether a study, as it is written, has a search, or a decision whose options are arms or levels."""
    names = {*plan["arms"], *(str(level) for levels in plan.get("grid", {}).values() for level in levels)}
    options = (entry.get("options", ()) for entry in plan.get("hypotheses", {}).values())
    return bool(plan.get("search")) or any(len(names.intersection(some)) > 1 for some in options)


class Foreknowledge:
    """Sets the arms of one registered set against every other launch on record.

    An arm's results were known in three cases. Earlier runs had its code, its settings and one of its units.
    Or they gave the very values that the entry reads, under any name and seed. Or the claim is over a key,
    and the same method had given the column on many of its levels. Apart from that, units are spent once a
    choice was made among runs of the same program on them.
    """

    def __init__(self, history: PlanHistory) -> None:
        self.history, self.study, self.run_set = history, history.study, history.run_set
        self._ours = cache(self._launches_of)
        self._earlier = cache(self._earlier_than)
        self._levels_in = cache(levels_in)

    @cached_property
    def _others(self) -> list[Seen]:
        """The launches from before the present version of the plan."""
        return [
            seen
            for seen in self.history.seen
            if self.history.came_before(*seen, self.study.ledger.versions[-1])
        ]

    def of(self, entry: str, data: Data) -> Foreknown | None:
        """None if no runs came before the entry, or the set lacks one of its arms."""
        if not self._others:
            return None
        reads = self.history.reads_of(entry)
        if not reads.arms <= self.run_set.units.keys():
            return None
        found = Foreknown(self.history.registered_by(entry, reads.arms))
        keys = set(data.plan.keys_of(self.run_set.name))
        for arm in sorted(reads.arms):
            if groups := self._earlier(found.version, arm):
                runs = [run for run in self.run_set.counted if run.key.arm == arm and run.key in keys]
                for group in groups:
                    self._weigh_units(found, arm, group)
                    self._weigh_script(found, arm, group)
                self._weigh_values(found, arm, groups, runs, reads)
                self._weigh_levels(found, arm, [one for group in groups for one in group], runs, reads)
        return found

    def _earlier_than(self, version: Version, arm: str) -> list[list[Launch]]:
        """What had begun by a version, grouped by study, set and arm. The arm's own runs are left out."""
        groups: dict[tuple[str, str, str], list[Launch]] = defaultdict(list)
        for found, noted_by in self._others:
            is_ours = found["ledger"] in self.study.ledger.events
            its_own = is_ours and (found["set"], found["arm"]) == (self.run_set.name, arm)
            if not its_own and self.history.came_before(found, noted_by, version):
                groups[found["study"], found["set"], found["arm"]].append(found)
        return list(groups.values())

    def _launches_of(self, arm: str) -> tuple[list[Launch], bool]:
        """The arm's runs or, before there are any, those that the plan would make. Also which of the two."""
        study, run_set = self.study, self.run_set
        if made := launches_of(run for run in run_set.counted if run.key.arm == arm):
            # One stands for all the combinations of a grid that had the same code.
            by_code = {document_id(one["code"]): one for one in made}
            return [{**one, "grid": run_set.grid} for one in by_code.values()], False
        with suppress(PreregError):  # a runner that does not parse makes no run
            planned = launch_of(stamp(study, run_set.name, arm), arm, run_set.units[arm], run_set.grid, "")
            named = code.digests(
                study.root, (word.removeprefix("./") for word in arguments_of(study.plan, arm))
            )
            frozen_inputs = inputs.as_facts(study.ledger.versions[-1].body.get("inputs", {}))
            planned["code"] = planned["code"] | named | frozen_inputs
            return [planned], True
        return [], True

    def _same_computation(self, arm: str, other: Launch) -> bool:
        """But for its units."""
        ours, is_planned = self._ours(arm)
        return any(
            same_method(self.study.plan, one, other)
            and same_code(one, other, planned_in=self.study.root if is_planned else None)
            for one in ours
        )

    def _plans_behind(self, other: Launch, version: Version) -> list[dict[str, Any]]:
        """The plans that the study of some runs had had by a version of ours, as they were written."""
        ledger = self.study.archive.ledger(other["study"])
        plans = [one.body["plan"] for one in ledger.versions if one.body["time"] < version.body["time"]]
        draft = self.study.document.data["studies"].get(other["study"])
        return plans or ([draft] if draft else [])

    def _weigh_units(self, found: Foreknown, arm: str, group: list[Launch]) -> None:
        units = set(self.run_set.units[arm])
        for other in group:
            if units.isdisjoint(other["units"]) or not any(
                same_program(one, other) for one in self._ours(arm)[0]
            ):
                continue
            if arm not in found.same_units and self._same_computation(arm, other):
                found.same_units[arm] = f"the same runs were made before, as {_where(other)}"
            is_ours = other["study"] == self.study.name
            if not is_ours:
                found.neighbours.add(other["study"])
            # A study's own pilots came before its decisions could choose anything.
            could_choose = not found.spent and (not is_ours or other["standing"] in REGISTERED)
            if could_choose and any(map(_chooses_among_runs, self._plans_behind(other, found.version))):
                unit = self.study.plan.unit_name
                found.spent = f"{other['study']} chose among runs of this code on the same {unit}s"

    def _weigh_script(self, found: Foreknown, arm: str, group: list[Launch]) -> None:
        """The code of a script that calls `start_run` shows only with its first run."""
        ours, is_planned = self._ours(arm)
        for one in ours if is_planned else ():
            for other in group if not one["function"] else ():
                if same_settings(one, other) and not set(one["units"]).isdisjoint(other["units"]):
                    found.if_same_script.setdefault(arm, _where(other))

    def _deciding_columns(self, arm: str, reads: Reads) -> list[set[Column]]:
        """For each criterion. Times never repeat and constants always do, so they count only alone."""
        by_criterion = [
            {column for query in asked if query.arm == arm for column in reads.columns_of(query)}
            for asked in reads.queries
        ]
        kinds = {(table, name): reads.plan.outputs[table].kind_of(name) for table, name in reads.columns}
        aside = {column for column, kind in kinds.items() if kind and kind.name in ("time", "constant")}
        measured = [columns - aside for columns in by_criterion if columns - aside]
        return measured or list(filter(None, by_criterion))

    def _stored(self, other: Launch) -> list[StoredRun]:
        return list(filter(None, (self.study.archive.attempt(run["id"]) for run in other["finished"])))

    def _foreseen_values(self, arm: str, group: list[Launch], columns: set[Column]) -> Values | None:
        """Before an arm's runs, those of the same computation stand for them if no seed changed anything."""
        twins = [run for one in group if self._same_computation(arm, one) for run in self._stored(one)]
        values = Values(self.study.archive, twins, columns)
        several = self.study.plan.seeded and len({run.key.unit for run in twins}) > 1
        return values if several and values.ignore_the_seed(columns) else None

    def _weigh_values(
        self, found: Foreknown, arm: str, groups: list[list[Launch]], runs: list[StoredRun], reads: Reads
    ) -> None:
        if not (by_criterion := self._deciding_columns(arm, reads)):
            return
        every, units = set().union(*by_criterion), set(self.run_set.units[arm])
        own = Values(self.study.archive, runs, every)
        for group in groups:
            values = own if runs else self._foreseen_values(arm, group, every)
            if values and any(
                values.repeat(group, some, alone=some == every) for some in (every, *by_criterion)
            ):
                is_unit_bound = not values.ignore_the_seed(every) and any(
                    units & {*one["units"]} for one in group
                )
                reasons = found.same_units if is_unit_bound else found.any_seed
                reasons.setdefault(arm, f"the values of {arm} were given before, by {_where(group[0])}")

    def _is_the_arm(self, arm: str, other: Launch) -> bool:
        """A pilot's arm is the plan's arm of that name, whatever settings cut the pilot short."""
        if (other["study"], other["arm"], other["standing"]) == (self.study.name, arm, RETROSPECTIVE):
            return True
        return any(same_method(self.study.plan, one, other) for one in self._ours(arm)[0])

    def _levels_given(
        self, other: Launch, query: Query, version: Version, runs: list[StoredRun]
    ) -> Iterator[Place]:
        """Runs that are not in the project have left only their grid's levels and their columns' digests."""
        assert query.over
        plans = self._plans_behind(other, version)
        declared = {name for plan in plans for table in plan["outputs"].values() for name in table["values"]}
        for seen in other["finished"]:
            if stored := self.study.archive.attempt(seen["id"]):
                yield from self._levels_in(stored, query)
            elif not plans or not declared.isdisjoint(inputs_of(query.column)):
                yield from levels_at((other["settings"] or {}) | seen["levels"], query, {})
                for run in runs:
                    if column_digests(run).get((str(query.table), query.over.key)) in seen.get("columns", ()):
                        yield from self._levels_in(run, query)

    def _weigh_levels(
        self, found: Foreknown, arm: str, earlier: list[Launch], runs: list[StoredRun], reads: Reads
    ) -> None:
        queries = [query for asked in reads.queries for query in asked if query.arm == arm and query.over]
        alike = [other for other in earlier if self._is_the_arm(arm, other)] if queries else []
        grid = reads.plan.grid_of(self.run_set.name)
        for query in dict.fromkeys(query._replace(alongside=()) for query in queries):
            assert query.over
            by_launch = [(one, set(self._levels_given(one, query, found.version, runs))) for one in alike]
            if not (given := set().union(*(levels for _, levels in by_launch))):
                continue
            if grid.keys() >= set(query.over.keys):
                ours = {
                    place for levels in combinations(grid) for place in levels_at(dict(levels), query, {})
                }
            else:
                ours = {place for run in runs for place in self._levels_in(run, query)}
            column, key = ", ".join(inputs_of(query.column)), query.over.key
            source = next(one for one, levels in by_launch if levels & (ours & given or given))
            opening = f"{_where(source)} had given {column} on"
            if not ours:
                rows = reads.plan.outputs[str(query.table)].rows
                if not rows or query.where or len(given) > MOST_LEVELS_SEEN * rows:
                    found.in_doubt[arm] = f"{opening} {count(len(given), 'level')} of {key}"
            elif shared := len(ours & given):
                reasons = found.any_seed if shared > MOST_LEVELS_SEEN * len(ours) else found.few_levels
                reasons.setdefault(arm, f"{opening} {shared} of its {count(len(ours), 'level')} of {key}")
