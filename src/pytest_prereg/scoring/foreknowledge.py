"""What earlier runs, under any name, had shown of an entry's results by the time that it was registered.

An arm's results were known in three cases. Earlier runs had its code, its settings and one of its units. Or
they gave the very values that the entry reads, under any name and seed. Or the claim is over a key, and the
same method had given the column on many of its levels. Apart from that, units are spent once a choice was
made among runs of the same program on them.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import chain
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from ..errors import PreregError, count
from ..files import document_id
from ..plan.commands import arguments_of
from ..plan.schema import REGISTERED, RETROSPECTIVE, Level, StudyPlan, Unit, combinations
from ..project import code, inputs
from ..project.archive import Archive
from ..project.provenance import stamp
from ..rules.arrays import Query
from ..rules.jackknife import inputs_of
from ..storage import cells
from ..storage.format import Code, Launch, SeenRun
from ..storage.launches import launch_of, launches_of
from ..storage.ledger import Version
from ..storage.runs import StoredRun
from ..storage.tables import number_text
from .history import PlanHistory, keys_read
from .reads import Column, Reads

MOST_LEVELS_SEEN = 1 / 5
"""Of the levels that a claim is over."""
DISTINCT_UNDER_ONE_SEED, DISTINCT_UNDER_ANOTHER, UNUSUAL_ROWS = 3, 5, 20
"""Values are the same by no coincidence if so many differ, or so many are not the commonest."""
Place = tuple[str, ...]
"""Some levels as texts, whatever their keys are called."""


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
        self._is_first = not any(history.came_before(*one, history.current) for one in history.seen)

    def of(self, entry: str) -> Foreknown | None:
        """None if no runs came before the entry, or the set lacks one of its arms."""
        history, run_set = self._history, self._history.run_set
        if self._is_first or not (reads := history.reads_of(entry)).arms <= run_set.units.keys():
            return None
        found, known = Foreknown(history.registered_by(entry, reads.arms)), history.known_arms(entry)
        keys = keys_read(history.data_of(entry), reads.arms)
        for name in sorted(reads.arms):
            arm = self._arm(found.version, name)
            arm.note_spent_units(found)
            if arm.earlier and name not in known:
                runs = [run for run in arm.made if run.key in keys]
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
        self._levels_in = cache(_levels_in)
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

    def _had_its_settings(self, other: Launch) -> bool:
        """Those that the plan gives it."""
        settings = self.study.plan.settings_of(self.run_set.name, self.name)
        return _had_settings(other, settings, self.run_set.grid)

    def _same_computation(self, other: Launch) -> bool:
        """But for its units."""
        planned_in = None if self.made else self.study.root
        return any(
            _same_method(self.study.plan, one, other) and _same_code(one, other, planned_in=planned_in)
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
            if not any(_same_program(one, other) for one in self.launches):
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
        for other in () if self.made else filter(self._had_its_settings, self.on_its_units):
            if any(not one["function"] for one in self.launches):
                found.if_same_script.setdefault(self.name, _where(other))

    def _expected_values(self, group: list[Launch], columns: set[Column]) -> "_Values | None":
        """Before an arm's runs, those of the same computation stand for them if no seed changed anything."""
        archive, alike = self.study.archive, list(filter(self._had_its_settings, group))
        if not self.study.plan.seeded or len({unit for other in alike for unit in other["units"]}) < 2:
            return None
        # Asked first, since it is seldom so, and to know the same computation takes a digest of the runner.
        if not any(_Values(archive, _stored(archive, [one]), columns).ignore_the_seed() for one in alike):
            return None
        twins = _stored(archive, filter(self._same_computation, alike))
        values = _Values(archive, twins, columns)
        return values if len({run.key.unit for run in twins}) > 1 and values.ignore_the_seed() else None

    def note_same_values(self, found: Foreknown, runs: list[StoredRun], reads: Reads) -> None:
        if not (by_criterion := _deciding_columns(self.name, reads)):
            return
        every = set().union(*by_criterion)
        own = _Values(self.study.archive, runs, every)
        for group in self.groups:
            values = own if runs else self._expected_values(group, every)
            if values and values.repeat(group, by_criterion):
                shares_a_unit = any(not self.units.isdisjoint(other["units"]) for other in group)
                unit_bound = shares_a_unit and not values.ignore_the_seed()
                why = f"the values of {self.name} were given before, by {_where(group[0])}"
                (found.same_units if unit_bound else found.any_seed).setdefault(self.name, why)

    def _is_this_arm(self, other: Launch) -> bool:
        """A pilot's arm is the plan's arm of that name, whatever settings cut the pilot short."""
        if (other["study"], other["standing"], other["arm"]) == (self.study.name, RETROSPECTIVE, self.name):
            return True
        return any(_same_method(self.study.plan, one, other) for one in self.launches)

    def _levels_given(self, other: Launch, query: Query, runs: list[StoredRun]) -> Iterator[Place]:
        """Runs that are not in the project have left only their grid's levels and their columns' digests."""
        assert query.over
        key_column = (str(query.table), query.over.key)
        archive, plans = self.study.archive, self._plans_behind(other)
        declared = {name for plan in plans for table in plan["outputs"].values() for name in table["values"]}
        for seen in other["finished"]:
            if stored := archive.attempt(seen["id"]):
                yield from self._levels_in(stored, query)
            elif not plans or not declared.isdisjoint(inputs_of(query.column)):
                yield from _levels_at((other["settings"] or {}) | seen["levels"], query, {})
                for run in runs:
                    if archive.column_digests(run).get(key_column) in seen.get("columns", ()):
                        yield from self._levels_in(run, query)

    def _is_gone(self, other: Launch) -> bool:
        return any(not self.study.archive.attempt(seen["id"]) for seen in other["finished"])

    def note_levels_given(self, found: Foreknown, runs: list[StoredRun], reads: Reads) -> None:
        queries = [query for query in chain(*reads.queries) if query.arm == self.name and query.over]
        alike = list(filter(self._is_this_arm, self.earlier)) if queries else []
        grid = reads.plan.grid_of(self.run_set.name)
        for query in dict.fromkeys(query._replace(alongside=()) for query in queries):
            assert query.over
            by_launch = [(other, set(self._levels_given(other, query, runs))) for other in alike]
            columns, key = " and ".join(map(repr, inputs_of(query.column))), query.over.key
            is_of_the_grid = grid.keys() >= set(query.over.keys)
            if not (given := set().union(*(levels for _, levels in by_launch))):
                # Runs that left no files, as a rehearsal's, show their levels only beside the arm's own.
                if not (runs or is_of_the_grid) and (gone := next(filter(self._is_gone, alike), None)):
                    found.in_doubt[self.name] = f"{_where(gone)} had given {columns} on some levels of {key}"
                continue
            if is_of_the_grid:
                ours = {place for at in combinations(grid) for place in _levels_at(dict(at), query, {})}
            else:
                ours = {place for run in runs for place in self._levels_in(run, query)}
            source = next(other for other, levels in by_launch if levels & (ours & given or given))
            gave = f"{_where(source)} had given {columns} on"
            if not ours:
                rows = reads.plan.outputs[str(query.table)].rows
                if not rows or query.where or len(given) > MOST_LEVELS_SEEN * rows:
                    found.in_doubt[self.name] = f"{gave} {count(len(given), 'level')} of {key}"
            elif shared := len(ours & given):
                reasons = found.any_seed if shared > MOST_LEVELS_SEEN * len(ours) else found.few_levels
                reasons.setdefault(self.name, f"{gave} {shared} of its {count(len(ours), 'level')} of {key}")


def _stored(archive: Archive, launches: Iterable[Launch]) -> list[StoredRun]:
    """The finished runs of some launches, as far as they are in the project."""
    ids = (run["id"] for launch in launches for run in launch["finished"])
    return list(filter(None, map(archive.attempt, ids)))


def _where(launch: Launch) -> str:
    place = f", found {launch['where']}" if "where" in launch else ""
    return f"the arm {launch['arm']} in the set {launch['set']} of {launch['study']}{place}"


def _chooses_among_runs(plan: dict[str, Any]) -> bool:
    """Whether a study, as it is written, has a search, or a decision whose options are arms or levels."""
    names = {*plan["arms"], *(str(level) for levels in plan.get("grid", {}).values() for level in levels)}
    options = (entry.get("options", ()) for entry in plan.get("hypotheses", {}).values())
    return bool(plan.get("search")) or any(len(names.intersection(some)) > 1 for some in options)


def _deciding_columns(arm: str, reads: Reads) -> list[set[Column]]:
    """For each criterion. Times never repeat and constants always do, so they count only alone."""
    by_criterion = [reads.columns_of(query for query in asked if query.arm == arm) for asked in reads.queries]
    aside = reads.columns_of_kind("time", "constant")
    telling = [columns - aside for columns in by_criterion if columns - aside]
    return telling or list(filter(None, by_criterion))


def _files(found: Launch) -> Code:
    return {path: digest for path, digest in found["code"].items() if code.is_file(path)}


def _program(found: Launch) -> set[str]:
    """The paths and digests of its modules.

    A command's code may be the whole project, so a command has only itself and the files that it names.
    """
    files = _files(found)
    if found["function"] and not found["runner"]:
        words = [word.removeprefix("./") for word in found["function"].split()]
        named = files.keys() & {*words, *(f"{word.replace('.', '/')}.py" for word in words)}
        return {found["function"], *named, *(files[path] for path in named if path.endswith(".py"))}
    modules = [path for path in files if path.endswith(".py") and PurePosixPath(path).stem != "__init__"]
    return {*modules, *map(files.__getitem__, modules), *filter(None, [found["runner"]])}


def _same_program(one: Launch, other: Launch) -> bool:
    """Whether they share a module, whatever was edited in between."""
    return not _program(one).isdisjoint(_program(other))


def _had_settings(other: Launch, settings: dict[str, Any] | None, grid: dict[str, list[Level]]) -> bool:
    """Whether some combination of a launch's grid, and some of this one, give a runner the same settings."""
    if settings is None or other["settings"] is None:
        return False
    ours = {name: [value] for name, value in settings.items()} | grid
    theirs = {name: [value] for name, value in other["settings"].items()} | other["grid"]
    if ours.keys() != theirs.keys():
        return False
    return all(any(value in theirs[name] for value in values) for name, values in ours.items())


def _same_method(plan: StudyPlan, ours: Launch, other: Launch) -> bool:
    """Whether one program was given the same settings.

    Where settings do not tell the plan's arms apart, as with `ours: {}` and `forest: {}`, their names must.
    """
    if ours["function"] and other["function"] and ours["function"] != other["function"]:
        return False
    settings = plan.arms[ours["arm"]].settings
    goes_by_name = not settings or sum(arm.settings == settings for arm in plan.arms.values()) > 1
    if ours["reads_arm"] and goes_by_name and ours["arm"] != other["arm"]:
        return False
    return _had_settings(other, ours["settings"], ours["grid"]) and _same_program(ours, other)


def _same_code(ours: Launch, other: Launch, *, planned_in: Path | None = None) -> bool:
    """Paths do not count, so that a copy of the code is the same. A launch lists only some of its files.

    Runs that are only planned would read the project's files as these are now.
    """
    shared = ours["code"].keys() & other["code"].keys()
    if any(ours["code"][name] != other["code"][name] for name in shared if inputs.path_in(name)):
        return False
    if planned_in and code.edited(planned_in, other["code"]):
        return False
    digests, other_digests = (set(_files(found).values()) for found in (ours, other))
    if not (digests and other_digests):
        return ours["runner"] == other["runner"]
    return digests <= other_digests or other_digests <= digests


def _text(level: Any) -> str:
    return number_text(float(level)) if isinstance(level, int | float) else str(level)


def _place(levels: Mapping[str, Any]) -> Place:
    return tuple(sorted(map(_text, levels.values())))


def _numbers(runs: Iterable[StoredRun], column: Column) -> np.ndarray:
    table, name = column
    parts = [cells.numbers(run.tables[table], run.manifest["tables"][table], name) for run in runs]
    return np.concatenate(parts)


class _Values:
    """Some columns of one arm's runs, to be set against earlier runs whatever those called them."""

    def __init__(self, archive: Archive, runs: Iterable[StoredRun], columns: set[Column]) -> None:
        self._archive, self._digests, self._columns = archive, archive.column_digests, columns
        self._runs: dict[Place, dict[Unit, StoredRun]] = defaultdict(dict)
        for run in runs:
            tables = run.manifest["tables"]
            if all(table in run.tables and name in tables[table]["columns"] for table, name in columns):
                self._runs[_place(dict(run.key.levels))][run.key.unit] = run

    def _pairs(self, earlier: Sequence[Launch]) -> list[tuple[StoredRun, list[SeenRun]]]:
        """Each run with the earlier attempts of its unit or, if they share none, of its rank among units."""
        theirs: dict[Place, dict[Unit, list[SeenRun]]] = defaultdict(lambda: defaultdict(list))
        for seen in (run for found in earlier for run in found["finished"]):
            theirs[_place(seen["levels"])][seen["unit"]].append(seen)
        pairs = []
        for place in self._runs.keys() & theirs.keys():
            ours, others = self._runs[place], theirs[place]
            units = [(unit, unit) for unit in ours if unit in others]
            ranked = (sorted(side, key=lambda unit: (len(str(unit)), str(unit))) for side in (ours, others))
            pairs += [(ours[one], others[other]) for one, other in units or zip(*ranked, strict=False)]
        return pairs

    def _gave(self, run: StoredRun, column: Column, attempts: list[SeenRun]) -> bool:
        digest, result = self._digests(run).get(column), run.result
        return any(seen["result"] == result or digest in self._archive.columns_of(seen) for seen in attempts)

    def repeat(self, earlier: Sequence[Launch], by_criterion: list[set[Column]]) -> bool:
        """Whether the earlier runs gave all the columns of some criterion, beyond coincidence.

        If they gave those of every criterion, one number is enough, if it is not round and no seed moves it.
        """
        if not (pairs := self._pairs(earlier)):
            return False
        given = {one for one in self._columns if all(self._gave(run, one, seen) for run, seen in pairs)}
        same_units = all(run.key.unit == seen[0]["unit"] for run, seen in pairs)
        for column in set().union(*filter(given.issuperset, by_criterion)):
            values, counts = np.unique(_numbers((run for run, _ in pairs), column), return_counts=True)
            if len(values) >= (DISTINCT_UNDER_ONE_SEED if same_units else DISTINCT_UNDER_ANOTHER):
                return True
            if counts.sum() - counts.max() >= UNUSUAL_ROWS:
                return True
            is_round = all(float(f"{value:.3g}") == value for value in values[np.isfinite(values)])
            if given == self._columns and not is_round and self.ignore_the_seed([column]):
                return True
        return False

    def ignore_the_seed(self, columns: Collection[Column] = ()) -> bool:
        """Whether all units gave the same in each combination of a grid: in some columns, or else in all."""
        return bool(self._runs) and all(
            len({self._digests(run).get(column) or run.result for run in runs.values()}) == 1
            for runs in self._runs.values()
            for column in columns or self._columns
        )


def _levels_at(fixed: Mapping[str, Any], query: Query, rows: Mapping[str, np.ndarray]) -> set[Place]:
    """The levels of what a claim is over, in the rows that it selects. `fixed` holds for all the rows."""
    assert query.over
    size = len(next(iter(rows.values()))) if rows else 1
    columns = {key: np.full(size, _text(level), object) for key, level in fixed.items()} | dict(rows)
    if not columns.keys() >= set(query.over.keys):
        return set()
    selected = np.ones(size, bool)
    for key, wanted in query.where + query.by:
        if key in columns:
            texts = set(map(_text, wanted))
            selected &= [text in texts for text in columns[key]]
    return set(zip(*(columns[key][selected] for key in query.over.keys), strict=True))


def _levels_in(run: StoredRun, query: Query) -> set[Place]:
    """The levels at which a run gave the query's column. A level may have been one of its settings."""
    given = (run.manifest["settings"] or {}) | dict(run.key.levels)
    fixed, levels = {key: given[key] for key in query.keys if key in given}, set()
    for table, summary in run.manifest["tables"].items():
        if table in run.tables and {*summary["columns"], *given} >= set(inputs_of(query.column)):
            keys = [key for key in query.keys if key in summary["columns"]]
            rows = {key: cells.texts(run.tables[table], summary, key) for key in keys}
            levels |= _levels_at(fixed, query, rows)
    return levels
