"""Gathers the parts' numbers into each run's tables. It merges rows, and refuses repeats and odd gaps."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from ..errors import PreregError, listing
from ..plan.schema import Key, StudyPlan
from ..storage.encoding import contradiction, may_be_unscored
from . import states
from .labels import NEEDED, labels
from .names import folded
from .numbers import EMPTY, MEASURED, NOT_LOGGED, Numbers
from .options import Options
from .parts import Part
from .sheets import ArrowCells, Column, Worksheet, group_rows, text_of

# Keys that a spreadsheet may have added, or made of other names.
_DOUBTFUL = re.compile(r"(?i)total|sum|mean|average|\d\d?-(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)")


class Rows(NamedTuple):
    """Some rows of one table. They are the last axis of each array."""

    keys: np.ndarray
    """A text key is given by the place of its level."""
    values: np.ndarray
    states: np.ndarray
    sources: np.ndarray
    """The number of each row's sheet, and its row there."""

    def take(self, rows: np.ndarray | slice) -> "Rows":
        return Rows(*(array[:, rows] for array in self))


class _Levels:
    """The levels of one text key, in all the files. A cell is read once, however many runs have it."""

    def __init__(self) -> None:
        self._places: dict[str, int] = {}
        self._folded: dict[str, str] = {}
        self._last: tuple[Sequence[Any], np.ndarray] = (), np.arange(0)
        """The distinct cells of the last file, which the next is likely to have, and their levels' places."""

    def read(self, sheet: Worksheet, column: Column, options: Options) -> np.ndarray:
        if not (isinstance(column.distinct, ArrowCells) and column.distinct == self._last[0]):
            self._last = column.distinct, np.full(len(column.distinct), -1)
        places = self._last[1]
        rows = group_rows([column], np.flatnonzero(places[column.codes] < 0))[0]
        texts = labels(sheet, column, rows, options)
        new = [text for text in dict.fromkeys(texts) if text not in self._places]
        self._places.update(zip(new, count(len(self._places))))
        places[column.codes[rows]] = [self._places[text] for text in texts]
        pairs = ((self._folded.setdefault(folded(text), text), text) for text in new)
        if alike := sorted({repr(text) for pair in pairs if pair[0] != pair[1] for text in pair}):
            sheet.notes.append(f"{column.header!r} has {listing(alike)}, which stay distinct keys")
        if odd := sorted(map(repr, filter(_DOUBTFUL.fullmatch, new))):
            sheet.notes.append(f"{column.header!r} has {listing(odd)}, which counts like any other key")
        return places[column.codes]

    @cached_property
    def texts(self) -> np.ndarray:
        """By their places, once all the files have been read."""
        return np.array(list(self._places), object)


def with_gaps(values: np.ndarray, gaps: np.ndarray) -> list[float | None]:
    return np.where(gaps, np.array(None), values).tolist()


class Tables:
    def __init__(self, plan: StudyPlan, options: Options) -> None:
        self.plan, self.options = plan, options
        self._units: states.FirstUnits = {}
        self._sheets: list[Worksheet] = []
        self._levels: dict[tuple[str, str], _Levels] = defaultdict(_Levels)
        self.pieces: dict[str, dict[Key, list[Rows]]] = defaultdict(lambda: defaultdict(list))
        """By table and by run: the rows that each part gave."""

    def _about(self, run: Key, place: str) -> str:
        return f"{place}: {'the run' if self.options.in_plan else self.plan.name_of(*run)}"

    def _place(self, rows: Rows, row: Any) -> str:
        sheet, there = rows.sources[:, row]
        return self._sheets[sheet].at(there)

    def add(self, part: Part, runs: Mapping[Key, np.ndarray]) -> None:
        """Take in a part, given the rows that each run has in it."""
        spell, table = self.options.spell, str(part.table)
        if not (names := [name for name in part.values if name in part.columns]):
            if part.file.kind == "events":  # a run may spread its tags over several files
                return
            shapes = f"{spell('long', 'NAME', 'VALUE')} or {spell('wide', 'KEY', part.values[0])}"
            raise part.lacks(part.values[0], f". For a long or a wide table, use {shapes}")
        if lacking := [name for name in part.keys if name not in part.columns]:
            raise part.lacks(lacking[0])
        names, rows = [*part.keys, *names], np.concatenate([np.arange(0), *runs.values()])
        owners = np.repeat(np.arange(len(runs)), [len(own) for own in runs.values()])
        sheet = part.sheet.take([part.columns[name] for name in names], rows)
        columns = dict(zip(names, sheet.columns, strict=True))
        numeric = [columns[name] for name in names if part.keys.get(name) != "text"]
        numbers = Numbers(sheet, numeric, part.options)
        if numbers.mark == ",":
            sheet.notes.append("read with decimal commas")

        shape = len(part.values), len(rows)
        values, cell_states = np.full(shape, np.nan), np.full(shape, NOT_LOGGED, np.int8)
        others = part.columns.values()
        for place, name in enumerate(part.values):
            if name in columns:
                read = self._values(table, name, numbers, columns[name], list(runs), owners)
                values[place], cell_states[place] = read
                having = rows[~np.isnan(values[place])]
                header = part.headers[name]
                states.require_one_unit(self._units, f"{table}.{name}", header, part.sheet, having, others)
        states.require_no_error(part.sheet, rows[~np.isnan(values).all(axis=0)], others, part.options, table)

        kept = (cell_states != NOT_LOGGED).any(axis=0)
        # A row that has only its keys is a trial with no score, unless it is that of another metric.
        if part.keys and not part.logged:
            blank = np.flatnonzero(~kept)
            kept[blank] = np.all([columns[name].take(blank).test(text_of) for name in part.keys], axis=0)
        keys = np.empty((len(part.keys), len(rows)))
        for place, name in enumerate(part.keys):
            keys[place, kept] = self._keys(table, name, numbers, columns[name], np.flatnonzero(kept))
        sources = np.array([np.full(len(rows), len(self._sheets)), rows], np.int32)
        found = Rows(keys, values, cell_states, sources).take(slice(None) if kept.all() else kept)
        self._sheets.append(part.sheet)
        pieces, ends = self.pieces[table], np.searchsorted(owners[kept], np.arange(len(runs) + 1)).tolist()
        for run, start, end in zip(runs, ends, ends[1:], strict=False):
            if start < end:
                pieces[run].append(found.take(slice(start, end)))

    def _values(
        self, table: str, name: str, numbers: Numbers, column: Column, runs: list[Key], owners: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """A value column's numbers and their states. `owners` has the place of each row's run."""
        spec, sheet = self.plan.outputs[table], numbers.sheet
        values, found = numbers.read(column)
        for arm in (arm for arm in self.plan.arms if name not in spec.values_of(arm)):
            foreign = np.array([run.arm == arm for run in runs], bool)[owners]
            if not np.isnan(values[foreign]).all():
                sheet.notes.append(f"ignored {table}.{name} of {arm}, as the plan does")
            values[foreign], found[foreign] = np.nan, NOT_LOGGED
        if (kind := spec.kind_of(name)) and (row := contradiction(kind, values)) is not None:
            raise PreregError(
                f"{self._about(runs[owners[row]], sheet.at(row))} has {text_of(values[row].item())} in "
                f"{name!r}, which the plan declares {kind.words}."
            )
        if numbers.options.drop_empty and (found == EMPTY).any():
            self.options.effects.add("--drop-empty")
            found[found == EMPTY] = NOT_LOGGED
        faulty = (found == MEASURED) & ~np.isfinite(values)
        if name in spec.infinite:
            faulty &= values != np.inf
        if may_be_unscored(self.plan, spec, name, values):
            unscored = np.isnan(values) & (found != NOT_LOGGED)
            found[unscored] = NOT_LOGGED if spec.keys else MEASURED  # a run's only row must stay
            faulty &= ~unscored
        # What becomes of a command's run that has a NaN is decided as for any other run.
        if faulty.any() and not (self.options.in_plan or self.plan.divergence_rule):
            row = int(faulty.argmax())
            way_out = "No verdict can rest on it. Mend the value, or leave the run out with --without"
            if values[row] > 0:
                way_out = "If +inf is a result here, list the column under the table's `infinite`"
            elif spec.keys:
                rows = f"{table}:{name}={column.text(row)}"
                way_out += f". If nothing was measured yet, leave out only such rows: --without {rows}"
            about = self._about(runs[owners[row]], sheet.at(row))
            raise PreregError(f"{about} has {values[row]} in {table}.{name}. {way_out}.")
        return values, found

    def _keys(self, table: str, name: str, numbers: Numbers, column: Column, rows: np.ndarray) -> np.ndarray:
        if self.plan.outputs[table].keys[name] == "text":
            sheet = numbers.sheet.take([column], rows)
            return self._levels[table, name].read(sheet, sheet.columns[0], self.options)
        values, found = numbers.read(column)
        for row in rows[~np.isfinite(values[rows])].tolist():
            raise numbers.sheet.refusal(column, row, "is not finite." if found[row] == MEASURED else NEEDED)
        return values[rows]

    def _key_cells(self, table: str, keys: np.ndarray) -> dict[str, Any]:
        cells = dict(zip(self.plan.outputs[table].keys, keys, strict=True))
        for name, places in cells.items():
            if levels := self._levels.get((table, name)):
                cells[name] = levels.texts[places.astype(int)].tolist()
        return cells

    def _merged(self, run: Key, table: str, rows: Rows) -> Rows:
        """One row for those with the same keys, which log different metrics. They may share some."""
        if len(rows.keys):
            rows = rows.take(np.lexsort(rows.keys))
        is_first = np.append(True, (rows.keys[:, 1:] != rows.keys[:, :-1]).any(axis=0))
        if is_first.all():
            return rows
        firsts, group = np.flatnonzero(is_first), np.cumsum(is_first) - 1

        def earlier(cells: np.ndarray) -> np.ndarray:
            """For each cell, whether one above it in its group is among these."""
            above = np.cumsum(cells, axis=1) - cells
            return above > above[:, firsts][:, group]

        measured, logged = rows.states == MEASURED, rows.states != NOT_LOGGED
        lowest = np.minimum.reduceat(np.where(measured, rows.values, np.inf), firsts, axis=1)
        highest = np.maximum.reduceat(np.where(measured, rows.values, -np.inf), firsts, axis=1)
        before = earlier(measured)
        both = before.any(axis=0) & measured.any(axis=0)
        repeated = both & (before == measured).all(axis=0)
        differing = (before & measured & (lowest != highest)[:, group]).any(axis=0)
        # In a table of one row for each run, a second row with no value is rather an attempt that crashed.
        crashed = ~both & (earlier(logged) & logged).any(axis=0) & (len(rows.keys) == 0)
        for row in np.flatnonzero(repeated | differing | crashed):
            cells = self._key_cells(table, rows.keys[:, [row]])
            where = "".join(f" with {name} {np.asarray(level).item()!r}" for name, level in cells.items())
            option = ("drop_empty",) if crashed[row] else ("where", "HEADER", "TEXT")
            raise PreregError(
                f"{self._about(run, self._place(rows, row))} is there twice{where}, here and at "
                f"{self._place(rows, firsts[group[row]])}. Remove one, or use {self.options.spell(*option)}. "
                "If they differ in a column such as a step, add it to `keys`."
            )
        best_states = np.minimum.reduceat(rows.states, firsts, axis=1)
        return rows.take(firsts)._replace(values=lowest, states=best_states)

    def of(self, run: Key, table: str) -> dict[str, Any]:
        """A run's table as columns, with None in each gap. It lacks the columns that it has in no row."""
        if not (pieces := self.pieces[table].pop(run, None)):
            return {}
        rows = pieces[0] if len(pieces) == 1 else Rows(*map(np.hstack, zip(*pieces, strict=True)))
        if rows.values.shape[1] > 1:
            rows = self._merged(run, table, rows)
        columns: dict[str, Any] = {}
        spec = self.plan.outputs[table]
        for name, values, found in zip(spec.values, rows.values, rows.states, strict=True):
            if not found.any():  # all are MEASURED
                columns[name] = values
            elif MEASURED in found:
                for row in np.flatnonzero(found == EMPTY):
                    raise PreregError(
                        f"{self._about(run, self._place(rows, row))} has no {name!r} here, though it has in "
                        "other rows. That may be a NaN, which many programs write as an empty cell. If it "
                        f"was not logged or not scored, say {self.options.spell('drop_empty')}."
                    )
                columns[name] = with_gaps(values, found == NOT_LOGGED)
        return columns and self._key_cells(table, rows.keys) | columns
