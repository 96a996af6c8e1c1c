"""One sheet, read as a part of one of the plan's tables: reshaped, filtered, and with its columns found."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from functools import partial

from ..errors import PreregError, count, listing, suggest
from ..plan.schema import CONFIRMATORY, StudyPlan
from . import reshape
from .files import File
from .labels import Labels
from .names import FIELD, fields_of, loose, meaning
from .options import Options, scoped
from .sheets import Column, Sheet, Wanted, each_row, text_of

FINISHED = ("finished", "complete", "completed", "success", "succeeded", "done", "ok", "trialstate.complete")


class Part:
    """A sheet with a column for each field of its path, made plain if it was long, wide or a chart.

    Filters that name no table choose runs: the rows that pass are `of_runs`. Filters that name this table
    choose `rows` among those, and the runs of the others stay in the set.
    """

    def __init__(
        self,
        plan: StudyPlan,
        options: Options,
        table: str | None,
        file: File,
        fields: Mapping[str, str],
        tab: str = "",
    ) -> None:
        self.plan, self.options, self.table, self.file = plan, options, table, file
        self.keys = plan.outputs[table].keys if table else {}
        self.values = list(plan.outputs[table].values) if table else []
        self.headers = options.headers(plan, table)
        self.filtered: dict[str, set[str]] = {}
        """For each filter whose column is here, the texts in that column."""
        self.biting: set[str] = set()
        """The filters that left a row out."""
        self.sheet = sheet = self._plain(file.sheet(table, tab, self._wanted(fields)), fields)
        self.run_id = next(filter(None, map(sheet.find, options.run_ids)), None)
        self.of_runs = self._filter(range(len(sheet.lines)), None)
        self.rows = self._filter(self.of_runs, table) if table else self.of_runs
        self.columns: dict[str, Column] = {}
        found = sheet.find_all(list(self.headers.values()))
        for name, header in self.headers.items():
            if header in found:
                if rivals := [other for other, column in self.columns.items() if column is found[header]]:
                    raise PreregError(f"{sheet.at()}: {header!r} would be both {rivals[0]!r} and {name!r}.")
                self.columns[name] = found[header]
                if found[header].header != header:
                    sheet.notes.append(f"read {found[header].header!r} as {name}")
        if options.split and (names := sheet.find(options.split[0])):
            self._split(names, options.split[1])
        for column in sheet.columns:
            if loose(column.header) in ("state", "status") and column not in self.columns.values():
                self._require_finished(column)

    def _wanted(self, fields: Mapping[str, str]) -> Wanted:
        options, headers = self.options, self.headers
        names = [*headers.values(), *options.named_headers(self.plan)]
        if "arm" in dict(options.wide):
            names += [*self.plan.arms, *(text for _, text in options.arms)]
        keys = {headers[name] for name in self.keys if name not in fields} - {"#row"}
        values = [*(headers[name] for name in self.values), *(options.long or ())[1:]]
        return Wanted(set(map(loose, names)), set(map(loose, keys)), set(map(loose, values)))

    def _plain(self, sheet: Sheet, fields: Mapping[str, str]) -> Sheet:
        options, headers, size = self.options, self.headers, len(sheet.lines)
        if "#row" in headers.values():
            sheet.columns.append(Column("#row", range(1, size + 1)))
        for name, text in fields.items():
            if not (column := sheet.find(headers.get(name, name))):
                sheet.columns.append(Column(headers.get(name, name), [text] * size))
                continue
            for row, cell in enumerate(column.cells):
                if meaning(text_of(cell)) != meaning(text):
                    raise sheet.refusal(column, row, f"differs from {text!r} in the file's path.")
        metrics = [headers[name] for name in self.values]
        long = sheet.find_all(("tag", "value") if self.file.kind == "events" else options.long or ())
        self.logged = reshape.from_long(sheet, list(long.values()), metrics) if len(long) == 2 else []
        """The names of a long sheet's metrics."""
        found = sheet.find_all([*headers.values(), *options.named_headers(self.plan)])
        for key, value in options.wide:
            if key in headers and value in self.values and not found.keys() & {headers[key], headers[value]}:
                return reshape.from_wide(sheet, headers[key], headers[value], partial(self._is_level, key))
        names = [*options.run_ids, *(options.split or ())[:1]]
        if names and not sheet.find_all([*names, headers[self.plan.unit_name]]):
            return reshape.from_chart(sheet, names[0], metrics)
        return sheet

    def _is_level(self, key: str, text: str) -> bool:
        if key == "arm" or key in self.plan.grid:
            return bool(Labels(self.plan, CONFIRMATORY, self.options).find(key, text))
        numeric = self.keys.get(key) == "number" or (key == self.plan.unit_name and self.plan.seeded)
        return not numeric or isinstance(meaning(text), Decimal)

    def _filter(self, rows: Sequence[int], table: str | None) -> Sequence[int]:
        """Those of the rows that pass the filters which name this table, or which name none."""
        for keep, pairs in ((True, self.options.where), (False, self.options.without)):
            for name in dict(pairs):
                scope, header = scoped(self.plan, name)
                if scope != table or not (column := self.sheet.find(self.headers.get(header, header))):
                    continue
                texts, asked = list(map(text_of, column.cells)), {text for n, text in pairs if n == name}
                distinct = self.filtered[name] = set(texts)
                # Arms and run ids may be 1 and 001, so there an exact spelling names no other.
                named = asked & distinct if header == "arm" or column is self.run_id else set()
                meanings = set(map(meaning, asked - named))
                named |= {text for text in distinct if meaning(text) in meanings}
                if gone := [repr(texts[row]) for row in rows if (texts[row] in named) != keep]:
                    self.biting.add(name)
                    cells = listing(dict.fromkeys(gone), 4)
                    self.sheet.notes.append(f"left out {count(len(gone), 'row')}, with {header} {cells}")
                rows = [row for row in rows if (texts[row] in named) == keep]
        return rows

    def _split(self, names: Column, template: str) -> None:
        texts = list(map(text_of, names.cells))
        fields = each_row([names], range(len(texts)), lambda row: fields_of(texts[row], template, self.plan))
        if misfits := [row for row in self.of_runs if not fields[row]]:
            raise self.sheet.refusal(names, misfits[0], "does not fit --split. Mend that, or use --without.")
        for name in FIELD.findall(template):
            self.columns[name] = Column(names.header, [found and found[name] for found in fields])

    def _require_finished(self, states: Column) -> None:
        self.sheet.used.add(states.header)
        asked = [text for name, text in self.options.where if loose(name).endswith(loose(states.header))]
        allowed = set(map(meaning, ["", *FINISHED, *self.options.finished, *asked]))
        for row in dict.fromkeys(each_row([states], self.rows, int)):
            if allowed.isdisjoint(["*", meaning(state := text_of(states.cells[row])[:60])]):
                way_out = f"If that state is a finished one, say {self.options.spell('finished', state)}."
                if not self.options.in_plan:
                    way_out += f" If not, leave the run out with --without {states.header}={state}."
                raise self.sheet.refusal(states, row, f"is no finished state. {way_out}")

    def lacks(self, name: str, more: str = "") -> PreregError:
        header, known = self.headers[name], self.logged + self.sheet.unused or self.sheet.used
        if any("\ufffd" in other for other in known):
            more = f", or state the file's encoding with {self.options.spell('encoding', 'NAME')}"
        return PreregError(
            f"{self.sheet.at()}: there is no column {header!r}. {suggest(header, known)} "
            f"Name yours with {self.options.spell('column', name, 'HEADER')}{more}."
        )


def require_options_used(plan: StudyPlan, options: Options, parts: Sequence[Part]) -> None:
    """An option that fits nothing is a slip, and would keep or drop the wrong runs."""
    used = {loose(header) for part in parts for header in part.sheet.used}
    for header in options.named_headers(plan):
        if loose(header) not in used:
            known = dict.fromkeys(other for part in parts for other, _ in part.sheet.columns)
            raise PreregError(f"no file has the column {header!r}. {suggest(header, known)}")
    # One run need not have the rows that the plan leaves out of all.
    for name, text in options.where if options.in_plan else (*options.where, *options.without):
        texts = sorted({other for part in parts for other in part.filtered.get(name, ())})
        if meaning(text) not in map(meaning, texts):
            raise PreregError(f"{name}={text}: no row has {text!r} there. {suggest(text, texts)}")
    if not any(part.rows for part in parts):
        raise PreregError("the filters leave no row.")


def notes_on(parts: Sequence[Part]) -> Iterator[str]:
    """What was ignored, or read under another name. A note that holds for many files is made once."""
    files: dict[str, dict[str, None]] = defaultdict(dict)
    used = {(part.sheet.name, header) for part in parts for header in part.sheet.used}
    for sheet in (part.sheet for part in parts):
        ignored = [repr(header) for header in sheet.unused if (sheet.name, header) not in used]
        if ignored and not parts[0].options.in_plan:  # a command's run must have every column anyway
            sheet.notes.append(f"ignored the column{'s' if ignored[1:] else ''} {listing(ignored, 20)}")
        for note in sheet.notes:
            files[note][sheet.name] = None
    return (f"{listing(names, 2)}: {note}" for note, names in files.items())
