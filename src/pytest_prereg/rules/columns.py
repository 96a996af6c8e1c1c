"""One table of one arm: the rows of its runs end to end, as arrays."""

from collections.abc import Sequence

import numpy as np

from ..errors import Incomplete, RuleError, listing, suggest
from ..plan.schema import StudyPlan
from ..storage.runs import StoredRun
from ..storage.tables import decode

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
        self.run_of_row = np.repeat(np.arange(len(runs)), [summary["rows"] for summary in self._summaries])
        self._texts: list[dict[str, Sequence[str]]] = []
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

    def _factor(self, name: str) -> np.ndarray:
        levels = [dict(run.key.levels)[name] for run in self.runs]
        return np.array(levels, dtype=object if isinstance(levels[0], str) else float)[self.run_of_row]

    def _parse(self, name: str) -> np.ndarray:
        table, spec = self.table, self.plan.outputs[self.table]
        stored = zip(self.runs, self._summaries, strict=True)
        if lacking := [run for run, summary in stored if name not in summary["columns"]]:
            raise Incomplete(f"{self.run_set} has no column {name!r} in {table!r} for {self._named(lacking)}")
        if not self._texts:
            self._texts = [decode(run.tables[table], run.manifest["tables"][table]) for run in self.runs]
        cells = [cell for texts in self._texts for cell in texts[name]]
        if spec.keys.get(name) == "text":
            return np.array(cells, dtype=object)
        if "" in cells:
            self._logged[name] = np.array(cells, dtype=object) != ""
            cells = [cell or "0" for cell in cells]  # `select` never takes these
        try:
            numbers = np.array(cells, dtype=float)
        except ValueError:
            raise RuleError(
                f"{table}.{name} was stored as text, and the plan now has it as a number."
            ) from None
        if not (np.isfinite(numbers) | ((numbers == np.inf) & (name in spec.infinite))).all():
            raise RuleError(
                f"{table}.{name} of {self.arm} holds a NaN or an infinity that the plan does not allow."
            )
        return numbers

    def codes(self, key: str) -> tuple[dict[Level, int], np.ndarray]:
        """A key's levels, numbered in sorted order, and each row's number."""
        if key not in self._codes:
            cells = self.column(key).tolist()
            levels = {level: i for i, level in enumerate(sorted(set(cells)))}
            self._codes[key] = levels, np.fromiter(map(levels.__getitem__, cells), int, len(cells))
        return self._codes[key]

    def _positions(self, key: str, wanted: tuple[Level, ...]) -> np.ndarray:
        """Where each row's level stands in `wanted`, or -1."""
        levels, codes = self.codes(key)
        if len(set(wanted)) < len(wanted) or not wanted:
            raise RuleError(f"the levels asked of {key} must be distinct, and one at least: {wanted!r:.80}.")
        position = np.full(len(levels), -1)
        for i, level in enumerate(wanted):
            if level not in levels:
                raise RuleError(
                    f"no row of {self.table!r} for {self.arm} has {key} = {level!r}. {suggest(level, levels)}"
                )
            position[levels[level]] = i
        return position[codes]

    def select(self, column: str, where: Filters, by: Filters = ()) -> tuple[np.ndarray, np.ndarray]:
        """Whether each row is selected, and its flat index among the combinations of the levels in `by`."""
        selected = np.ones(len(self.column(column)), bool)
        selected &= self._logged.get(column, True)
        cell = np.zeros(len(selected), int)
        for key, wanted in where:
            selected &= self._positions(key, wanted) >= 0
        for key, wanted in by:
            position = self._positions(key, wanted)
            selected &= position >= 0
            cell = cell * len(wanted) + position
        return selected, cell
