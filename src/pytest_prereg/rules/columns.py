"""One table of one arm: the rows of its runs end to end, as arrays."""

import copy
import math
from collections.abc import Mapping, Sequence
from functools import cached_property, reduce

import numpy as np

from ..errors import Incomplete, RuleError, listing, suggest
from ..plan.schema import StudyPlan, Unit
from ..storage import cells
from ..storage.runs import StoredRun
from .arrays import Filters, Level
from .jackknife import inputs_of

Rows = np.ndarray | slice
"""An index into a column."""


def read_only(array: np.ndarray) -> np.ndarray:
    array.flags.writeable = False
    return array


class Columns:
    """Each column is read when it is first asked for. The factors of a grid are key columns too.

    A gap, where a row has no value, is NaN unless the plan's `missing` gives it one. A NaN that a run logged
    is refused.
    """

    def __init__(self, plan: StudyPlan, run_set: str, table: str, runs: Sequence[StoredRun]) -> None:
        self.plan, self.run_set, self.table, self.runs = plan, run_set, table, runs
        self.arm = runs[0].key.arm
        if lacking := [run for run in runs if table not in run.tables]:
            raise Incomplete(f"{run_set} has no table {table!r} for {self._named(lacking)}")
        self._summaries = [run.manifest["tables"][table] for run in runs]
        self.rows_of_run = np.array([summary["rows"] for summary in self._summaries])
        self.unit_of_run = [run.key.unit for run in runs]
        self.parsed: dict[str, np.ndarray] = {}
        self.defaulted: dict[str, np.ndarray] = {}
        """For each column that has been read and has a `missing` value: which rows were given it."""
        self._codes: dict[str, tuple[dict[Level, int], np.ndarray]] = {}

    @cached_property
    def run_of_row(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.runs), dtype=np.int32), self.rows_of_run)

    def _named(self, runs: Sequence[StoredRun]) -> str:
        units = dict.fromkeys(repr(run.key.unit) for run in runs)
        return f"{self.arm} {self.plan.unit_name} {listing(units)}"

    def column(self, name: str) -> np.ndarray:
        if name not in self.parsed:
            self.parsed[name] = read_only(self._factor(name) if name in self.plan.grid else self._parse(name))
        return self.parsed[name]

    def _factor(self, name: str) -> np.ndarray:
        levels = [dict(run.key.levels)[name] for run in self.runs]
        return np.array(levels, dtype=object if isinstance(levels[0], str) else float)[self.run_of_row]

    def _parse(self, name: str) -> np.ndarray:
        table, spec = self.table, self.plan.outputs[self.table]
        stored = zip(self.runs, self._summaries, strict=True)
        if lacking := [run for run, summary in stored if name not in summary["columns"]]:
            raise Incomplete(f"{self.run_set} has no column {name!r} in {table!r} for {self._named(lacking)}")
        allowed = {"+inf"} if name in spec.infinite else set()
        if any(set(summary.get("not_finite", {}).get(name, ())) - allowed for summary in self._summaries):
            raise RuleError(
                f"{table}.{name} of {self.arm} holds a NaN or an infinity that the plan does not allow."
            )
        is_text = spec.keys.get(name) == "text"
        read = cells.texts if is_text else cells.numbers
        # Filled run by run, so that only one run's file is in memory at a time.
        column, start = np.empty(self.rows_of_run.sum(), object if is_text else float), 0
        for run, summary in zip(self.runs, self._summaries, strict=True):
            try:
                column[start : start + summary["rows"]] = read(run.tables[table], summary, name)
            except ValueError:
                raise RuleError(
                    f"{table}.{name} was stored as text, and the plan now has it as a number."
                ) from None
            start += summary["rows"]
        if name in spec.missing:
            self.defaulted[name] = np.isnan(column)
            column[self.defaulted[name]] = spec.missing[name]
        # The kind may have been declared or changed since the runs were stored.
        if (kind := spec.kind_of(name)) and math.isfinite(kind.lowest):
            for value in filter(kind.contradicts, np.unique(column).tolist()):
                run = self.runs[self.run_of_row[np.argmax(column == value)]]
                raise RuleError(
                    f"{table}.{name} is {value:g} for {self._named([run])}, and the plan declares "
                    f"{kind.words}."
                )
        return column

    @cached_property
    def _has_a_value(self) -> np.ndarray:
        """For each row, whether any of its columns was scored."""
        if not any("unscored" in summary for summary in self._summaries):
            return np.ones(len(self.run_of_row), bool)
        stored = set.intersection(*(set(summary["columns"]) for summary in self._summaries))
        names = stored.intersection(self.plan.outputs[self.table].values)
        return np.any([~np.isnan(self.column(name)) for name in names], axis=0)

    def gaps(self, column: str) -> np.ndarray:
        """For each row, whether it lacks a value of the column, or of any that a statistic reads."""
        values = self.plan.outputs[self.table].values
        if measured := [name for name in inputs_of(column) if name in values]:
            return reduce(np.logical_or, (np.isnan(self.column(name)) for name in measured))
        return ~self._has_a_value

    @property
    def keys(self) -> list[str]:
        return [*self.plan.grid, *self.plan.outputs[self.table].keys]

    def fingerprints(self, keys: Sequence[str], *, by_unit: bool = False) -> np.ndarray:
        """A number for each row, which rows of any arm share if they have the same levels of these keys."""
        units = np.array([hash(repr(unit)) if by_unit else 0 for unit in self.unit_of_run])
        prints = units[self.run_of_row]
        for key in keys:
            levels, codes = self.codes(key)
            prints = prints + np.array([hash(repr((key, level))) for level in levels])[codes]
        return prints

    def replacing(self, changed: Mapping[str, np.ndarray]) -> "Columns":
        """The same rows, with other values in some columns."""
        other = copy.copy(self)
        other.parsed = self.parsed | {name: read_only(column) for name, column in changed.items()}
        return other

    def extended(self, unit: Unit, keys: Mapping[str, np.ndarray], values: Sequence[str]) -> "Columns":
        """The keys and some value columns, with further rows of a unit. These have keys and no values."""
        added = len(next(iter(keys.values())))
        blank = dict.fromkeys(values, np.full(added, np.nan)) | dict(keys)
        other = self.replacing({name: np.append(self.column(name), more) for name, more in blank.items()})
        other.run_of_row = np.append(self.run_of_row, np.full(added, len(self.unit_of_run), np.int32))
        other.unit_of_run, other._codes = [*self.unit_of_run, unit], {}
        return other

    def codes(self, key: str) -> tuple[dict[Level, int], np.ndarray]:
        """A key's levels, numbered in sorted order, and each row's number."""
        if key not in self._codes:
            column = self.column(key)
            if column.dtype == object:  # numpy would sort all the rows' texts, one comparison at a time
                texts = column.tolist()
                levels = {level: i for i, level in enumerate(sorted(set(texts)))}
                codes = np.fromiter(map(levels.__getitem__, texts), np.int32, len(texts))
            else:
                distinct = np.unique(column)
                levels = {level: i for i, level in enumerate(distinct.tolist())}
                codes = distinct.searchsorted(column).astype(np.int32)
            self._codes[key] = levels, codes
        return self._codes[key]

    def _positions(self, key: str, wanted: tuple[Level, ...]) -> np.ndarray:
        """Where each row's level stands in `wanted`, or -1."""
        levels, codes = self.codes(key)
        if len(set(wanted)) < len(wanted) or not wanted:
            raise RuleError(f"the levels asked of {key} must be distinct, and one at least: {wanted!r:.80}.")
        position = np.full(len(levels), -1, np.int32)
        for i, level in enumerate(wanted):
            if level not in levels:
                raise RuleError(
                    f"no row of {self.table!r} for {self.arm} has {key} = {level!r}. {suggest(level, levels)}"
                )
            position[levels[level]] = i
        return position[codes]

    def select(
        self, column: str, where: Filters, by: Filters = (), among: np.ndarray | None = None
    ) -> tuple[Rows, np.ndarray]:
        """The rows that are selected, and the flat index of each among the combinations of `by`'s levels.

        `among` says which rows may be. By default they are those that have a value of the column.
        """
        selected = ~self.gaps(column) if among is None else among.copy()
        positions = [self._positions(key, wanted) for key, wanted in by]
        for position in (*positions, *(self._positions(key, wanted) for key, wanted in where)):
            selected &= position >= 0
        rows = slice(None) if selected.all() else np.flatnonzero(selected)  # a slice copies no column
        cell = np.zeros(np.count_nonzero(selected), int)
        for position, (_, wanted) in zip(positions, by, strict=True):
            cell = cell * len(wanted) + position[rows]
        return rows, cell
