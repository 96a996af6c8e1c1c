"""Gathers the sheets' numbers into each run's tables, and refuses gaps and repeats."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ..errors import PreregError, count, listing
from ..plan.schema import Key, StudyPlan
from .labels import EMPTY, label
from .names import folded
from .numbers import Column, Numbers, looks_like_a_date
from .options import Options
from .owners import Owned
from .shapes import Shape
from .sheets import Sheet


class Row(NamedTuple):
    sheet: Sheet
    index: int  # type: ignore[assignment]
    block: object
    values: dict[str, float | None]

    @property
    def place(self) -> str:
        return self.sheet.at(self.index)


class Tables:
    def __init__(self, plan: StudyPlan, options: Options) -> None:
        self.plan, self.options = plan, options
        self.rows: dict[str | None, dict[Key, dict[tuple[Any, ...], Row]]] = defaultdict(dict)
        """By table and by run: the row at each combination of keys."""
        self._notes: list[str] = []
        self._foreign: dict[str, set[str]] = defaultdict(set)
        self._dropped: Counter[str] = Counter()
        self._lacking: dict[str, list[Key]] = defaultdict(list)
        self._sizes: dict[tuple[str, str], dict[int, Key]] = defaultdict(dict)
        self._given = {
            (name, arm): spec.values_of(arm) for name, spec in plan.outputs.items() for arm in plan.arms
        }

    def add(self, shape: Shape, blocks: Sequence[Owned]) -> None:
        keys = [{name: shape.column(shape.places[name], b.rows) for name in shape.keys} for b, _ in blocks]
        columns = [column for own in keys for name, column in own.items() if shape.keys[name] == "number"]
        columns += [column for block, _ in blocks for column in block.values.values()]
        numbers = Numbers(shape.sheet, columns, self.options.decimal)
        if numbers.mark == ",":
            shape.sheet.notes.append(f"{shape.sheet.name}: read with decimal commas")
        runs = self.rows[shape.table]
        for (block, owners), own in zip(blocks, keys, strict=True):
            levels = [self._levels(shape, numbers, name, column) for name, column in own.items()]
            values = [self._values(shape, numbers, n, column, owners) for n, column in block.values.items()]
            nothing = [()] * len(owners)
            for index, run, at, cells in zip(
                block.rows,
                owners,
                zip(*levels, strict=True) if levels else nothing,
                zip(*values, strict=True) if values else nothing,
                strict=True,
            ):
                row = Row(shape.sheet, index, block, dict(zip(block.values, cells, strict=True)))
                if (first := runs.setdefault(run, {}).setdefault(at, row)) is not row:
                    if first.block is block or first.values.keys() & row.values.keys():
                        raise self._twice(shape, run, at, row, first)
                    first.values.update(row.values)

    def _twice(self, shape: Shape, run: Key, at: tuple[Any, ...], row: Row, first: Row) -> PreregError:
        keys = listing(f"{name} {level!r}" for name, level in zip(shape.keys, at, strict=True))
        return PreregError(
            f"{row.place}: {self.plan.name_of(*run)} is there twice{f' with {keys}' * bool(at)}, here and at "
            f"{first.place}. Remove one, or choose with --where. If the rows differ in a column such as a "
            "step, the plan must have it among the table's `keys`."
        )

    def _levels(self, shape: Shape, numbers: Numbers, name: str, column: Column) -> Sequence[Any]:
        sheet = shape.sheet
        if shape.keys[name] == "number":
            levels = numbers.read(column)
            for row, level in zip(column.rows, levels, strict=True):
                if level is None or not math.isfinite(level):
                    problem = EMPTY if level is None else f"is {level}, and a key must be finite."
                    raise PreregError(f"{sheet.at(row)}: {column.name!r} {problem}")
            return levels
        known: dict[str, str] = {}
        texts = []
        for row, cell in zip(column.rows, column.cells, strict=True):
            if (memo := repr(cell)) not in known:
                known[memo] = label(sheet, row, column.name, cell)
            texts.append(known[memo])
        distinct = sorted(set(known.values()))
        forms = Counter(map(folded, distinct))
        for found, remark in (
            ([text for text in distinct if forms[folded(text)] > 1], "which stay distinct keys"),
            (list(filter(looks_like_a_date, distinct)), "which a spreadsheet may have made of other names"),
        ):
            if found:
                self._notes.append(f"{sheet.name}: {column.name!r} has {listing(map(repr, found))}, {remark}")
        return texts

    def _values(
        self, shape: Shape, numbers: Numbers, name: str, column: Column, owners: Sequence[Key]
    ) -> list[float | None]:
        table = str(shape.table)
        others = {arm for arm in self.plan.arms if name not in self._given[table, arm]}
        infinite = name in self.plan.outputs[table].infinite
        values = numbers.read(column)
        for i, value in enumerate(values):
            if value is None:
                continue
            if others and owners[i][0] in others:
                values[i] = None
                if not math.isnan(value):
                    self._foreign[f"{table}.{name}"].add(owners[i][0])
            elif not (math.isfinite(value) or (infinite and value > 0) or self.plan.divergence_rule):
                way_out = (
                    "If +inf is a result here, list the column under the table's `infinite` in the plan"
                    if value > 0
                    else "No verdict can rest on it. Mend the value, or leave the run out with --without"
                )
                raise PreregError(
                    f"{shape.sheet.at(column.rows[i])}: {self.plan.name_of(*owners[i])} has {value} in "
                    f"{table}.{name}. {way_out}."
                )
        return values

    def of(self, run: Key) -> dict[str, dict[str, Sequence[Any]]]:
        """A run's tables as columns. A column that it has in no row is one that it lacks."""
        tables = {}
        for table, spec in self.plan.outputs.items():
            if table not in self.rows or not (given := self._given[table, run[0]]):
                continue
            rows = self.rows[table].get(run, {})
            values = {name: [row.values.get(name) for row in rows.values()] for name in given}
            values = {name: cells for name, cells in values.items() if cells.count(None) < len(cells)}
            keys = list(rows)
            if gaps := sorted({i for own in values.values() if None in own for i in _empty(own)}):
                if not self.options.drop_empty:
                    row = rows[keys[gaps[0]]]
                    name = next(name for name in values if row.values.get(name) is None)
                    raise PreregError(
                        f"{row.place}: {self.plan.name_of(*run)} has no {name!r} here, though it has in "
                        "other rows. That may be a NaN, which many programs write as an empty cell. If it "
                        "was only not measured, --drop-empty leaves such rows out."
                    )
                self._dropped[table] += len(gaps)
                kept = sorted(set(range(len(keys))) - set(gaps))
                keys = [keys[i] for i in kept]
                values = {name: [cells[i] for i in kept] for name, cells in values.items() if kept}
            for name in given:
                if name not in values:
                    self._lacking[f"{table}.{name}"].append(run)
            if values:
                self._sizes[table, run[0]].setdefault(len(keys), run)
                tables[table] = {**dict(zip(spec.keys, zip(*keys, strict=True), strict=True)), **values}
        return tables

    def notes(self, runs: int) -> Iterator[str]:
        yield from self._notes
        for column, arms in self._foreign.items():
            yield f"ignored {column} of {listing(sorted(arms))}, which the plan does not give these arms"
        for table, rows in self._dropped.items():
            yield f"{table}: --drop-empty left out {count(rows, 'row')}"
        # Items may well differ in size. Where seeds do, a run or a file may have been cut short.
        uneven = {table: own for (table, _), own in self._sizes.items() if len(own) > 1 and self.plan.seeded}
        for table, own in uneven.items():
            few, many = (f"{self.plan.name_of(*own[n])} has {count(n, 'row')}" for n in (min(own), max(own)))
            yield f"{table}: the runs differ in length: {few}, and {many}"
        unscored = "Entries that need it get no verdict."
        if absent := [name for name in self.plan.outputs if name not in self.rows]:
            yield f"no file has the table {listing(absent)}. {unscored}"
        by_runs: dict[tuple[Key, ...], list[str]] = defaultdict(list)
        for column, lacking in self._lacking.items():
            by_runs[tuple(lacking)].append(column)
        for these, columns in by_runs.items():
            names = "any run" if len(these) == runs else listing((self.plan.name_of(*r) for r in these), 4)
            yield f"no value of {listing(columns)} for {names}. {unscored}"


def _empty(cells: Sequence[float | None]) -> Iterator[int]:
    return (i for i, cell in enumerate(cells) if cell is None)
