"""Makes a sheet plain, so that it has a column for each value and one number in each cell."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..errors import PreregError, listing
from .names import loose, match
from .sheets import ROW, UNLOGGED, Column, Worksheet, limit, text_of

Meaning = tuple[str, Mapping[str, str]]
"""What a header says: which value its column holds, and the cells of other columns that go with it."""


def from_long(
    sheet: Worksheet, columns: Sequence[Column], wanted: Sequence[str], fits: Callable[[str], object]
) -> list[str]:
    """Add a column for each metric that is wanted or `fits` a template. Return the names there are.

    `columns` are that of the names and that of the values.
    """
    names, values = columns
    metrics = list(dict.fromkeys(map(text_of, names.distinct)))
    found = [metrics[i] for i in match(wanted, metrics, sheet.at()).values()]
    found += [metric for metric in metrics if metric not in found and fits(metric)]
    if others := [repr(metric) for metric in metrics if metric not in found]:
        sheet.notes.append(f"ignored the metrics {listing(others)}")
    sheet.columns = [column for column in sheet.columns if loose(column.header) not in map(loose, wanted)]
    distinct, texts = [*values.distinct, UNLOGGED], np.array(list(map(text_of, names.distinct)), object)
    for metric in found:
        codes = np.where((texts == metric)[names.codes], values.codes, len(distinct) - 1)
        sheet.columns.append(Column(metric, distinct, codes))
    return metrics


def stack(sheet: Worksheet, read: Callable[[str], Meaning | None], *, sparse: bool = False) -> Worksheet:
    """Put the columns whose headers have a meaning end to end. With none, the sheet stays as it is.

    In a `sparse` sheet an empty cell was not logged, as in a chart, which has the steps of all its runs.
    """
    groups: dict[tuple[tuple[str, str], ...], dict[str, Column]] = {}
    rest, unused = [], set(sheet.unused)
    for column in sheet.columns:
        if column.header not in unused or not (found := read(column.header)):
            rest.append(column)
            continue
        first = groups.setdefault(tuple(sorted(found[1].items())), {}).setdefault(found[0], column)
        if first is not column:
            raise PreregError(
                f"{sheet.at()}: {first.header!r} and {column.header!r} mean the same. Remove one."
            )
    if not groups:
        return sheet

    blocks = []
    for fields, group in groups.items():
        if sparse:
            group = {name: _unlogged_if_empty(column) for name, column in group.items()}
        logged = [column.test(lambda cell: cell is not UNLOGGED) for column in group.values()]
        rows = np.flatnonzero(np.any(logged, axis=0))
        columns = {name: Column.constant(name, text, len(rows)) for name, text in fields}
        blocks.append((rows, columns | {name: column.take(rows) for name, column in group.items()}))
    if not (size := sum(len(rows) for rows, _ in blocks)):
        raise PreregError(f"{sheet.name} has no rows of data.")
    limit(sheet.name, cells=size * len(rest))
    plain = sheet.take(rest, np.concatenate([rows for rows, _ in blocks]))
    for name in dict.fromkeys(name for rows, columns in blocks if len(rows) for name in columns):
        parts = (columns.get(name) or Column.constant(name, UNLOGGED, len(rows)) for rows, columns in blocks)
        plain.columns.append(Column.of(name, (cell for part in parts for cell in part.cells())))
    return plain


def _unlogged_if_empty(column: Column) -> Column:
    return replace(column, distinct=[cell if text_of(cell) else UNLOGGED for cell in column.distinct])


def from_chart(sheet: Worksheet, key: str, wanted: Sequence[str]) -> Worksheet:
    """A sheet with a column `RUN - METRIC` for each run, as W&B exports a chart. Another stays as it is."""
    by_header = {column.header: column for column in sheet.columns}

    def read(header: str) -> Meaning | None:
        cuts = re.finditer(" - ", header)
        if not (cut := next((cut for cut in cuts if match(wanted, [header[cut.end() :]], sheet.at())), None)):
            return None
        low, high = (by_header.get(f"{header}__{end}", by_header[header]).cells() for end in ("MIN", "MAX"))
        if ranged := [row for row, cell in enumerate(low) if cell != high[row]]:
            problem = "is an average: its __MIN and __MAX differ. Export it with no grouping or binning."
            raise sheet.refusal(by_header[header], ranged[0], problem)
        return header[cut.end() :], {key: header[: cut.start()]}

    if any(map(read, by_header)):
        sheet.columns = [c for c in sheet.columns if " - " not in c.header or read(c.header)]
    return stack(sheet, read, sparse=True)


def from_lists(sheet: Worksheet, columns: Collection[Column], values: set[str]) -> Worksheet:
    """Give each place in the lists of these columns a row. The headers of the value columns are `values`."""
    lists = {column.header: column.cells() for column in columns if column.has(list)}
    if not lists:
        return sheet
    rows: list[int] = []
    places: list[int] = []
    for row in range(len(sheet.lines)):
        sizes = {header: len(cells[row]) for header, cells in lists.items() if type(cells[row]) is list}
        # One number beside a list would be counted once for each of its places.
        sizes |= {c.header: 1 for c in columns if c.header in values - sizes.keys() and c.text(row)}
        if len(set(sizes.values()) - {0}) > 1:
            lengths = listing(f"{header!r} has {size}" for header, size in sizes.items())
            raise PreregError(
                f"{sheet.at(row)}: the lengths differ: {lengths}. Give each a table of its own."
            )
        size = max([1, *sizes.values()])
        rows += [row] * size
        places += range(size)
    limit(sheet.name, rows=len(rows), cells=len(rows) * len(sheet.columns))

    def item(cell: Any, place: int) -> Any:
        return cell if type(cell) is not list else cell[place] if cell else UNLOGGED

    plain = sheet.take(sheet.columns, np.array(rows))
    for index, column in enumerate(plain.columns):
        if column.header == ROW:
            plain.columns[index] = Column.of(ROW, (place + 1 for place in places))
        elif column.header in lists:
            plain.columns[index] = Column.of(column.header, map(item, column.cells(), places))
    return plain
