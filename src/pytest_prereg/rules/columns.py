"""One table of one arm: the rows of its runs end to end, as arrays."""

import io
import sys
from collections.abc import Sequence

import numpy as np

from ..errors import Incomplete, RuleError, listing, suggest
from ..plan.schema import StudyPlan
from ..storage.runs import StoredRun

Level = str | float
Filters = tuple[tuple[str, tuple[Level, ...]], ...]
"""Pairs of a key column and the levels wanted of it."""


def read_only(array: np.ndarray) -> np.ndarray:
    array.flags.writeable = False
    return array


class Columns:
    """Each column is parsed when it is first asked for. The factors of a grid are key columns too."""

    def __init__(self, plan: StudyPlan, run_set: str, table: str, runs: Sequence[StoredRun]) -> None:
        self.plan, self.run_set, self.table, self.runs = plan, run_set, table, runs
        self.arm = runs[0].key.arm
        if lacking := [run for run in runs if table not in run.tables]:
            raise Incomplete(f"{run_set} has no table {table!r} for {self._named(lacking)}")
        self._summaries = [run.manifest["tables"][table] for run in runs]
        self.run_of_row = np.repeat(
            np.arange(len(runs), dtype=np.int32), [summary["rows"] for summary in self._summaries]
        )
        self.parsed: dict[str, np.ndarray] = {}
        self._logged: dict[str, np.ndarray] = {}
        """For a column with gaps, where only other columns were logged: the rows that have a value."""
        self._codes: dict[str, tuple[dict[Level, int], np.ndarray]] = {}

    def _named(self, runs: Sequence[StoredRun]) -> str:
        units = dict.fromkeys(repr(run.key.unit) for run in runs)
        return f"{self.arm} {self.plan.unit_name} {listing(units)}"

    def column(self, name: str) -> np.ndarray:
        if name not in self.parsed:
            self.parsed[name] = read_only(self._factor(name) if name in self.plan.grid else self._parse(name))
        return self.parsed[name]

    def logged(self, name: str) -> np.ndarray:
        """Whether each row has a value in a column."""
        return np.ones(len(self.column(name)), bool) & self._logged.get(name, True)

    def _factor(self, name: str) -> np.ndarray:
        levels = [dict(run.key.levels)[name] for run in self.runs]
        return np.array(levels, dtype=object if isinstance(levels[0], str) else float)[self.run_of_row]

    def _parse(self, name: str) -> np.ndarray:
        table, spec = self.table, self.plan.outputs[self.table]
        stored = zip(self.runs, self._summaries, strict=True)
        if lacking := [run for run, summary in stored if name not in summary["columns"]]:
            raise Incomplete(f"{self.run_set} has no column {name!r} in {table!r} for {self._named(lacking)}")
        if spec.keys.get(name) == "text":
            return np.concatenate([self._texts(run, name) for run in self.runs])
        try:
            numbers = np.concatenate([self._read(run, name, float) for run in self.runs])
        except ValueError:
            numbers = self._with_gaps(name)
        if not (np.isfinite(numbers) | ((numbers == np.inf) & (name in spec.infinite))).all():
            raise RuleError(
                f"{table}.{name} of {self.arm} holds a NaN or an infinity that the plan does not allow."
            )
        return numbers

    def _read(self, run: StoredRun, name: str, dtype: type) -> np.ndarray:
        """One column of one run. numpy reads it in C, and makes no objects of the other columns."""
        place = run.manifest["tables"][self.table]["columns"].index(name)
        file = io.BytesIO(run.tables[self.table])
        return np.loadtxt(
            file,
            dtype,
            delimiter=",",
            quotechar='"',
            comments=None,
            skiprows=1,
            usecols=place,
            ndmin=1,
            encoding="utf-8",
        )

    def _texts(self, run: StoredRun, name: str) -> np.ndarray:
        cells = self._read(run, name, object).tolist()
        if run.manifest["tables"][self.table].get("quoted"):
            cells = [cell.removeprefix("'") for cell in cells]
        return np.array(list(map(sys.intern, cells)), dtype=object)  # a key has few levels and many rows

    def _with_gaps(self, name: str) -> np.ndarray:
        cells = np.concatenate([self._texts(run, name) for run in self.runs])
        logged = cells != ""
        try:
            numbers = np.where(logged, cells, "0").astype(float)  # `select` never takes a gap
        except ValueError:
            raise RuleError(
                f"{self.table}.{name} was stored as text, and the plan now has it as a number."
            ) from None
        self._logged[name] = logged
        return numbers

    def codes(self, key: str) -> tuple[dict[Level, int], np.ndarray]:
        """A key's levels, numbered in sorted order, and each row's number."""
        if key not in self._codes:
            column = self.column(key)
            if column.dtype == object:  # numpy would sort all the rows' texts, one comparison at a time
                cells = column.tolist()
                levels = {level: i for i, level in enumerate(sorted(set(cells)))}
                codes = np.fromiter(map(levels.__getitem__, cells), np.int32, len(cells))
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

    def select(self, column: str, where: Filters, by: Filters = ()) -> tuple[np.ndarray, np.ndarray]:
        """The rows that are selected, and the flat index of each among the combinations of `by`'s levels."""
        selected = self.logged(column)
        positions = [self._positions(key, wanted) for key, wanted in by]
        for position in (*positions, *(self._positions(key, wanted) for key, wanted in where)):
            selected &= position >= 0
        rows = np.flatnonzero(selected)
        cell = np.zeros(len(rows), int)
        for position, (_, wanted) in zip(positions, by, strict=True):
            cell = cell * len(wanted) + position[rows]
        return rows, cell
