"""Finds a table's columns in a sheet: one for each value, a long list of metrics, or one for each run."""

import re
from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from typing import NamedTuple

from ..errors import PreregError, count, listing, suggest
from ..plan.schema import StudyPlan
from .discovery import Source
from .labels import text_of
from .names import loose, match
from .numbers import Column
from .options import Options, scoped
from .sheets import Sheet

_RANGE = re.compile(r".*__(MIN|MAX)")


class Filter(NamedTuple):
    option: str
    name: str
    """As the user gave it, with the table if they named one."""
    header: str
    values: list[str]
    plain: bool
    """Whether it names no table."""


class Block(NamedTuple):
    """Rows that give the same value columns. A long sheet has a block for each metric."""

    rows: Sequence[int]
    values: dict[str, Column]
    run_id: str | None = None
    """The run that all the rows belong to, where the header names it."""


class Shape:
    """One sheet, read as one of the plan's tables."""

    def __init__(self, plan: StudyPlan, source: Source, options: Options) -> None:
        self.plan, self.table, self.options = plan, source.table, options
        spec = plan.outputs[source.table] if source.table else None
        self.keys, self.values = (dict(spec.keys), list(spec.values)) if spec else ({}, [])
        self.headers = options.headers(plan, source.table)
        self.filters = list(self._filters())
        others = [*(options.split or ())[:1], *(options.long or ()), *(f.header for f in self.filters)]
        forms = set(map(loose, [*self.headers.values(), *options.run_ids, *others]))
        self.sheet: Sheet = source.file.sheet(
            source.tab, lambda name: bool(name) and loose(name.rpartition(" - ")[2]) in forms
        )
        self.used: dict[int, str] = {}
        self.notes: list[str] = []
        self.seen: set[str] = set()
        """The plan's columns that the sheet turned out to have."""
        self.places = self._match(self.sheet.header, list(self.headers))
        self.used = {place: name for name, place in self.places.items()}
        self.id_place = next((p for p in map(self.find, options.run_ids) if p is not None), None)

    def _filters(self) -> Iterator[Filter]:
        for option, pairs in (("--where", self.options.where), ("--without", self.options.without)):
            for name in dict(pairs):
                table, header = scoped(self.plan, name)
                if table in (None, self.table):
                    values = [value for own, value in pairs if own == name]
                    yield Filter(option, name, self.headers.get(header, header), values, table is None)

    def _match(self, names: Sequence[str], wanted: Sequence[str]) -> dict[str, int]:
        found = match([self.headers[name] for name in wanted], names, self.sheet.top)
        places = {name: found[self.headers[name]] for name in wanted if self.headers[name] in found}
        for name, place in places.items():
            if (rival := next(own for own, other in places.items() if other == place)) != name:
                raise PreregError(
                    f"{self.sheet.top}: {names[place]!r} would be both {rival!r} and {name!r}. Mend --column."
                )
            if names[place] != self.headers[name]:
                self.notes.append(f"{names[place]!r} as {name}")
        self.seen |= set(places)
        return places

    def find(self, header: str) -> int | None:
        """The place of a column that an option names."""
        place = match([header], self.sheet.header, self.sheet.top).get(header)
        if place is not None:
            self.used.setdefault(place, header)
        return place

    def column(self, place: int, rows: Sequence[int]) -> Column:
        cells = self.sheet.rows
        return Column(self.sheet.header[place], rows, [cells[row][place] for row in rows])

    def lacks(self, name: str, more: str = "") -> PreregError:
        return PreregError(
            f"{self.sheet.top}: there is no column {self.headers[name]!r}. "
            f"{suggest(self.headers[name], self.ignored or self.sheet.header)} "
            f"Name yours with --column {name}=HEADER{more}."
        )

    @property
    def ignored(self) -> list[str]:
        return [name for i, name in enumerate(self.sheet.header) if name and i not in self.used]

    def blocks(self, rows: Sequence[int]) -> list[Block]:
        """The blocks of a sheet whose rows say whose they are."""
        self._require_keys()
        long = [self.find(header) for header in self.options.long or ()]
        if self.table and long and long[0] is not None and long[1] is not None:
            by_name: dict[str, list[int]] = defaultdict(list)
            for row in rows:
                by_name[text_of(self.sheet.rows[row][long[0]])].append(row)
            names = list(by_name)
            places = self._match(names, self.values)
            if rest := [repr(name) for i, name in enumerate(names) if i not in places.values()]:
                self.sheet.notes.append(f"{self.sheet.name}: ignored the metrics {listing(rest)}")
            blocks = [
                Block(own, {name: self.column(long[1], own)._replace(name=names[place])})
                for name, place in places.items()
                for own in [by_name[names[place]]]
            ]
            if rows and not blocks:
                raise self._no_values(names)
            return blocks
        values = {name: self.column(self.places[name], rows) for name in self.values if name in self.places}
        if self.table and not values:
            raise self._no_values(self.ignored)
        return [Block(rows, values)]

    def chart(self, rows: Sequence[int], run_ids: Container[object]) -> list[Block]:
        """The blocks of a sheet with a column `RUN - METRIC` for each run, as W&B exports a chart."""
        header = self.sheet.header
        by_run: dict[str, list[int]] = defaultdict(list)
        for place, name in enumerate(header):
            if " - " in name and not _RANGE.fullmatch(name):
                cuts = [name[: cut.start()] for cut in re.finditer(" - ", name)]
                by_run[next((cut for cut in reversed(cuts) if cut in run_ids), cuts[-1])].append(place)
        blocks = []
        for run_id, own in by_run.items():
            metrics = [header[place].removeprefix(f"{run_id} - ") for place in own]
            for name, i in self._match(metrics, self.values).items():
                filled = [row for row in rows if text_of(self.sheet.rows[row][own[i]])]
                self.used[own[i]] = name
                blocks.append(Block(filled, {name: self.column(own[i], filled)}, run_id))
                self._require_one_run(own[i], filled)
        if by_run and not blocks:
            raise self._no_values([name.rpartition(" - ")[2] for name in self.ignored])
        if blocks:
            self._require_keys()
        return blocks

    def _require_one_run(self, place: int, rows: Sequence[int]) -> None:
        """A line of a chart that has a range is an average over runs or steps, not what was logged."""
        name, cells = self.sheet.header[place], self.sheet.rows
        low, high = (self.find(f"{name}__{end}") for end in ("MIN", "MAX"))
        if low is None or high is None:
            return
        if ranged := [row for row in rows if cells[row][low] != cells[row][high]]:
            raise PreregError(
                f"{self.sheet.at(ranged[0])}: {name!r} is an average, since its __MIN and __MAX differ "
                f"in {count(len(ranged), 'row')}. Export the chart with no grouping or binning."
            )

    def _require_keys(self) -> None:
        for name in self.keys:
            if name not in self.places:
                raise self.lacks(name)

    def _no_values(self, names: Sequence[str]) -> PreregError:
        return PreregError(
            f"{self.sheet.top}: none of the values of the table {self.table!r} is here "
            f"({listing(self.headers[name] for name in self.values)}). It has: "
            f"{listing(dict.fromkeys(names), 20)}. Name yours with --column {self.values[0]}=HEADER or, if "
            "one column names the metric and another holds its value, with --long NAME=VALUE."
        )
