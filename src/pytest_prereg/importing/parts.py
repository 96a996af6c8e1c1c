"""One sheet, read as a part of one of the plan's tables: reshaped, filtered, and with its columns found."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from functools import partial

import numpy as np

from ..errors import PreregError, listing, suggest
from ..plan.schema import CONFIRMATORY, StudyPlan
from . import reshape, states
from .files import File
from .labels import Labels
from .names import FIELD, fields_matching, loose, meaning
from .options import Options, scoped
from .sheets import NONE, ROW, Column, Wanted, Worksheet, group_rows, text_of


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
        options = options.over_plan(plan, table)
        self.plan, self.options, self.table, self.file = plan, options, table, file
        self.keys = plan.outputs[table].keys if table else {}
        self.values = list(plan.outputs[table].values) if table else []
        self.headers = options.headers(plan, table)
        self.keyed_by_path = not self.keys.keys().isdisjoint(fields)
        """Whether one run has many files, such as one for each checkpoint."""
        self.filtered: dict[str, set[str]] = {}
        """For each filter whose column is here, the texts in that column."""
        self.biting: set[str] = set()
        """The filters that left a row out."""
        sheet = file.sheet(table, tab, self._wanted(fields), options)
        self._take_planned_headers(sheet)
        self.sheet = sheet = self._plain(sheet, fields)
        self.run_id = next(filter(None, map(sheet.find, options.run_ids)), None)
        self.of_runs = self._filter(sheet.rows, None)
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
        states.require_finished(sheet, self.rows, self.columns.values(), options)

    @property
    def _planned(self) -> dict[str, str]:
        """The headers that the plan's `columns` give, where an import's options give no other."""
        given = self.plan.outputs[self.table].columns if self.table else {}
        named = {scoped(self.plan, name) for name, _ in self.options.columns}
        return {name: given[name] for name in given if named.isdisjoint({(None, name), (self.table, name)})}

    def _wanted(self, fields: Mapping[str, str]) -> Wanted:
        options, planned = self.options, self._planned
        headers = self.headers | planned
        names = [*self.headers.values(), *planned.values(), *options.named_headers(self.plan)]
        if "arm" in dict(options.wide) or "{arm}" in headers.values():
            names += [*self.plan.arms, *(text for _, text in options.arms)]
        values = [one[name] for one in (headers, self.headers) for name in self.values]
        values += (options.long or ())[1:]
        templates = [header for header in values if FIELD.search(header) and not FIELD.fullmatch(header)]
        elsewhere = {*fields, *FIELD.findall("".join(values))}
        keys = {headers[name] for name in self.keys if name not in elsewhere} - {ROW}
        return Wanted(set(map(loose, names)), set(map(loose, keys)), set(map(loose, values)), templates)

    def _take_planned_headers(self, sheet: Worksheet) -> None:
        """Files from elsewhere may have the plan's own names, in place of those that its command writes."""
        if not (planned := self._planned):
            return
        names = [header.rpartition(" - ")[2] for header in sheet.headers]
        if metrics := sheet.find("tag" if self.file.kind == "events" else (self.options.long or [NONE])[0]):
            names += set(map(text_of, metrics.distinct))
        there = set(map(loose, names))
        for name, header in planned.items():
            if loose(header) in there or loose(name) not in there:
                self.headers[name] = header

    def _plain(self, sheet: Worksheet, fields: Mapping[str, str]) -> Worksheet:
        options, headers, size = self.options, self.headers, len(sheet.lines)
        if ROW in headers.values():
            sheet.columns.append(Column.counting(ROW, size))
        for name, text in fields.items():
            if not (column := sheet.find(headers.get(name, name))):
                sheet.columns.append(Column.constant(headers.get(name, name), text, size))
                continue
            for row in group_rows([column], sheet.rows)[0]:
                if meaning(column.text(row)) != meaning(text):
                    raise sheet.refusal(column, row, f"differs from {text!r} in the file's path.")
        metrics = [headers[name] for name in self.values]
        long = sheet.find_all(("tag", "value") if self.file.kind == "events" else options.long or ())
        fits = partial(self._meaning, [(n, headers[n]) for n in self.values if FIELD.search(headers[n])])
        self.logged = reshape.from_long(sheet, list(long.values()), metrics, fits) if len(long) == 2 else []
        """The names of a long sheet's metrics."""
        found = sheet.find_all([*headers.values(), *options.named_headers(self.plan)])
        names = [*options.run_ids, *(options.split or ())[:1]]
        if templates := self._templates(sheet, found):
            wide, sheet = sheet, reshape.stack(sheet, partial(self._meaning, templates))
            if sheet is wide and self.file.kind != "events":  # a run may spread its tags over several files
                template, known = templates[0][1], listing(self.logged or sheet.unused, 20)
                raise PreregError(f"{sheet.at()}: no header fits {template!r}. There are: {known}.")
        elif names and not sheet.find_all([*names, headers[self.plan.unit_name]]):
            sheet = reshape.from_chart(sheet, names[0], metrics)
        found = sheet.find_all(list(headers.values()))
        values = {found[header].header for header in metrics if header in found}
        if not (self.keys or options.number_seeds or ROW in found or self._lists_its_runs(found)):
            return sheet  # nothing could tell the places in a list apart
        return reshape.from_lists(sheet, found.values(), values)

    def _lists_its_runs(self, found: Mapping[str, Column]) -> bool:
        headers = (header for name, header in self.headers.items() if name not in self.values)
        return any(found[header].has(list) for header in headers if header in found)

    def _templates(self, sheet: Worksheet, found: Mapping[str, Column]) -> list[tuple[str, str]]:
        """Each value that has a column for each seed, say, with the template of their headers."""
        headers = self.headers
        for key, value in self.options.wide:
            if key in headers and value in self.values and not found.keys() & {headers[key], headers[value]}:
                self.options.effects.add("--wide")
                marks = ["", *(key + mark for mark in (": ", " = ", *" _=:-", ""))]
                return [(value, f"{mark}{{{key}}}") for mark in marks]
        templates = [(name, headers[name]) for name in self.values if headers[name] not in found]
        templates = [(name, template) for name, template in templates if FIELD.search(template)]
        fields = {frozenset(FIELD.findall(template)) for _, template in templates}
        for field in set().union(*fields):
            if field not in headers.keys() - self.values:
                known = suggest(field, [name for name in headers if name not in self.values])
                raise PreregError(f"a header's template cannot give {field!r}. {known}")
            if headers[field] in found:
                raise PreregError(f"{sheet.at()}: both a template and a column or the path give {field!r}.")
        # One cell would stand for several seeds or keys, and be counted once for each.
        plain = [name for name in self.values if headers[name] in found]
        if len(fields) > 1 or (fields and plain):
            names = listing([*plain, *dict(templates)])
            raise PreregError(
                f"{sheet.at()}: {names} share a table, so they need templates with the same fields."
            )
        return templates

    def _meaning(self, templates: Sequence[tuple[str, str]], header: str) -> reshape.Meaning | None:
        for name, template in templates:
            # A template that is one field and no more fits any header, so the header must be a level.
            bare = FIELD.fullmatch(template)
            fields = {bare[1]: header} if bare else fields_matching(header, template, self.plan, self.keys)
            strict = bare or template != self.headers[name]
            if fields and (not strict or all(self._is_level(*field) for field in fields.items())):
                return self.headers[name], {self.headers[field]: text for field, text in fields.items()}
        return None

    def _is_level(self, key: str, text: str) -> bool:
        if key == "arm" or key in self.plan.grid:
            return bool(Labels(self.plan, CONFIRMATORY, self.options).find(key, text))
        numeric = self.keys.get(key) == "number" or (key == self.plan.unit_name and self.plan.seeded)
        return not numeric or isinstance(meaning(text), Decimal)

    def _filter(self, rows: np.ndarray, table: str | None) -> np.ndarray:
        """Those of the rows that pass the filters which name this table, or which name none."""
        for keep, pairs in ((True, self.options.where), (False, self.options.without)):
            for name in dict(pairs):
                scope, header = scoped(self.plan, name)
                if scope != table or not (column := self.sheet.find(self.headers.get(header, header))):
                    continue
                texts, asked = list(map(text_of, column.distinct)), {text for n, text in pairs if n == name}
                distinct = self.filtered[name] = set(texts)
                # Arms and run ids may be 1 and 001, so there an exact spelling names no other.
                named = asked & distinct if header == "arm" or column is self.run_id else set()
                meanings = set(map(meaning, asked - named))
                named |= {text for text in distinct if meaning(text) in meanings}
                passes = np.array([(text in named) == keep for text in texts])[column.codes[rows]]
                if not passes.all():
                    self.biting.add(name)
                    firsts = group_rows([column], rows[~passes])[0]
                    cells = dict.fromkeys(repr(column.text(row)) for row in firsts)
                    gone = self.sheet.rows_gone(rows, rows[passes])
                    self.sheet.notes.append(f"left out {gone}, with {header} {listing(cells, 4)}")
                    rows = rows[passes]
        return rows

    def _split(self, names: Column, template: str) -> None:
        fields = [fields_matching(text_of(cell), template, self.plan) for cell in names.distinct]
        for row in group_rows([names], self.of_runs)[0]:
            if not fields[names.codes[row]]:
                raise self.sheet.refusal(names, row, "does not fit --split. Mend that, or use --without.")
        for name in FIELD.findall(template):
            self.columns[name] = replace(names, distinct=[found and found[name] for found in fields])

    def near(self, name: str) -> list[str]:
        """The unread headers that end or begin with a column's name, as `test.score` and `score,none`."""
        if self.headers[name] == NONE:
            return []
        words = r"[\W_]".join(map(re.escape, re.split(r"[\W_]", name)))
        pattern = re.compile(rf".*[\W_]{words}|{words}[.,/].*", re.IGNORECASE)
        unread = (header for header in (*self.logged, *self.sheet.unused) if header not in self.sheet.used)
        return list(filter(pattern.fullmatch, unread))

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
            known = dict.fromkeys(other for part in parts for other in part.sheet.headers)
            raise PreregError(f"no file has the column {header!r}. {suggest(header, known)}")
    # One run need not have the rows that the plan leaves out of all.
    for name, text in options.where if options.in_plan else (*options.where, *options.without):
        texts = sorted({other for part in parts for other in part.filtered.get(name, ())})
        if meaning(text) not in map(meaning, texts):
            raise PreregError(f"{name}={text}: no row has {text!r} there. {suggest(text, texts)}")
    if not any(len(part.rows) for part in parts):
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
    for note, names in files.items():
        yield f"{'each of ' if len(names) > 1 else ''}{listing(names, 2)}: {note}"
