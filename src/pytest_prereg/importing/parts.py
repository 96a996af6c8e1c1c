"""One sheet, read as a part of one of the plan's tables: reshaped, filtered, and with its columns found."""

from collections.abc import Mapping
from decimal import Decimal
from functools import partial

from ..errors import PreregError, count, listing, suggest
from ..plan.schema import StudyPlan
from . import reshape
from .files import File
from .labels import Vocabulary
from .names import loose, meaning
from .options import Options, scoped
from .sheets import Column, Sheet, Wanted, text_of

FINISHED = {"finished", "complete", "completed", "success", "succeeded", "successful", "done", "ok"}
ROW_NUMBER = "#row"
"""The header that stands for a row's number, in a file that has no column for a key."""


class Part:
    """A sheet goes through these steps, after which `columns` holds the plan's columns that it has.

    The fields of its path become columns. A wide sheet or a chart is stacked. Filters that name no table
    choose runs, and leave `of_runs` and `left_out`. Filters that name the table choose rows among these, and
    leave `sheet`. Last, a long sheet gets a column for each metric.
    """

    def __init__(
        self,
        plan: StudyPlan,
        options: Options,
        table: str | None,
        file: File,
        tab: str | None = None,
        fields: Mapping[str, str] | None = None,
    ) -> None:
        self.plan, self.options, self.table = plan, options, table
        self.keys = dict(plan.outputs[table].keys) if table else {}
        self.values = list(plan.outputs[table].values) if table else []
        self.headers = options.headers(plan, table)
        self.filtered: dict[str, set[str]] = {}
        """For each filter whose column is here, the texts in that column."""
        self.biting: set[str] = set()
        """The filters that left a row out."""
        self._allowed = {meaning(state) for state in (*FINISHED, *options.finished)}

        sheet = file.sheet(table, tab, self._wanted(fields or {}))
        if ROW_NUMBER in self.headers.values():
            sheet.columns.append(Column(ROW_NUMBER, range(1, len(sheet.lines) + 1)))
        for name, text in (fields or {}).items():
            self._add_field(sheet, self.headers.get(name, name), text)
        sheet = self._stacked(sheet)
        kept = self._filter(sheet, list(range(len(sheet.lines))), None)
        self.left_out = sheet.take(sorted(set(range(len(sheet.lines))).difference(kept)))
        self.of_runs = sheet.take(kept) if self.left_out.lines else sheet
        self.rows = list(range(len(kept)))
        """Where each row of `sheet` stands in `of_runs`."""
        if table:
            self.rows = self._filter(self.of_runs, self.rows, table)
        self.sheet = self.of_runs.take(self.rows) if len(self.rows) < len(kept) else self.of_runs
        long = list(self.sheet.find_all(sheet.long or options.long or ()).values())
        self.is_long = len(long) == 2
        if self.is_long and table:
            self.sheet = reshape.from_long(
                self.sheet, long[0], long[1], [self.headers[name] for name in self.values]
            )
        self.columns = self.columns_of(self.sheet)
        self._require_finished()

    def _wanted(self, fields: Mapping[str, str]) -> Wanted:
        options = self.options
        filters = [scoped(self.plan, name)[1] for name, _ in (*options.where, *options.without)]
        others = [*(options.split or ())[:1], *(options.long or ()), *options.run_ids, *filters]
        given = {*fields, *dict(options.wide)}
        keys = {self.headers[name] for name in self.keys if name not in given} - {ROW_NUMBER}
        values = [*(self.headers[name] for name in self.values), *(options.long or ())[1:]]
        if "arm" in given:
            others += [*self.plan.arms, *(text for _, text in options.arms)]
        return Wanted(
            *(set(map(loose, names)) for names in ([*self.headers.values(), *others], keys, values))
        )

    def _add_field(self, sheet: Sheet, header: str, text: str) -> None:
        if (column := sheet.find(header)) is None:
            sheet.columns.append(Column(header, [text] * len(sheet.lines)))
            return
        agreed = sheet.each_row([column], lambda row: meaning(text_of(column.cells[row])) == meaning(text))
        if not all(agreed):
            raise sheet.refusal(column, agreed.index(False), f"differs from {text!r} in the file's path.")

    def _stacked(self, sheet: Sheet) -> Sheet:
        options, headers = self.options, self.headers
        for key, value in options.wide:
            if key in headers and value in self.values and not sheet.find_all([headers[key], headers[value]]):
                for header in (*headers.values(), *options.run_ids):
                    sheet.find(header)  # these head no level
                return reshape.from_wide(sheet, headers[key], headers[value], partial(self._is_level, key))
        names = [*options.run_ids, *(options.split or ())[:1]]
        if names and not any(map(sheet.find, [*names, headers[self.plan.unit_name]])):
            return reshape.from_chart(sheet, names[0], [headers[name] for name in self.values])
        return sheet

    def _is_level(self, key: str, text: str) -> bool:
        if key == "arm":
            return bool(Vocabulary(self.plan.arms, self.options.arms).find(text))
        if key in self.plan.grid:
            return bool(Vocabulary(self.plan.grid[key]).find(text))
        if self.keys.get(key) == "number" or (key == self.plan.unit_name and self.plan.seeded):
            return isinstance(meaning(text), Decimal)
        return True

    def _filter(self, sheet: Sheet, rows: list[int], table: str | None) -> list[int]:
        """Those of the rows that pass the filters which name this table, or which name none."""
        for option, pairs in (("where", self.options.where), ("without", self.options.without)):
            for name in dict(pairs):
                scope, header = scoped(self.plan, name)
                if scope != table or not (column := sheet.find(self.headers.get(header, header))):
                    continue
                texts = list(map(text_of, column.cells))
                distinct = self.filtered[name] = set(texts)
                asked = {text for other, text in pairs if other == name}
                # Arms and run ids may be 1 and 001, so there an exact spelling names no other.
                names_runs = loose(column.header) in map(loose, (self.headers["arm"], *self.options.run_ids))
                named = asked & distinct if names_runs else set()
                meanings = set(map(meaning, asked - named))
                named |= {text for text in distinct if meaning(text) in meanings}
                keep = option == "where"
                if keep and loose(column.header) in ("state", "status"):
                    self._allowed |= meanings
                if gone := [texts[row] for row in rows if (texts[row] in named) != keep]:
                    self.biting.add(name)
                    sheet.notes.append(
                        f"{sheet.name}: {option if self.options.in_plan else '--' + option} left out "
                        f"{count(len(gone), 'row')}, with {column.header} "
                        f"{listing(map(repr, dict.fromkeys(gone)), 4)}"
                    )
                rows = [row for row in rows if (texts[row] in named) == keep]
        return rows

    def columns_of(self, sheet: Sheet) -> dict[str, Column]:
        """The plan's columns that a sheet has."""
        found = sheet.find_all(list(self.headers.values()))
        columns = {name: found[header] for name, header in self.headers.items() if header in found}
        owners: dict[str, str] = {}
        for name, column in columns.items():
            if (rival := owners.setdefault(column.header, name)) != name:
                raise PreregError(f"{sheet.top}: {column.header!r} would be both {rival!r} and {name!r}.")
        return columns

    def _require_finished(self) -> None:
        plans = [column.header for column in self.columns.values()]
        for column in self.sheet.columns:
            if (
                loose(column.header) not in ("state", "status")
                or column.header in plans
                or "*" in self._allowed
            ):
                continue
            states = list(map(text_of, column.cells))
            for state in dict.fromkeys(filter(None, states)):
                # Optuna may write TrialState.COMPLETE.
                if self._allowed.isdisjoint([meaning(state), meaning(state.rpartition("State.")[2])]):
                    leave = f"Leave such runs out with --without {column.header}={state}. "
                    raise PreregError(
                        f"{self.sheet.at(states.index(state))}: this run's {column.header} is "
                        f"{state!r:.60}, so "
                        f"its values may not be final. {'' if self.options.in_plan else leave}If that state "
                        f"is a finished one, say so with {self.options.spell('finished', state[:60])}."
                    )

    def lacks(self, name: str, more: str = "") -> PreregError:
        sheet, header = self.sheet, self.headers[name]
        if any("\ufffd" in other for other in sheet.header):
            more += (
                f". The file is not UTF-8: give its encoding with {self.options.spell('encoding', 'NAME')}"
            )
        return PreregError(
            f"{sheet.top}: there is no column {header!r}. {suggest(header, sheet.unused or sheet.header)} "
            f"Name yours with {self.options.spell('column', name, 'HEADER')}{more}."
        )

    def require_columns(self) -> None:
        if self.values and self.sheet.lines and not self.columns.keys() & self.values:
            long, wide = (
                self.options.spell("long", "NAME", "VALUE"),
                self.options.spell("wide", "KEY", self.values[0]),
            )
            raise self.lacks(
                self.values[0],
                f". If one column names the metric and another holds its value, use {long}; if there is a "
                f"column for each level of a key, {wide}",
            )
        for name in self.keys:
            if name not in self.columns:
                raise self.lacks(name)
