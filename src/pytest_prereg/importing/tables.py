"""Gathers the parts' numbers into each run's tables. It merges rows, and refuses repeats and odd gaps."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import repeat
from typing import Any

import numpy as np

from ..errors import PreregError, listing
from ..plan.schema import Key, StudyPlan
from ..storage.encoding import contradiction, may_be_unscored
from . import states
from .labels import EMPTY, label
from .names import folded
from .numbers import Numbers
from .options import Options
from .parts import Part
from .sheets import UNLOGGED, Column, Sheet, each_row, text_of

# Keys that a spreadsheet may have added, or made of other names.
_DOUBTFUL = re.compile(r"(?i)total|sum|mean|average|\d\d?-(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)")

Row = tuple[tuple[Any, ...], Sheet, int]
"""A cell for each of the table's values, and where the row stands. A cell is a float, None or UNLOGGED."""


class Tables:
    def __init__(self, plan: StudyPlan, options: Options) -> None:
        self.plan, self.options = plan, options
        self._units = states.Units()
        self.rows: dict[str, dict[Key, dict[tuple[Any, ...], Row]]] = defaultdict(lambda: defaultdict(dict))
        """By table and by run: the row at each combination of keys."""
        self.unscored: dict[tuple[str, Key], dict[tuple[Any, ...], None]] = defaultdict(dict)
        """By table and run: the keys of the rows that had no value at all."""

    def _about(self, run: Key, sheet: Sheet, row: int) -> str:
        return f"{sheet.at(row)}: {'the run' if self.options.in_plan else self.plan.name_of(*run)}"

    def add(self, part: Part, runs: Mapping[int, Key]) -> None:
        """Take in some of a part's rows, given the run of each."""
        spell, table = self.options.spell, str(part.table)
        if not (names := [name for name in part.values if name in part.columns]):
            if part.file.kind == "events":  # a run may spread its tags over several files
                return
            shapes = f"{spell('long', 'NAME', 'VALUE')} or {spell('wide', 'KEY', part.values[0])}"
            raise part.lacks(part.values[0], f". For a long or a wide table, use {shapes}")
        if lacking := [name for name in part.keys if name not in part.columns]:
            raise part.lacks(lacking[0])
        names, owners = [*part.keys, *names], list(runs.values())
        sheet = part.sheet.take([part.columns[name] for name in names], list(runs))
        columns = dict(zip(names, sheet.columns, strict=True))
        numeric = [columns[name] for name in names if part.keys.get(name) != "text"]
        numbers = Numbers(sheet, numeric, part.options)
        if numbers.mark == ",":
            sheet.notes.append("read with decimal commas")
        values = [self._values(table, name, numbers, columns.get(name), owners) for name in part.values]
        self._require_sound(part, list(runs), values)
        rows, nothing = list(zip(*values, strict=True)), (UNLOGGED,) * len(values)
        logged = [index for index, row in enumerate(rows) if row != nothing]  # only these need their keys
        keys = [self._levels(numbers, columns[name], kind, logged) for name, kind in part.keys.items()]
        gathered = self.rows[table]
        for index, at in zip(logged, zip(*keys, strict=True) if keys else repeat(()), strict=False):
            run, row = owners[index], (rows[index], sheet, index)
            if (first := gathered[run].setdefault(at, row)) is not row:
                gathered[run][at] = self._merge(run, dict(zip(part.keys, at, strict=True)), first, row)
        # In a long table, a row with no value is one of another metric.
        if part.keys and not part.logged:
            blank = [index for index, row in enumerate(rows) if row == nothing]
            blank = [i for i in blank if all(text_of(columns[name].cells[i]) for name in part.keys)]
            keys = [self._levels(numbers, columns[name], kind, blank) for name, kind in part.keys.items()]
            for index, at in zip(blank, zip(*keys, strict=True), strict=True):
                self.unscored[table, owners[index]][at] = None

    def _require_sound(self, part: Part, rows: list[int], values: list[list[Any]]) -> None:
        """Go by what the file's other columns say of the rows that have a value."""
        measured, own = set(), part.columns.values()
        for name, cells in zip(part.values, values, strict=True):
            having = [
                row for row, cell in zip(rows, cells, strict=True) if type(cell) is float and cell == cell
            ]
            self._units.require_one(f"{part.table}.{name}", part.headers[name], part.sheet, having, own)
            measured.update(having)
        states.require_no_error(part.sheet, sorted(measured), own, part.options, str(part.table))

    def _values(self, table: str, name: str, numbers: Numbers, column: Column | None, runs: list[Key]) -> Any:
        spec, sheet = self.plan.outputs[table], numbers.sheet
        cells = numbers.read(column) if column else [UNLOGGED] * len(runs)
        foreign = {arm for arm in self.plan.arms if name not in spec.values_of(arm)}
        # What becomes of a command's run that has a NaN is decided as for any other run.
        finite = not (self.options.in_plan or self.plan.divergence_rule)
        own = [cell if runs[row].arm not in foreign else UNLOGGED for row, cell in enumerate(cells)]
        array = np.array([cell if type(cell) is float else math.nan for cell in own])
        if (kind := spec.kind_of(name)) and (row := contradiction(kind, array)) is not None:
            found = f"has {text_of(own[row])} in {name!r}, which the plan declares {kind.words}"
            raise PreregError(f"{self._about(runs[row], sheet, row)} {found}.")
        unscored = may_be_unscored(self.plan, spec, name, array)
        for row, cell in enumerate(cells):
            if foreign and runs[row].arm in foreign:
                cells[row] = UNLOGGED
                if type(cell) is float and cell == cell:
                    sheet.notes.append(f"ignored {table}.{name} of {runs[row].arm}, as the plan does")
            elif cell is None and numbers.options.drop_empty:
                self.options.effects.add("--drop-empty")
                cells[row] = UNLOGGED
            elif unscored and (cell is None or cell != cell):
                cells[row] = UNLOGGED if spec.keys else math.nan  # a run's only row must stay
            elif finite and type(cell) is float and cell - cell and not (cell > 0 and name in spec.infinite):
                way_out = "No verdict can rest on it. Mend the value, or leave the run out with --without"
                if spec.keys and column:
                    rows = f"{table}:{name}={text_of(column.cells[row])}"
                    way_out += f". If nothing was measured yet, leave out only such rows: --without {rows}"
                if cell > 0:
                    way_out = "If +inf is a result here, list the column under the table's `infinite`"
                raise PreregError(
                    f"{self._about(runs[row], sheet, row)} has {cell} in {table}.{name}. {way_out}."
                )
        return cells

    def _levels(self, numbers: Numbers, column: Column, kind: str, rows: list[int]) -> list[Any]:
        sheet = numbers.sheet
        if kind == "number":
            levels = numbers.read(column)
            if bad := [row for row in rows if levels[row] is None or levels[row] - levels[row]]:
                raise sheet.refusal(column, bad[0], EMPTY if levels[bad[0]] is None else "is not finite.")
            return [levels[row] for row in rows]
        texts = each_row([column], rows, lambda row: label(sheet, column, row, self.options))
        forms = Counter(map(folded, distinct := sorted(set(texts))))
        if alike := [repr(text) for text in distinct if forms[folded(text)] > 1]:
            sheet.notes.append(f"{column.header!r} has {listing(alike)}, which stay distinct keys")
        if odd := [repr(text) for text in distinct if _DOUBTFUL.fullmatch(text)]:
            sheet.notes.append(f"{column.header!r} has {listing(odd)}, which counts like any other key")
        return texts

    def _merge(self, run: Key, keys: dict[str, Any], first: Row, second: Row) -> Row:
        """One row from two that log different metrics. They may share a value, such as the epoch."""
        pairs = list(zip(first[0], second[0], strict=True))
        a, b = ({i: cell for i, cell in enumerate(row[0]) if type(cell) is float} for row in (first, second))
        # In a table of one row for each run, a second row with no value is rather an attempt that crashed.
        crashed = not (keys or (a and b)) and any(UNLOGGED not in pair for pair in pairs)
        if crashed or (a and a.keys() == b.keys()) or any(a[i] != b[i] for i in a.keys() & b.keys()):
            where = "".join(f" with {name} {level!r}" for name, level in keys.items())
            option = ("drop_empty",) if crashed else ("where", "HEADER", "TEXT")
            raise PreregError(
                f"{self._about(run, *second[1:])} is there twice{where}, here and at {first[1].at(first[2])}."
                f" Remove one, or use {self.options.spell(*option)}. If they differ in a column such as a "
                "step, add it to `keys`."
            )
        return tuple(x if type(x) is float or y is UNLOGGED else y for x, y in pairs), first[1], first[2]

    def of(self, run: Key, table: str) -> dict[str, Sequence[Any]]:
        """A run's table as columns, with None in each gap. It lacks the columns that it has in no row."""
        spec, rows = self.plan.outputs[table], self.rows[table][run]
        unscored = [at for at in self.unscored[table, run] if at not in rows]
        values: dict[str, Sequence[Any]] = {}
        for place, name in enumerate(spec.values):
            cells = [row[0][place] for row in rows.values()]
            if float not in map(type, cells):
                continue
            if None in cells:
                raise PreregError(
                    f"{self._about(run, *list(rows.values())[cells.index(None)][1:])} has no {name!r} here, "
                    "though it has in other rows. That may be a NaN, which many programs write as an empty "
                    f"cell. If it was not logged or not scored, say {self.options.spell('drop_empty')}."
                )
            values[name] = [None if cell is UNLOGGED else cell for cell in cells] + [None] * len(unscored)
        return values and dict(zip(spec.keys, zip(*rows, *unscored, strict=True), strict=True)) | values
