"""Makes a sheet plain, so that it has a column for each value and one number in each cell."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from ..errors import PreregError, listing
from .names import loose, match
from .sheets import ROW, UNLOGGED, Column, Sheet, limit, text_of

Meaning = tuple[str, Mapping[str, str]]
"""What a header says: which value its column holds, and the cells of other columns that go with it."""


def from_long(
    sheet: Sheet, columns: Sequence[Column], wanted: Sequence[str], fits: Callable[[str], object]
) -> list[str]:
    """Add a column for each metric that is wanted or `fits` a template. Return the names there are.

    `columns` are that of the names and that of the values.
    """
    texts, values = list(map(text_of, columns[0].cells)), columns[1]
    metrics = list(dict.fromkeys(texts))
    found = [metrics[i] for i in match(wanted, metrics, sheet.at()).values()]
    found += [metric for metric in metrics if metric not in found and fits(metric)]
    if others := [repr(metric) for metric in metrics if metric not in found]:
        sheet.notes.append(f"ignored the metrics {listing(others)}")
    sheet.columns = [column for column in sheet.columns if loose(column.header) not in map(loose, wanted)]
    for metric in found:
        cells = [cell if text == metric else UNLOGGED for text, cell in zip(texts, values.cells, strict=True)]
        sheet.columns.append(Column(metric, cells))
    return metrics


def stack(sheet: Sheet, read: Callable[[str], Meaning | None], *, sparse: bool = False) -> Sheet:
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

    def logged(cell: Any) -> bool:
        return bool(text_of(cell)) if sparse else cell is not UNLOGGED

    sizes = (max(sum(map(logged, column.cells)) for column in group.values()) for group in groups.values())
    limit(sheet.name, cells=sum(sizes) * len(rest))
    rows = [
        (row, dict(fields) | cells)
        for fields, group in groups.items()
        for row in range(len(sheet.lines))
        if (cells := {name: c.cells[row] for name, c in group.items() if logged(c.cells[row])})
    ]
    if not rows:
        raise PreregError(f"{sheet.name} has no rows of data.")
    plain = sheet.take(rest, [row for row, _ in rows])
    for header in dict.fromkeys(header for _, cells in rows for header in cells):
        plain.columns.append(Column(header, [cells.get(header, UNLOGGED) for _, cells in rows]))
    return plain


def from_chart(sheet: Sheet, key: str, wanted: Sequence[str]) -> Sheet:
    """A sheet with a column `RUN - METRIC` for each run, as W&B exports a chart. Another stays as it is."""
    by_header = dict(sheet.columns)

    def read(header: str) -> Meaning | None:
        cuts = re.finditer(" - ", header)
        if not (cut := next((cut for cut in cuts if match(wanted, [header[cut.end() :]], sheet.at())), None)):
            return None
        low, high = (by_header.get(f"{header}__{end}", by_header[header]) for end in ("MIN", "MAX"))
        if ranged := [row for row, cell in enumerate(low) if cell != high[row]]:
            problem = "is an average: its __MIN and __MAX differ. Export it with no grouping or binning."
            raise sheet.refusal(Column(header, by_header[header]), ranged[0], problem)
        return header[cut.end() :], {key: header[: cut.start()]}

    if any(map(read, by_header)):
        sheet.columns = [c for c in sheet.columns if " - " not in c.header or read(c.header)]
    return stack(sheet, read, sparse=True)


def from_lists(sheet: Sheet, columns: Collection[Column], values: Collection[str]) -> Sheet:
    """Give each place in the lists of these columns a row. The headers of the value columns are `values`."""
    lists = {header: cells for header, cells in columns if list in map(type, cells)}
    if not lists:
        return sheet
    rows: list[int] = []
    places: list[int] = []
    for row in range(len(sheet.lines)):
        sizes = {header: len(cells[row]) for header, cells in lists.items() if type(cells[row]) is list}
        # One number beside a list would be counted once for each of its places.
        sizes |= {h: 1 for h, cells in columns if h in values and h not in sizes and text_of(cells[row])}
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

    plain = sheet.take(sheet.columns, rows)
    for index, (header, cells) in enumerate(plain.columns):
        if header == ROW:
            plain.columns[index] = Column(ROW, [place + 1 for place in places])
        elif header in lists:
            plain.columns[index] = Column(header, list(map(item, cells, places)))
    return plain
