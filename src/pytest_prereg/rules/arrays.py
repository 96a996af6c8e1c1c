"""A run set's tables as arrays. Every answer is kept, so a rule that is called again reads nothing again."""

from collections.abc import Callable, Collection, Sequence
from functools import cached_property, wraps
from itertools import product
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from ..errors import Incomplete, PreregError, RuleError, listing, suggest
from ..plan.schema import Key, StudyPlan, Unit
from ..storage.runs import StoredRun
from ..storage.runsets import RunSet
from ..storage.tables import decode, illegal_values
from .figure import order

Level = str | float
Filters = tuple[tuple[str, tuple[Level, ...]], ...]
"""Pairs of a key column and the levels wanted of it."""


class Query(NamedTuple):
    table: str | None
    where: Filters
    column: str
    arm: str
    by: Filters = ()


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


Source = Arrays


class Excluded(NamedTuple):
    key: Key
    rule: str
    why: str


_Method = TypeVar("_Method", bound=Callable[..., Any])


def _kept(method: _Method) -> _Method:
    @wraps(method)
    def keeping(self: Any, *arguments: Any) -> Any:
        key = (method, arguments)
        try:
            return self._answers[key]
        except KeyError:
            answer = self._answers[key] = method(self, *arguments)
            return answer

    return keeping  # type: ignore[return-value]


def _read_only(array: np.ndarray) -> np.ndarray:
    array.flags.writeable = False
    return array


def require_arm(arms: Collection[str], arm: str, owner: str = "the plan") -> None:
    if arm not in arms:
        raise RuleError(f"{owner} has no arm {arm!r}. {suggest(arm, arms)}")


def _holder(plan: StudyPlan, query: Query, *, keys: bool, values: bool) -> str:
    """The table that has the query's column, among its key columns, its value columns, or either."""
    outputs = plan.outputs
    if query.table is not None and query.table not in outputs:
        raise RuleError(f"the plan has no table {query.table!r}. {suggest(query.table, outputs)}")
    tables = {name: table for name, table in outputs.items() if query.table in (None, name)}
    kinds = [{name: table.values for name, table in tables.items()}] * values
    kinds += [{name: list(table.keys) for name, table in tables.items()}] * keys
    found = (sorted(name for name, own in columns.items() if query.column in own) for columns in kinds)
    if not (holders := next(filter(None, found), None)):
        known = {column: 0 for columns in kinds for own in columns.values() for column in own}
        kind = "value" if values else "key"
        raise RuleError(
            f"the plan has no {kind} column {query.column!r} there. {suggest(query.column, known)}"
        )
    if len(holders) == 1:
        return holders[0]
    # `runs.mean("eem", ...)` means the one-row table, though a learning curve has that column too.
    plain = [name for name in holders if not outputs[name].keys]
    if len(plain) != 1 or query.where or query.by:
        raise RuleError(f"{listing(holders)} all have {query.column!r}. Pick one with `runs.table(...)`.")
    return plain[0]


def table_of(plan: StudyPlan, query: Query, *, keys: bool = False, values: bool = True) -> str:
    """The table that a query reads, provided that the plan has every name in it."""
    table = _holder(plan, query, keys=keys, values=values)
    require_arm(plan.arms, query.arm)
    spec = plan.outputs[table]
    if not (own := spec.values_of(query.arm)) or query.column not in (*own, *spec.keys):
        raise RuleError(f"the plan gives the arm {query.arm} no {query.column!r} in the table {table!r}.")
    for key, _ in query.where + query.by:
        if key not in spec.keys:
            raise RuleError(f"the table {table!r} has no key column {key!r}. {suggest(key, spec.keys)}")
    return table


class Data:
    """The stored runs of one set, as `plan` describes them. By default that is the plan in force."""

    def __init__(self, run_set: RunSet, plan: StudyPlan | None = None, *, exclude: bool = True) -> None:
        self.run_set = run_set
        self.plan = plan or run_set.plan
        self.exclude = exclude
        self._planned = (plan.units_of(run_set.name) if plan else {}) or run_set.units
        self._answers: dict[Any, Any] = {}

    @_kept
    def _runs(self, arm: str) -> list[StoredRun]:
        plan, run_set = self.plan, self.run_set
        require_arm(plan.arms, arm)
        if arm not in self._planned:
            raise Incomplete(f"{run_set.name} has no runs of {arm}")
        if run_set.registered and plan is not run_set.plan:
            settings = plan.settings_of(run_set.name, arm)
            if any(
                run.manifest["settings"] != settings for run in run_set.counted if run.manifest["arm"] == arm
            ):
                raise Incomplete(f"the runs of {arm} have other settings than that plan")
        if missing := [repr(unit) for unit in self._planned[arm] if Key(arm, unit) not in run_set.runs]:
            raise Incomplete(f"{run_set.name} lacks {arm} {plan.unit_name} {listing(missing)}")
        left_out = {excluded.key.unit for excluded in self.excluded(arm)}
        if not (
            runs := [run_set.runs[Key(arm, unit)] for unit in self._planned[arm] if unit not in left_out]
        ):
            raise Incomplete(f"the exclusion rules leave no run of {arm}")
        return runs

    @cached_property
    def _unexcluded(self) -> "Data":
        """All the runs that have values to judge."""
        return Data(self.run_set, self.plan, exclude=False)

    @_kept
    def excluded(self, arm: str) -> list[Excluded]:
        """The runs of an arm that the plan's exclusion rules leave out."""
        found = self._diverged(arm)
        for name, rule in sorted(self.plan.exclusions.items()) if self.exclude else ():
            if rule.column is None:
                continue
            where = tuple((key, (level,)) for key, level in sorted(rule.where.items()))
            query = Query(rule.table, where, rule.column, arm)
            table = _holder(self.plan, query, keys=False, values=True)
            if rule.column not in self.plan.outputs[table].values_of(arm):
                continue
            try:
                values = self._unexcluded.values(query).tolist()
            except PreregError as error:
                raise type(error)(f"for the exclusion rule {name!r}, {error}") from None
            for unit, value in zip(self._unexcluded.units(arm), values, strict=True):
                above = rule.above is not None and order(value, rule.above) > 0
                if above or (rule.below is not None and order(value, rule.below) < 0):
                    found.append(Excluded(Key(arm, unit), name, f"with {rule.column} {value:.6g}"))
        return found

    def _diverged(self, arm: str) -> list[Excluded]:
        if (rule := self.plan.divergence_rule) is None:
            return []
        found = []
        for run in filter(None, (self.run_set.runs.get(Key(arm, unit)) for unit in self._planned[arm])):
            if run.failed:
                found.append(Excluded(run.key, rule, f"which failed ({run.manifest['error']:.80})"))
            elif illegal := illegal_values(self.plan, run.manifest["tables"], declared_only=True):
                found.append(Excluded(run.key, rule, f"with {listing(illegal, 3)}"))
        return found

    @_kept
    def units(self, arm: str) -> tuple[Unit, ...]:
        return tuple(run.manifest["unit"] for run in self._runs(arm))

    @_kept
    def _cells(self, table: str, arm: str) -> tuple[np.ndarray, dict[str, list[str]]]:
        """An arm's rows end to end: the index of each row's unit, and the text of each column."""
        runs = self._runs(arm)
        if lacking := [repr(run.manifest["unit"]) for run in runs if table not in run.tables]:
            name = f"{arm} {self.plan.unit_name} {listing(lacking)}"
            raise Incomplete(f"{self.run_set.name} has no table {table!r} for {name}")
        columns: dict[str, list[str]] = {}
        sizes = []
        for run in runs:
            summary = run.manifest["tables"][table]
            sizes.append(summary["rows"])
            for name, cells in decode(run.tables[table], summary).items():
                columns.setdefault(name, []).extend(cells)
        return np.repeat(np.arange(len(runs)), sizes), columns

    @_kept
    def _column(self, table: str, arm: str, column: str) -> np.ndarray:
        owner, columns = self._cells(table, arm)
        if len(columns.get(column, ())) != len(owner):
            lacking = (
                repr(r.manifest["unit"])
                for r in self._runs(arm)
                if column not in r.manifest["tables"][table]["columns"]
            )
            name = f"{arm} {self.plan.unit_name} {listing(lacking)}"
            raise Incomplete(f"{self.run_set.name} has no column {column!r} in {table!r} for {name}")
        spec = self.plan.outputs[table]
        if spec.keys.get(column) == "text":
            return np.array(columns[column], dtype=object)
        try:
            numbers = np.array(columns[column], dtype=float)
        except ValueError:
            raise RuleError(
                f"{table}.{column} was stored as text, and the plan now has it as a number."
            ) from None
        if not (np.isfinite(numbers) | ((numbers == np.inf) & (column in spec.infinite))).all():
            raise RuleError(
                f"{table}.{column} of {arm} holds a NaN or an infinity that the plan does not allow."
            )
        return numbers

    @_kept
    def _codes(self, table: str, arm: str, key: str) -> tuple[dict[Level, int], np.ndarray]:
        """A key's levels, numbered in sorted order, and each row's number."""
        cells = self._column(table, arm, key).tolist()
        levels = {level: i for i, level in enumerate(sorted(set(cells)))}
        return levels, np.fromiter(map(levels.__getitem__, cells), int, len(cells))

    def _positions(self, table: str, arm: str, key: str, wanted: tuple[Level, ...]) -> np.ndarray:
        """Where each row's level stands in `wanted`, or -1."""
        levels, codes = self._codes(table, arm, key)
        if len(set(wanted)) < len(wanted) or not wanted:
            raise RuleError(f"the levels asked of {key} must be distinct, and one at least: {wanted!r:.80}.")
        position = np.full(len(levels), -1)
        for i, level in enumerate(wanted):
            if level not in levels:
                raise RuleError(
                    f"no row of {table!r} for {arm} has {key} = {level!r}. {suggest(level, levels)}"
                )
            position[levels[level]] = i
        return position[codes]

    def _select(self, table: str, query: Query) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The selected rows, the cell (unit, then each `by` key) of each, and the rows in each cell."""
        arm = query.arm
        cell = self._cells(table, arm)[0]
        selected = np.ones(len(cell), bool)
        for key, wanted in query.where:
            selected &= self._positions(table, arm, key, wanted) >= 0
        for key, wanted in query.by:
            position = self._positions(table, arm, key, wanted)
            selected &= position >= 0
            cell = cell * len(wanted) + position
        axes = [self.units(arm), *(wanted for _, wanted in query.by)]
        shape = [len(axis) for axis in axes]
        sizes = np.bincount(cell[selected], minlength=int(np.prod(shape)))
        if not sizes.all():
            unit, *levels = next(at for at, size in zip(product(*axes), sizes, strict=True) if not size)
            asked = [f"{key} = {listing(map(repr, wanted))}" for key, wanted in query.where]
            asked += [f"{key} = {level!r}" for (key, _), level in zip(query.by, levels, strict=True)]
            name = self.plan.name_of(arm, unit)  # type: ignore[arg-type]
            raise RuleError(f"no row of {table!r} for {name} has {' and '.join(asked)}.")
        return selected, cell[selected], sizes.reshape(shape)

    @_kept
    def values(self, query: Query) -> np.ndarray:
        table = table_of(self.plan, query)
        selected, cell, sizes = self._select(table, query)
        sums = np.bincount(cell, self._column(table, query.arm, query.column)[selected], sizes.size)
        return _read_only(sums.reshape(sizes.shape) / sizes)

    @_kept
    def rows(self, query: Query) -> Sequence[np.ndarray]:
        table = table_of(self.plan, query, keys=True)
        selected, _, sizes = self._select(table, query)
        column = _read_only(self._column(table, query.arm, query.column)[selected])
        return tuple(np.split(column, np.cumsum(sizes)[:-1]))

    @_kept
    def levels(self, query: Query) -> tuple[Level, ...]:
        table = table_of(self.plan, query, keys=True, values=False)
        selected = self._select(table, query)[0]
        return tuple(sorted(set(self._column(table, query.arm, query.column)[selected].tolist())))
