"""Gathers the parts' numbers into each run's tables.

Rows are merged, and repeats and doubtful gaps refused.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import repeat
from typing import Any

from ..errors import PreregError, listing
from ..plan.schema import Key, StudyPlan
from .labels import EMPTY, label
from .names import folded
from .numbers import Numbers
from .options import Options
from .parts import Part
from .sheets import UNLOGGED, Sheet

_SPREADSHEET_DATE = re.compile(r"\d\d?-(Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)")

Row = tuple[tuple[Any, ...], Sheet, int]
"""A cell for each of the table's values, and where the row stands. A cell is a float, None or UNLOGGED."""


class Tables:
    def __init__(self, plan: StudyPlan, options: Options) -> None:
        self.plan, self.options = plan, options
        self.rows: dict[str, dict[Key, dict[tuple[Any, ...], Row]]] = defaultdict(lambda: defaultdict(dict))
        """By table and by run: the row at each combination of keys."""
        self.notes: list[str] = []
        self._gaps: Counter[str] = Counter()

    def _name(self, run: Key) -> str:
        return "the run" if self.options.in_plan else self.plan.name_of(*run)

    def add(self, part: Part, owners: Sequence[Key | None]) -> None:
        """Take in a part's rows, given the run of each. A row of None is left out."""
        part.require_columns()
        table, sheet = str(part.table), part.sheet
        if None in owners:
            kept = [row for row, run in enumerate(owners) if run]
            sheet, owners = sheet.take(kept), [owners[row] for row in kept]
        runs: list[Key] = list(filter(None, owners))
        columns = part.columns_of(sheet)
        numeric = [name for name in columns if name in part.values or part.keys.get(name) == "number"]
        numbers = Numbers(sheet, [columns[name] for name in numeric], self.options)
        cells = {name: numbers.read(columns[name]) for name in numeric}
        values = [self._values(table, name, cells.get(name), sheet, runs) for name in part.values]
        rows = list(zip(*values, strict=True))
        # A row that logs none of the table's values needs no keys.
        nothing = (UNLOGGED,) * len(values)
        keys = []
        for name, kind in part.keys.items():
            needed = [row != nothing for row in rows]
            keys.append(self._levels(sheet, columns[name], cells[name] if kind == "number" else None, needed))
        gathered = self.rows[table]
        levels = zip(*keys, strict=True) if keys else repeat(())
        for index, (run, at, row) in enumerate(zip(runs, levels, rows, strict=False)):
            if row != nothing:
                new = (row, sheet, index)
                if (first := gathered[run].setdefault(at, new)) is not new:
                    gathered[run][at] = self._merge(part, run, at, first, new)

    def _values(self, table: str, name: str, cells: Any, sheet: Sheet, runs: Sequence[Key]) -> list[Any]:
        if cells is None:
            return [UNLOGGED] * len(runs)
        spec = self.plan.outputs[table]
        if foreign := {arm for arm in self.plan.arms if name not in spec.values_of(arm)}:
            pairs = list(zip(runs, cells, strict=True))
            if arms := foreign & {run.arm for run, x in pairs if type(x) is float and not math.isnan(x)}:
                self.notes.append(
                    f"ignored {table}.{name} of {listing(sorted(arms))}, which the plan does not give these "
                    "arms"
                )
            cells = [UNLOGGED if run.arm in foreign else cell for run, cell in pairs]
        if self.options.drop_empty:
            cells = [UNLOGGED if cell is None else cell for cell in cells]
        # What a command's run does with a NaN is decided as for any other run.
        if not (self.options.in_plan or self.plan.divergence_rule):
            for row, cell in enumerate(cells):
                if type(cell) is float and cell - cell and not (cell > 0 and name in spec.infinite):
                    way_out = "No verdict can rest on it. Mend the value, or leave the run out with --without"
                    if cell > 0:
                        way_out = "If +inf is a result here, list the column under the table's `infinite`"
                    place = f"{sheet.at(row)}: {self._name(runs[row])}"
                    raise PreregError(f"{place} has {cell} in {table}.{name}. {way_out}.")
        return cells

    def _levels(self, sheet: Sheet, column: Any, numbers: list[Any] | None, needed: list[bool]) -> list[Any]:
        """A key's level in each row."""
        if numbers is not None:
            for row, level in enumerate(numbers):
                if needed[row] and (level is None or level - level):
                    raise sheet.refusal(column, row, EMPTY if level is None else "is no finite number.")
            return numbers
        texts = sheet.each_row(
            [column, column._replace(cells=needed)],
            lambda row: label(sheet, column, row, self.options) if needed[row] else "",
        )
        distinct = sorted(set(texts))
        forms = Counter(map(folded, distinct))
        for found, remark in (
            ([text for text in distinct if forms[folded(text)] > 1], "which stay distinct keys"),
            (
                list(filter(_SPREADSHEET_DATE.fullmatch, distinct)),
                "which a spreadsheet may have made of other names",
            ),
        ):
            if found:
                self.notes.append(
                    f"{sheet.name}: {column.header!r} has {listing(map(repr, found))}, {remark}"
                )
        return texts

    def _merge(self, part: Part, run: Key, at: tuple[Any, ...], first: Row, second: Row) -> Row:
        """One row from two that log different metrics. They may share a value, such as the epoch."""
        pairs = list(zip(first[0], second[0], strict=True))
        filled = [[type(cell) is float for cell in row] for row in (first[0], second[0])]
        clash = any(a != b for a, b in pairs if type(a) is float and type(b) is float)
        # In a table of one row for each run, a second row with no value is rather an attempt that crashed.
        crashed = not at and not all(map(any, filled))
        if clash or crashed or (filled[0] == filled[1] and any(filled[0])):
            keys = listing(f"{name} {level!r}" for name, level in zip(part.keys, at, strict=True))
            way_out = f"Remove one, or choose with {self.options.spell('where', 'HEADER', 'TEXT')}."
            if not all(map(any, filled)):
                way_out = f"If an empty row logs other metrics, say {self.options.spell('drop_empty')}."
            raise PreregError(
                f"{second[1].at(second[2])}: {self._name(run)} is there "
                f"twice{f' with {keys}' if at else ''}, "
                f"here and at {first[1].at(first[2])}. {way_out} If the rows differ in a column such as a "
                "step, the plan must have it among the table's `keys`."
            )
        return tuple(a if type(a) is float or b is UNLOGGED else b for a, b in pairs), *first[1:]

    def of(self, run: Key, table: str) -> dict[str, Sequence[Any]]:
        """A run's table as columns, with None in each gap. It lacks the columns that it has in no row."""
        spec, rows = self.plan.outputs[table], self.rows[table].get(run, {})
        values: dict[str, Sequence[Any]] = {}
        for name, cells in zip(
            spec.values, zip(*(row[0] for row in rows.values()), strict=True), strict=False
        ):
            empty, unlogged = cells.count(None), cells.count(UNLOGGED)
            if empty + unlogged == len(cells):
                continue
            if empty:
                _, sheet, index = list(rows.values())[cells.index(None)]
                raise PreregError(
                    f"{sheet.at(index)}: {self._name(run)} has no {name!r} here, though it has in other "
                    "rows. "
                    "That may be a NaN, which many programs write as an empty cell. If it was only not "
                    f"logged here, say {self.options.spell('drop_empty')}, which keeps every measured value."
                )
            values[name] = [None if cell is UNLOGGED else cell for cell in cells] if unlogged else cells
        if not values:
            return {}
        return dict(zip(spec.keys, zip(*rows, strict=True), strict=True)) | values
