"""Turns long tables, wide tables and charts into plain ones, which have a column for each value."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

from ..errors import PreregError, count, listing
from .names import loose, match
from .sheets import UNLOGGED, Column, Sheet, limit, text_of


def from_long(sheet: Sheet, names: Column, values: Column, wanted: Sequence[str]) -> Sheet:
    """A sheet in which one column names a metric, and another holds its value."""
    texts = list(map(text_of, names.cells))
    metrics = list(dict.fromkeys(texts))
    found = [metrics[i] for i in match(wanted, metrics, sheet.top).values()]
    if texts and not found:
        raise PreregError(
            f"{sheet.top}: {names.header!r} names none of the metrics {listing(wanted)}. "
            f"It has: {listing(metrics, 20)}."
        )
    if others := [repr(metric) for metric in metrics if metric not in found]:
        sheet.notes.append(f"{sheet.name}: ignored the metrics {listing(others)}")
    columns = [column for column in sheet.columns if loose(column.header) not in map(loose, found)]
    for metric in found:
        cells = [cell if text == metric else UNLOGGED for text, cell in zip(texts, values.cells, strict=True)]
        columns.append(Column(metric, cells))
    return replace(sheet, columns=[column for column in columns if column is not values])


def _stack(sheet: Sheet, key: str, parts: Sequence[tuple[str, str, Column]], *, sparse: bool) -> Sheet:
    """Some columns, end to end. Each part has the level of `key` and the metric that its column holds."""
    stacked = {id(column) for _, _, column in parts}
    sheet.used.update(column.header for _, _, column in parts)
    rest = [c for c in sheet.columns if id(c) not in stacked and not (sparse and " - " in c.header)]
    cells = [
        (row, level, metric, cell)
        for level, metric, column in parts
        for row, cell in enumerate(column.cells)
        if not sparse or text_of(cell)
    ]
    limit(sheet.name, rows=len(cells), cells=len(cells) * len(rest))
    plain = replace(sheet, columns=rest).take([row for row, _, _, _ in cells])
    plain.columns.append(Column(key, [level for _, level, _, _ in cells]))
    for name in dict.fromkeys(metric for _, metric, _ in parts):
        plain.columns.append(Column(name, [x if metric == name else UNLOGGED for _, _, metric, x in cells]))
    return plain


def from_wide(sheet: Sheet, key: str, value: str, is_level: Callable[[str], bool]) -> Sheet:
    """A sheet with a column of `value` for each level of `key`, headed as in `3`, `seed3` or `seed_3`."""
    parts = []
    for column in sheet.columns:
        level = re.sub(rf"(?i)^{re.escape(key)}(?:[ _=:-]+|(?=\d))", "", column.header)
        level = column.header if is_level(column.header) else level
        if column.header in sheet.unused and is_level(level):
            parts.append((level, value, column))
    if not parts:
        raise PreregError(
            f"{sheet.top}: no column is headed by a {key}. It has: {listing(sheet.unused, 20)}."
        )
    return _stack(sheet, key, parts, sparse=False)


def from_chart(sheet: Sheet, key: str, wanted: Sequence[str]) -> Sheet:
    """A sheet with a column `RUN - METRIC` for each run, as W&B exports a chart. Any other stays as it is."""
    parts = []
    by_header = dict(sheet.columns)
    for column in sheet.columns:
        cuts = [
            (column.header[: cut.start()], column.header[cut.end() :])
            for cut in re.finditer(" - ", column.header)
        ]
        for run, metric in cuts:
            if match(wanted, [metric], sheet.top):
                parts.append((run, metric, column))
                low, high = (by_header.get(f"{column.header}__{end}", column.cells) for end in ("MIN", "MAX"))
                if ranged := [row for row, cell in enumerate(low) if cell != high[row]]:
                    raise PreregError(
                        f"{sheet.at(ranged[0])}: {column.header!r} is an average, since its __MIN and __MAX "
                        f"differ in {count(len(ranged), 'row')}. Export the chart with no grouping or "
                        "binning."
                    )
                break
    return _stack(sheet, key, parts, sparse=True) if parts else sheet
