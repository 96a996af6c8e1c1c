"""What a rule can ask of the runs, and the protocol by which stored and simulated runs answer."""

import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from ..errors import RuleError, listing, suggest
from ..plan.kinds import NUMBER, Kind
from ..plan.schema import StudyPlan, Unit
from .jackknife import Statistic, inputs_of

Level = str | float
Filters = tuple[tuple[str, tuple[Level, ...]], ...]
"""Pairs of a key column and the levels wanted of it."""
MANY_TRIALS = 20
"""A run's mean of this many flags or grades is a measurement, as an accuracy is, and no longer one trial."""


class Over(NamedTuple):
    """What a claim generalises over, where that is not the plan's seeds or items alone."""

    key: str
    clusters: str | None = None
    seeds: bool = False
    """Whether the plan's seeds or items vary too."""

    @property
    def keys(self) -> tuple[str, ...]:
        return (self.key,) if self.clusters is None else (self.clusters, self.key)


class Query(NamedTuple):
    table: str | None
    where: Filters
    column: str
    arm: str
    by: Filters = ()
    over: Over | None = None
    alongside: tuple["Query", ...] = ()
    """What it is compared or combined with. Rows and levels that one of those lacks are left out."""
    apart: bool = False
    """Whether the rule takes its levels for a sample of their own, which other arms need not share."""
    whole_levels: bool = False
    """Whether a level is left out if any of its rows has no value."""

    @property
    def keys(self) -> list[str]:
        """The key columns that it names."""
        named = [key for key, _ in self.where + self.by]
        return [*named, *self.over.keys] if self.over else named


class Scale(NamedTuple):
    """What kind of number each unit of a sample has."""

    kind: Kind
    declared: bool = False
    """Whether the plan names the kind."""
    single: bool = False
    """Whether each unit is one row."""
    trials: int = 1
    """How many independent trials a unit counts as. A question counts as one, however often it is asked."""
    open_ended: bool = False
    """Whether other units could lie outside the kind's range, as where a function mixes flags with scores."""

    @property
    def ends(self) -> tuple[float, float]:
        return self.kind.lowest, self.kind.highest


NUMBERS = Scale(NUMBER)


class Panel(NamedTuple):
    """One arm's values at each level of the key that a claim is over."""

    values: np.ndarray
    """Seeds × levels, and an axis for each key in `by`. Unless the seeds vary, one row holds their mean."""
    seeds: tuple[Unit, ...]
    """Empty unless the seeds vary."""
    levels: tuple[Level, ...]
    """Cluster by cluster. Two clusters may each have a level of one name."""
    clusters: tuple[Level, ...]
    """With no clusters, each level is one."""
    sizes: np.ndarray
    """The number of levels in each cluster."""
    trials: int = 0
    """If every row is 0 or 1, the fewest rows behind one value. Otherwise 0."""
    uneven: bool = False
    """Whether some values have more rows behind them than others."""

    def has_levels_of(self, other: "Panel") -> bool:
        """Whether two panels have the same levels, in the same order and clusters."""
        same_names = (self.levels, self.clusters) == (other.levels, other.clusters)
        return same_names and np.array_equal(self.sizes, other.sizes)

    def take(self, places: np.ndarray) -> "Panel":
        """The clusters at these places, which may repeat, under the names 0, 1 and so on."""
        sizes, ends = self.sizes[places], np.cumsum(self.sizes)[places]
        columns = np.repeat(ends - np.cumsum(sizes), sizes) + np.arange(sizes.sum())
        levels: list[Level] = []
        for start, end in zip((ends - sizes).tolist(), ends.tolist(), strict=True):
            levels += self.levels[start:end]
        return self._replace(
            values=self.values.take(columns, axis=1),
            levels=tuple(levels),
            clusters=tuple(range(len(places))),
            sizes=sizes,
        )


def filtered(column: str, where: Filters) -> str:
    """A column with its filters, as a label."""
    keys = ", ".join(f"{key}={'|'.join(map(str, wanted))}" for key, wanted in where)
    return f"{column} [{keys}]" if keys else column


class Arrays(Protocol):
    """What `Runs` reads: the stored runs, or a resampling of them. Units are an array's first axis."""

    @property
    def plan(self) -> StudyPlan: ...

    def units(self, arm: str) -> tuple[Unit, ...]: ...

    def values(self, query: Query) -> np.ndarray:
        """Each unit's mean over the selected rows, with one more axis for each key in `query.by`."""

    def rows(self, query: Query) -> Sequence[np.ndarray]:
        """Each unit's selected rows, in the order of their keys."""

    def levels(self, query: Query) -> tuple[Level, ...]:
        """The values, sorted, that the key `query.column` takes in the selected rows."""

    def panel(self, query: Query) -> Panel:
        """The means of the selected rows at each level of `query.over`."""

    def scale(self, query: Query) -> Scale: ...

    def line_up(self, queries: tuple[Query, ...]) -> bool:
        """Whether each would keep all its rows if it were asked `alongside` the others."""


class Relay:
    """Answers as `base` does. Each subclass changes some of the answers."""

    def __init__(self, base: Arrays) -> None:
        self.base, self.plan = base, base.plan

    def units(self, arm: str) -> tuple[Any, ...]:
        return self.base.units(arm)

    def values(self, query: Query) -> np.ndarray:
        return self.base.values(query)

    def rows(self, query: Query) -> Sequence[np.ndarray]:
        return self.base.rows(query)

    def levels(self, query: Query) -> tuple[Level, ...]:
        return self.base.levels(query)

    def panel(self, query: Query) -> Panel:
        return self.base.panel(query)

    def scale(self, query: Query) -> Scale:
        return self.base.scale(query)

    def line_up(self, queries: tuple[Query, ...]) -> bool:
        return self.base.line_up(queries)


class Shift(NamedTuple):
    """An amount to add to some values, and the range to which they are then cut."""

    amount: float | np.ndarray
    """An array lines up with values that have their units or levels as the first axis."""
    lowest: float = -math.inf
    highest: float = math.inf

    def of(self, values: np.ndarray) -> np.ndarray:
        return (values + self.amount).clip(self.lowest, self.highest)


class Shifted(Relay):
    """The same runs, with what some queries give shifted."""

    def __init__(self, base: Arrays, shifts: Mapping[Query, Shift]) -> None:
        super().__init__(base)
        self._shifts = shifts

    def values(self, query: Query) -> np.ndarray:
        values = self.base.values(query)
        return self._shifts[query].of(values) if query in self._shifts else values

    def rows(self, query: Query) -> Sequence[np.ndarray]:
        runs = self.base.rows(query)
        if (shift := self._shifts.get(query)) is None:
            return runs
        amounts = np.broadcast_to(shift.amount, len(runs))
        return [shift._replace(amount=amount).of(run) for run, amount in zip(runs, amounts, strict=True)]

    def panel(self, query: Query) -> Panel:
        panel = self.base.panel(query)
        if (shift := self._shifts.get(query)) is None:
            return panel
        values = shift.of(panel.values.swapaxes(0, 1)).swapaxes(0, 1)
        return panel._replace(values=values, trials=0 if np.any(shift.amount) else panel.trials)


def require_arm(arms: Collection[str], arm: str, owner: str = "the plan") -> None:
    if arm not in arms:
        raise RuleError(f"{owner} has no arm {arm!r}. {suggest(arm, arms)}")


def table_holding(plan: StudyPlan, query: Query, *, keys: bool, values: bool) -> str:
    """The table that has the query's column, among its key columns, its value columns, or either."""
    outputs = plan.outputs
    if query.table is not None and query.table not in outputs:
        raise RuleError(f"the plan has no table {query.table!r}. {suggest(query.table, outputs)}")
    tables = {name: table for name, table in outputs.items() if query.table in (None, name)}
    row_keys = set(query.keys) - set(plan.grid)
    if keys and query.column in plan.grid:  # every table has it, so any will do that has the other keys
        return max(
            tables,
            key=lambda name: (row_keys <= set(tables[name].keys), bool(tables[name].values_of(query.arm))),
        )
    holders = []
    if values:
        holders = sorted(name for name, table in tables.items() if query.column in table.values)
    if keys and not holders:
        holders = sorted(name for name, table in tables.items() if query.column in table.keys)
    if not holders:
        known = [column for table in tables.values() for column in (table.values if values else table.keys)]
        if keys:
            known += [*plan.grid, *(key for table in tables.values() for key in table.keys)]
        kind = "value" if values else "key"
        hint = suggest(query.column, dict.fromkeys(known))
        raise RuleError(f"the plan has no {kind} column {query.column!r} there. {hint}")
    if len(holders) == 1:
        return holders[0]
    # `runs.mean("eem", ...)` means the one-row table, though a learning curve has that column too.
    plain = [name for name in holders if not outputs[name].keys]
    if len(plain) != 1 or row_keys:
        raise RuleError(f"{listing(holders)} all have {query.column!r}. Pick one with `runs.table(...)`.")
    return plain[0]


def table_of(plan: StudyPlan, query: Query, *, keys: bool = False, values: bool = True) -> str:
    """The table that a query reads, provided that the plan has every name in it."""
    if isinstance(query.column, Statistic):
        return _table_of_statistic(plan, query)
    table = table_holding(plan, query, keys=keys, values=values)
    require_arm(plan.arms, query.arm)
    spec = plan.outputs[table]
    measured, known_keys = spec.values_of(query.arm), [*spec.keys, *plan.grid]
    if not measured or query.column not in (*measured, *known_keys):
        raise RuleError(f"the plan gives the arm {query.arm} no {query.column!r} in the table {table!r}.")
    for key in query.keys:
        if key not in known_keys:
            raise RuleError(f"the table {table!r} has no key column {key!r}. {suggest(key, known_keys)}")
    return table


def _table_of_statistic(plan: StudyPlan, query: Query) -> str:
    names = inputs_of(query.column)
    held = {name: {*spec.values, *spec.keys, *plan.grid} for name, spec in plan.outputs.items()}
    having = [table for table, columns in held.items() if columns.issuperset(names)]
    # It goes by the first column that is no key, which is also where a misspelt name is best pointed out.
    keys = {*plan.grid, *(key for spec in plan.outputs.values() for key in spec.keys)}
    first = next((name for name in names if name not in keys), names[0])
    named = query.table or (having[0] if len(having) == 1 else None)
    table = table_of(plan, query._replace(table=named, column=first))
    for name in names:
        table_of(plan, query._replace(table=table, column=name), keys=True)
    return table


def all_flags(values: np.ndarray) -> bool:
    """Whether every value is 0 or 1."""
    return bool(((values == 0) | (values == 1)).all())


def group_sums(values: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Sums along the first axis, within groups of these sizes that lie end to end."""
    return np.add.reduceat(values, np.cumsum(sizes) - sizes)
