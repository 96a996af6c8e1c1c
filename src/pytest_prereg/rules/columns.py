"""One table of one arm: the rows of its runs end to end, as arrays."""

import copy
import math
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property, reduce
from typing import Any

import numpy as np

from ..errors import Incomplete, RuleError, listing, suggest
from ..plan.schema import StudyPlan, Unit
from ..storage import cells
from ..storage.encoding import contradiction
from ..storage.runs import StoredRun
from ..storage.tables import Output
from .arrays import Filters, Level
from .jackknife import inputs_of

Rows = np.ndarray | slice
"""An index into a column."""


def read_only(array: np.ndarray) -> np.ndarray:
    array.flags.writeable = False
    return array


def _as_array(levels: Sequence[Any]) -> np.ndarray:
    return np.array(levels, dtype=object if isinstance(levels[0], str) else float)


def _numbered(levels: Sequence[Level]) -> dict[Level, int]:
    """Arms then share one object for each text, which makes their levels quick to compare."""
    shared = map(sys.intern, levels) if levels and type(levels[0]) is str else levels  # type: ignore[arg-type]
    return {level: place for place, level in enumerate(shared)}


class Columns:
    """Each column is read when it is first asked for. The factors of a grid are key columns too.

    A gap, where a row has no value, is NaN unless the plan's `missing` gives it one. A NaN that a run logged
    is refused.
    """

    def __init__(self, plan: StudyPlan, run_set: str, table: str, runs: Sequence[StoredRun]) -> None:
        self.plan, self.run_set, self.table, self.runs = plan, run_set, table, runs
        self.arm, self._spec = runs[0].key.arm, plan.outputs[table]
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
            if name in self.keys:
                levels, codes = self.codes(name)
                self.parsed[name] = read_only(_as_array(list(levels))[codes])
            else:
                self.parsed[name] = read_only(self._values(name))
        return self.parsed[name]

    def codes(self, key: str) -> tuple[dict[Level, int], np.ndarray]:
        """A key's levels, numbered in sorted order, and each row's number."""
        if key not in self._codes:
            if key in self.plan.grid:
                of_runs = _as_array([dict(run.key.levels)[key] for run in self.runs])
                distinct, places = np.unique(of_runs, return_inverse=True)
                levels, codes = distinct.tolist(), np.repeat(places.astype(np.int32), self.rows_of_run)
            else:
                with self._reading(key) as tables:
                    levels, codes = cells.key_codes(tables, key, as_text=self._spec.keys[key] == "text")
            self._codes[key] = _numbered(levels), codes
        return self._codes[key]

    @contextmanager
    def _reading(self, name: str) -> Iterator[Iterator[Output]]:
        """The runs' tables, one after the other, so that only one file is in memory at a time."""
        table, stored = self.table, list(zip(self.runs, self._summaries, strict=True))
        if lacking := [run for run, summary in stored if name not in summary["columns"]]:
            raise Incomplete(f"{self.run_set} has no column {name!r} in {table!r} for {self._named(lacking)}")
        try:
            yield (Output(run.tables[table], summary) for run, summary in stored)
        except ValueError:
            raise RuleError(
                f"{table}.{name} was stored as text, and the plan now has it as a number."
            ) from None

    def _values(self, name: str) -> np.ndarray:
        spec, label = self._spec, f"{self.table}.{name}"
        allowed = {"+inf"} if name in spec.infinite else set()
        column, start = np.empty(self.rows_of_run.sum()), 0
        with self._reading(name) as tables:
            for content, summary in tables:
                if set(summary.get("not_finite", {}).get(name, ())) - allowed:
                    raise RuleError(
                        f"{label} of {self.arm} holds a NaN or an infinity that the plan does not allow."
                    )
                column[start : start + summary["rows"]] = cells.numbers(content, summary, name)
                start += summary["rows"]
        if name in spec.missing:
            self.defaulted[name] = np.isnan(column)
            column[self.defaulted[name]] = spec.missing[name]
        # The kind may have been declared or changed since the runs were stored.
        if (kind := spec.kind_of(name)) and (row := contradiction(kind, column)) is not None:
            run = self._named([self.runs[self.run_of_row[row]]])
            raise RuleError(f"{label} is {column[row]:g} for {run}, and the plan declares {kind.words}.")
        return column

    @cached_property
    def _has_a_value(self) -> np.ndarray:
        """For each row, whether any of its columns was scored."""
        if not any("unscored" in summary for summary in self._summaries):
            return np.ones(len(self.run_of_row), bool)
        stored = set.intersection(*(set(summary["columns"]) for summary in self._summaries))
        names = stored.intersection(self._spec.values)
        return np.any([~np.isnan(self.column(name)) for name in names], axis=0)

    def gaps(self, column: str) -> np.ndarray:
        """For each row, whether it lacks a value of the column, or of any that a statistic reads."""
        values = self._spec.values
        if measured := [name for name in inputs_of(column) if name in values]:
            return reduce(np.logical_or, (np.isnan(self.column(name)) for name in measured))
        return ~self._has_a_value

    @property
    def keys(self) -> list[str]:
        return [*self.plan.grid, *self._spec.keys]

    def fingerprints(self, keys: Sequence[str], *, by_unit: bool = False) -> np.ndarray:
        """A number for each row, which rows of any arm share if they have the same levels of these keys."""
        units = np.array([hash(repr(unit)) if by_unit else 0 for unit in self.unit_of_run])
        prints = units[self.run_of_row]
        for key in keys:
            levels, codes = self.codes(key)
            prints = prints + np.array([hash(repr((key, level))) for level in levels])[codes]
        return prints

    def groups(self, keys: Sequence[str], rows: Rows) -> tuple[list[list[Level]], np.ndarray]:
        """The sorted combinations of some keys in these rows, key by key, and each row's place among them."""
        levels, codes = zip(*map(self.codes, keys), strict=True)
        shape = list(map(len, levels))
        flat = np.ravel_multi_index([one[rows] for one in codes], shape) if keys[1:] else codes[0][rows]
        if math.prod(shape) > 4 * len(flat):
            found, places = np.unique(flat, return_inverse=True)
        else:  # to mark them is ten times as fast as to sort them
            present = np.zeros(math.prod(shape), bool)
            present[flat] = True
            found, places = np.flatnonzero(present), flat if present.all() else (np.cumsum(present) - 1)[flat]
        pairs = zip(levels, np.unravel_index(found, shape), strict=True)
        return [list(map(list(named).__getitem__, at.tolist())) for named, at in pairs], places

    def replacing(self, changed: Mapping[str, np.ndarray]) -> "Columns":
        """The same rows, with other values in some columns."""
        other = copy.copy(self)
        other.parsed = self.parsed | {name: read_only(column) for name, column in changed.items()}
        return other

    def extended(self, unit: Unit, keys: Mapping[str, np.ndarray], values: Sequence[str]) -> "Columns":
        """The keys and some value columns, with further rows of a unit. These have keys and no values."""
        added = len(next(iter(keys.values())))
        other = self.replacing({})
        other.parsed = {name: np.append(self.column(name), np.full(added, np.nan)) for name in values}
        other._codes = {}
        for key, more in keys.items():
            levels, codes = self.codes(key)
            merged = _numbered(sorted({*levels, *more.tolist()}))
            old, new = (np.array([merged[level] for level in part]) for part in (levels, more.tolist()))
            other._codes[key] = merged, np.append(old[codes], new)
            other.column(key)
        other.run_of_row = np.append(self.run_of_row, np.full(added, len(self.unit_of_run), np.int32))
        other.unit_of_run = [*self.unit_of_run, unit]
        return other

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
