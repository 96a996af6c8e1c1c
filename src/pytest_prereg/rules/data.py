"""Answers queries from the stored runs. Answers are kept, so a rule that is called again reads nothing."""

import copy
import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import reduce, wraps
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ..errors import Incomplete, PreregError, RuleError, listing, opening
from ..plan.kinds import guess_kind
from ..plan.schema import Exclusion, Key, StudyPlan, Unit, combinations
from ..storage.runsets import RunSet
from ..storage.tables import LONG, illegal_values, number_text
from .arrays import (
    MANY_TRIALS,
    NUMBERS,
    Filters,
    Level,
    Panel,
    Query,
    Scale,
    all_flags,
    group_sums,
    require_arm,
    table_holding,
    table_of,
)
from .columns import Columns, Rows, read_only
from .jackknife import Statistic, inputs_of, pseudo_values
from .ties import order

MOST_CELLS = 50_000_000
"""In one answer, which has a cell for each unit and each combination of levels."""


class RowSet(NamedTuple):
    """The rows behind one mean."""

    place: int
    """Stands for the levels of the claim's key and of the grid. Sets in one place should be alike."""
    size: int
    fingerprint: int


class Excluded(NamedTuple):
    key: Key
    rule: str
    why: str


_Method = TypeVar("_Method", bound=Callable[..., Any])


def remembered(method: _Method) -> _Method:
    """Keeps a method's results in its object's `_answers`, so that they are freed with the object."""

    @wraps(method)
    def remembering(self: Any, *arguments: Any) -> Any:
        key = (method, arguments)
        try:
            return self._answers[key]
        except KeyError:
            answer = self._answers[key] = method(self, *arguments)
            return answer

    return remembering  # type: ignore[return-value]


class Data:
    """The stored runs of one set, as `plan` describes them. By default that is the plan in force.

    An arm has one run for each unit and each combination of the grid. `_included` names those that no
    exclusion takes, and `_columns` lays their rows end to end. A query then gives each selected row a cell,
    and averages the rows of each cell. A unit that has lost a run would be a mean over other levels than the
    rest, so it is not among `units`. Its other runs count only in a panel, where the units are averaged.
    A row that has no value is passed over, and scoring/missing.py holds it against the claim.
    """

    def __init__(self, run_set: RunSet, plan: StudyPlan | None = None) -> None:
        self.run_set = run_set
        self.plan = plan or run_set.plan
        self._planned = (plan.units_of(run_set.name) if plan else {}) or run_set.units
        grid = self.plan.grid_of(run_set.name)
        if not run_set.plan.units_of(run_set.name):  # an imported set has the levels that came with it
            grid = {f: [level for level in grid[f] if level in run_set.grid.get(f, ())] for f in grid}
        self._combinations = combinations(grid)
        self._answers: dict[Any, Any] = {}
        self._stored: dict[tuple[str, tuple[Key, ...]], Columns] = {}
        self._altered: dict[tuple[str, str], Columns] = {}

    def _keys(self, arm: str) -> list[Key]:
        return [Key(arm, unit, levels) for unit in self._planned[arm] for levels in self._combinations]

    @remembered
    def _finished(self, arm: str) -> tuple[Key, ...]:
        """The runs that have values for the exclusion rules to judge. None may be lacking."""
        plan, run_set = self.plan, self.run_set
        require_arm(plan.arms, arm)
        if arm not in self._planned or not self._combinations:
            raise Incomplete(f"{run_set.name} has no runs of {arm}")
        if run_set.registered and plan is not run_set.plan:
            settings = plan.settings_of(run_set.name, arm)
            if any(run.manifest["settings"] != settings for run in run_set.counted if run.key.arm == arm):
                raise Incomplete(f"the runs of {arm} have other settings than that plan")
        if missing := [key for key in self._keys(arm) if key not in run_set.runs]:
            if plan.grid:
                raise Incomplete(
                    f"{run_set.name} lacks {listing((plan.name_of(*key) for key in missing), 3)}"
                )
            units = listing(repr(key.unit) for key in missing)
            raise Incomplete(f"{run_set.name} lacks {arm} {plan.unit_name} {units}")
        return _without(self._keys(arm), self._diverged(arm))

    @remembered
    def _included(self, arm: str) -> tuple[Key, ...]:
        return _without(self._finished(arm), self.excluded(arm))

    @remembered
    def excluded(self, arm: str) -> list[Excluded]:
        """The runs of an arm that the plan's exclusion rules leave out."""
        found = self._diverged(arm)
        for name, rule in sorted(self.plan.exclusions.items()):
            try:
                found += self._out_of_bounds(name, rule, arm)
            except PreregError as error:
                raise type(error)(f"for the exclusion rule {name!r}, {error}") from None
        return found

    def _out_of_bounds(self, name: str, rule: Exclusion, arm: str) -> Iterator[Excluded]:
        if rule.column is None:
            return
        where = tuple((key, (level,)) for key, level in sorted(rule.where.items()))
        query = Query(rule.table, where, rule.column, arm)
        table = table_holding(self.plan, query, keys=False, values=True)
        if rule.column not in self.plan.outputs[table].values_of(arm):
            return
        columns = self._read(table_of(self.plan, query), self._finished(arm))
        selected = columns.select(rule.column, where)[0]
        run_of_row = columns.run_of_row[selected]
        sizes = np.bincount(run_of_row, minlength=len(columns.runs)).tolist()
        sums = np.bincount(run_of_row, columns.column(rule.column)[selected], len(sizes)).tolist()
        for run, total, size in zip(columns.runs, sums, sizes, strict=True):
            if not size:
                raise RuleError(_no_row(table, self.plan.name_of(*run.key), where) + ".")
            above = rule.above is not None and order(total / size, rule.above) > 0
            if above or (rule.below is not None and order(total / size, rule.below) < 0):
                yield Excluded(run.key, name, f"with {rule.column} {total / size:.6g}")

    def _diverged(self, arm: str) -> list[Excluded]:
        if (rule := self.plan.divergence_rule) is None:
            return []
        found = []
        for run in filter(None, map(self.run_set.runs.get, self._keys(arm))):
            if run.failed:
                found.append(Excluded(run.key, rule, f"which failed ({opening(str(run.manifest['error']))})"))
            elif illegal := illegal_values(self.plan, run.manifest["tables"], declared_only=True):
                found.append(Excluded(run.key, rule, f"with {listing(illegal, 3)}"))
        return found

    @remembered
    def units(self, arm: str) -> tuple[Unit, ...]:
        self._included(arm)
        broken = {excluded.key.unit for excluded in self.excluded(arm)}
        if not (units := tuple(unit for unit in self._planned[arm] if unit not in broken)):
            raise Incomplete(f"the exclusion rules take a run from every {self.plan.unit_name} of {arm}")
        return units

    def _read(self, table: str, keys: tuple[Key, ...]) -> Columns:
        if (table, keys) not in self._stored:
            runs = [self.run_set.runs[key] for key in keys]
            self._stored[table, keys] = Columns(self.plan, self.run_set.name, table, runs)
        return self._stored[table, keys]

    @remembered
    def _columns(self, table: str, arm: str) -> Columns:
        return self._altered.get((table, arm)) or self._read(table, self._included(arm))

    def columns_of(self, query: Query, *, keys: bool = True, values: bool = True) -> Columns:
        """All the rows of the table that a query reads, in its arm. The rest is as for `table_of`."""
        return self._columns(table_of(self.plan, query, keys=keys, values=values), query.arm)

    def altered(self, query: Query, change: Callable[[np.ndarray], np.ndarray]) -> "Data":
        """The same runs and exclusions, with `change` applied to the rows that `query` selects."""
        columns = self.columns_of(query, keys=False)
        selected, column = columns.select(query.column, query.where)[0], columns.column(query.column).copy()
        column[selected] = change(column[selected])
        return self.with_columns(columns.replacing({query.column: column}))

    def with_columns(self, columns: Columns) -> "Data":
        """The same runs and exclusions, with other rows in one table of one arm."""
        other = copy.copy(self)
        other._answers, other._altered = {}, self._altered | {(columns.table, columns.arm): columns}
        return other

    @remembered
    def _gaps_met(self, query: Query) -> np.ndarray:
        """The fingerprints, with their units, of the rows that a query would select if they had a value."""
        columns = self.columns_of(query)
        if not (gaps := columns.gaps(query.column)).any():
            return np.empty(0, int)
        selected = columns.select(query.column, query.where, query.by, gaps)[0]
        return columns.fingerprints(columns.keys, by_unit=True)[selected]

    def _usable(self, columns: Columns, query: Query) -> np.ndarray:
        """Which rows have a value, both here and in all that the query is alongside, under the same unit."""
        usable = ~columns.gaps(query.column)
        for other in query.alongside:
            # A seed's means of two columns go together, whichever rows each has.
            alike = query.over or other.column == query.column
            if alike and table_of(self.plan, other) == columns.table and len(lost := self._gaps_met(other)):
                usable &= ~np.isin(columns.fingerprints(columns.keys, by_unit=True), lost)
        return usable

    @remembered
    def line_up(self, queries: tuple[Query, ...]) -> bool:
        for query in queries if any(len(self._gaps_met(query)) for query in queries) else ():
            columns = self.columns_of(query)
            lost = ~(self._usable(columns, query._replace(alongside=queries)) | columns.gaps(query.column))
            if len(columns.select(query.column, query.where, query.by, lost)[1]):
                return False
        panels = [self.panel(query) for query in queries if query.over]
        return all(panel.has_levels_of(panels[0]) for panel in panels)

    def _levels_held(self, query: Query) -> np.ndarray:
        """The fingerprints of the levels of `query.over` that have a usable row in each cell of theirs."""
        assert query.over
        columns = self.columns_of(query)
        prints, usable = columns.fingerprints(query.over.keys), self._usable(columns, query)
        selected = columns.select(query.column, query.where, query.by, np.ones_like(usable))[0]
        held = np.unique(prints[selected][usable[selected]])
        if usable[selected].all():
            return held
        cells = columns.fingerprints([*query.over.keys, *dict(query.by)], by_unit=query.over.seeds)[selected]
        filled = usable[selected] if query.whole_levels else np.isin(cells, cells[usable[selected]])
        return np.setdiff1d(held, prints[selected][~filled])

    def _selectable(self, columns: Columns, query: Query) -> np.ndarray | None:
        """Which rows a query may select. None for all that have a value."""
        if not (query.alongside or (query.over and columns.gaps(query.column).any())):
            return None
        if not query.over:
            return self._usable(columns, query)
        others = [other._replace(alongside=query.alongside) for other in query.alongside if other.over]
        held = reduce(np.intersect1d, map(self._levels_held, [query, *others]))
        return self._usable(columns, query) & np.isin(columns.fingerprints(query.over.keys), held)

    def _rows_of(
        self, units: Sequence[Unit], columns: Columns, query: Query
    ) -> tuple[Rows, np.ndarray, np.ndarray]:
        """The selected rows of some units, the place of each row's unit, and its flat index along `by`."""
        places = {unit: i for i, unit in enumerate(units)}
        rows, cell = columns.select(query.column, query.where, query.by, self._selectable(columns, query))
        unit_of_run = np.array([places.get(unit, -1) for unit in columns.unit_of_run], np.int32)
        unit_of_row = unit_of_run[columns.run_of_row[rows]]
        if unit_of_run.min() >= 0:
            return rows, unit_of_row, cell
        kept = unit_of_row >= 0
        return np.arange(len(columns.run_of_row))[rows][kept], unit_of_row[kept], cell[kept]

    def _select(self, columns: Columns, query: Query) -> tuple[Rows, np.ndarray, np.ndarray]:
        """The selected rows, the cell (unit, then each `by` key) of each, and the rows in each cell."""
        units = self.units(query.arm)
        selected, unit_of_row, cell = self._rows_of(units, columns, query)
        cell, sizes = _cells(unit_of_row, cell, query.by, len(units))
        if not sizes.all():
            unit, *at = np.argwhere(sizes == 0)[0]
            name = self.plan.name_of(query.arm, units[unit])
            raise self._lack(
                columns, query, _no_row(columns.table, name, query.where + _levels_at(query.by, at))
            )
        return selected, cell, sizes

    def _lack(self, columns: Columns, query: Query, problem: str) -> PreregError:
        """To ask for rows that no run has is a fault of the rule. That they have no value is not."""
        unusable = ~self._usable(columns, query)
        if len(columns.select(query.column, query.where, query.by, unusable)[1]):
            return Incomplete(f"{problem} with a value of {query.column}")
        if query.over and query.alongside:
            arms = listing(dict.fromkeys(other.arm for other in query.alongside))
            return Incomplete(
                f"{arms} have no {query.over.key} in common. `paired=False` takes them for separate samples"
            )
        return RuleError(f"{problem}.")

    @remembered
    def values(self, query: Query) -> np.ndarray:
        columns = self.columns_of(query, keys=False)
        if isinstance(query.column, Statistic):
            selected, unit_of_row, _ = self._select(columns, query)
            inputs = [columns.column(name)[selected] for name in query.column.columns]
            return read_only(pseudo_values(query.column, query.arm, inputs, unit_of_row))
        # Long runs that count whole need no cell for each row, which would cost more than reading them.
        if (
            not (query.keys or query.alongside or self.plan.grid)
            and (sizes := columns.rows_of_run).min() >= LONG
        ):
            means = group_sums(columns.column(query.column), sizes) / sizes
            if not np.isnan(means).any():  # which is a gap
                return read_only(means)
        selected, cell, sizes = self._select(columns, query)
        sums = np.bincount(cell, columns.column(query.column)[selected], sizes.size)
        return read_only(sums.reshape(sizes.shape) / sizes)

    @remembered
    def scale(self, query: Query) -> Scale:
        if isinstance(query.column, Statistic):
            return NUMBERS
        columns, over = self.columns_of(query, keys=False), query.over
        declared = self.plan.outputs[columns.table].kind_of(query.column)
        if declared and not declared.is_trial:
            return Scale(declared, declared=True)
        selected = self._rows_of(self._planned[query.arm], columns, query)[0]
        values = columns.column(query.column)[selected]
        if not (kind := declared or guess_kind(values)).is_trial:
            return NUMBERS
        rows = len(values) // math.prod(len(wanted) for _, wanted in query.by)
        seeds = len(set(columns.unit_of_run))
        units = len(self.panel(query).levels) if over else seeds
        # A seed or a level of the grid has whole runs. A question is a key within a run, or an item.
        whole_runs = self.plan.seeded and (over is None or over.key in self.plan.grid)
        many = whole_runs and rows >= MANY_TRIALS * units * (seeds if over else 1)
        return Scale(kind, declared is not None, single=rows == units, trials=rows // units if many else 1)

    @remembered
    def row_sets(self, query: Query) -> frozenset[RowSet]:
        """The different sets of rows that a query's units have. Over a key, those at each of its levels.

        There are none if the query itself names every row.
        """
        columns, over = self.columns_of(query), query.over
        fixed = {key for key, _ in query.by} | {key for key, wanted in query.where if len(wanted) == 1}
        fixed.update(over.keys if over else ())
        if not (keys := [key for key in self.plan.outputs[columns.table].keys if key not in fixed]):
            return frozenset()
        # Reading the keys of long runs would cost more than the rule itself, so their sizes must do.
        if not (query.keys or self.plan.grid) and columns.rows_of_run.min() >= LONG:
            return frozenset(RowSet(0, size, 0) for size in columns.rows_of_run.tolist())
        if over:
            # Each run counts apart, since one that is excluded takes no rows from the others.
            selected = columns.select(query.column, query.where, query.by)[0]
            owners, placed_by = columns.run_of_row[selected], [*over.keys, *self.plan.grid]
        else:
            selected, owners, _ = self._rows_of(self.units(query.arm), columns, query)
            placed_by = []
        places, prints = columns.fingerprints(placed_by)[selected], columns.fingerprints(keys)[selected]
        in_order = np.argsort(places + owners, kind="stable")
        _, starts, sizes = np.unique((places + owners)[in_order], return_index=True, return_counts=True)
        # A row's fingerprint is a sum over its keys. Unless it is scrambled, rows could swap levels unseen.
        sums = group_sums((prints * (prints >> 32))[in_order], sizes)
        return frozenset(map(RowSet, places[in_order[starts]].tolist(), sizes.tolist(), sums.tolist()))

    @remembered
    def rows(self, query: Query) -> Sequence[np.ndarray]:
        columns = self.columns_of(query)
        selected, _, sizes = self._select(columns, query)
        column = read_only(columns.column(query.column)[selected])
        return tuple(np.split(column, np.cumsum(sizes)[:-1]))

    @remembered
    def levels(self, query: Query) -> tuple[Level, ...]:
        columns = self.columns_of(query, values=False)
        [levels], _ = columns.groups([query.column], self._select(columns, query)[0])
        return tuple(levels)

    @remembered
    def panel(self, query: Query) -> Panel:
        columns, arm, over = self.columns_of(query, keys=False), query.arm, query.over
        assert over
        seeds = self.units(arm) if over.seeds else self._planned[arm]
        selected, seed_of_row, cell = self._rows_of(seeds, columns, query)
        if not len(cell):
            raise self._lack(columns, query, _no_row(columns.table, arm, query.where + query.by))

        # Question 1 of one passage is not question 1 of the next, so a level is known by its cluster too.
        names, place = columns.groups(over.keys, selected)
        levels, clusters = tuple(names[-1]), Counter(names[0])
        sizes = np.array(list(clusters.values()))

        cell, by_seed = _cells(seed_of_row * len(levels) + place, cell, query.by, len(seeds), len(levels))
        rows = by_seed if over.seeds else by_seed.sum(axis=0, keepdims=True)
        if not rows.all():
            seed, level, *at = np.argwhere(rows == 0)[0]
            name = self.plan.name_of(arm, seeds[seed]) if over.seeds else arm
            lacking = tuple((key, (of_key[level],)) for key, of_key in zip(over.keys, names, strict=True))
            raise Incomplete(_no_row(columns.table, name, query.where + lacking + _levels_at(query.by, at)))
        inputs = [columns.column(name)[selected] for name in inputs_of(query.column)]
        if isinstance(query.column, Statistic):
            values = pseudo_values(query.column, arm, inputs, place, sizes)[None]
            if over.seeds:
                of_seeds = pseudo_values(query.column, arm, inputs, seed_of_row)
                values = values + (of_seeds - of_seeds.mean())[:, None]
        else:
            sums = np.bincount(cell, inputs[0], by_seed.size).reshape(by_seed.shape)
            values = sums / np.maximum(by_seed, 1)
            if not over.seeds:
                values = values.sum(axis=0, keepdims=True) / (by_seed > 0).sum(axis=0)
        trials = int(rows.min()) if not isinstance(query.column, Statistic) and all_flags(inputs[0]) else 0
        varied, uneven = seeds if over.seeds else (), bool(rows.min() < rows.max())
        return Panel(read_only(values), varied, levels, tuple(clusters), sizes, trials, uneven)


def _without(keys: Sequence[Key], excluded: list[Excluded]) -> tuple[Key, ...]:
    left_out = {one.key for one in excluded}
    if not (kept := tuple(key for key in keys if key not in left_out)):
        raise Incomplete(f"the exclusion rules leave no run of {keys[0].arm}")
    return kept


def _cells(unit: np.ndarray, along: np.ndarray, by: Filters, *units: int) -> tuple[np.ndarray, np.ndarray]:
    """Each row's cell, from its flat index among `units` and that `along` the keys. And each cell's size."""
    shape = [*units, *(len(wanted) for _, wanted in by)]
    if (cells := math.prod(shape)) > MOST_CELLS:
        raise RuleError(f"{cells:,} cells are over the limit of {MOST_CELLS:,}. Select fewer with `where`.")
    along += unit * math.prod(shape[len(units) :])  # in place, since a table may be long
    return along, np.bincount(along, minlength=cells).reshape(shape)


def _levels_at(by: Filters, places: Sequence[int]) -> Filters:
    return tuple((key, (wanted[place],)) for (key, wanted), place in zip(by, places, strict=True))


def _level_text(level: Level) -> str:
    return number_text(level) if isinstance(level, float) else repr(level)


def _no_row(table: str, runs: str, filters: Filters) -> str:
    asked = " and ".join(f"{key} = {listing(map(_level_text, wanted))}" for key, wanted in filters)
    return f"no row of {table!r} for {runs} has {asked or 'a value'}"
