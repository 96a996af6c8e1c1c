"""Turns long tables, wide tables and charts into plain ones, which have a column for each value."""

import re
from collections.abc import Callable, Sequence

from ..errors import PreregError, listing
from .names import loose, match
from .sheets import UNLOGGED, Column, Sheet, limit, text_of


def from_long(sheet: Sheet, columns: Sequence[Column], wanted: Sequence[str]) -> list[str]:
    """Add the wanted metrics as columns, given those of names and of values. Return the names there are."""
    texts, values = list(map(text_of, columns[0].cells)), columns[1]
    metrics = list(dict.fromkeys(texts))
    found = [metrics[i] for i in match(wanted, metrics, sheet.at()).values()]
    if others := [repr(metric) for metric in metrics if metric not in found]:
        sheet.notes.append(f"ignored the metrics {listing(others)}")
    sheet.columns = [column for column in sheet.columns if loose(column.header) not in map(loose, wanted)]
    for metric in found:
        cells = [cell if text == metric else UNLOGGED for text, cell in zip(texts, values.cells, strict=True)]
        sheet.columns.append(Column(metric, cells))
    return metrics


def from_wide(sheet: Sheet, key: str, value: str, is_level: Callable[[str], bool]) -> Sheet:
    """A sheet with a column of `value` for each level of `key`, headed as in `3`, `seed3` or `seed_3`."""
    levels, unused = [], set(sheet.unused)
    for column in sheet.columns:
        bare = re.sub(rf"(?i)^{re.escape(key)}(?:[ _=:-]+|(?=\d))", "", column.header)
        if column.header in unused and (level := next(filter(is_level, [column.header, bare]), "")):
            levels.append((level, value, column))
    if not levels:
        raise PreregError(f"{sheet.at()}: no header names a {key}. There are: {listing(sheet.unused, 20)}.")
    return _stack(sheet, key, levels, chart=False)


def from_chart(sheet: Sheet, key: str, wanted: Sequence[str]) -> Sheet:
    """A sheet with a column `RUN - METRIC` for each run, as W&B exports a chart. Another stays as it is."""
    runs, by_header = [], dict(sheet.columns)
    for column in sheet.columns:
        cuts = re.finditer(" - ", header := column.header)
        if cut := next((cut for cut in cuts if match(wanted, [header[cut.end() :]], sheet.at())), None):
            runs.append((header[: cut.start()], header[cut.end() :], column))
            low, high = (by_header.get(f"{header}__{end}", column.cells) for end in ("MIN", "MAX"))
            if ranged := [row for row, cell in enumerate(low) if cell != high[row]]:
                problem = "is an average: its __MIN and __MAX differ. Export it with no grouping or binning."
                raise sheet.refusal(column, ranged[0], problem)
    return _stack(sheet, key, runs, chart=True) if runs else sheet


def _stack(sheet: Sheet, key: str, stacked: Sequence[tuple[str, str, Column]], *, chart: bool) -> Sheet:
    """Some columns end to end. Each comes after the level of `key` and the metric that it holds."""
    headers = {column.header for _, _, column in stacked}
    rest = [c for c in sheet.columns if c.header not in headers and not (chart and " - " in c.header)]
    found = [
        (row, level, metric, cell)
        for level, metric, column in stacked
        for row, cell in enumerate(column.cells)
        if not chart or text_of(cell)  # a chart has the steps of all its runs
    ]
    if not found:
        raise PreregError(f"{sheet.name} has no rows of data.")
    limit(sheet.name, cells=len(found) * len(rest))
    plain = sheet.take(rest, [row for row, _, _, _ in found])
    plain.columns.append(Column(key, [level for _, level, _, _ in found]))
    for name in dict.fromkeys(metric for _, metric, _ in stacked):
        plain.columns.append(Column(name, [x if metric == name else UNLOGGED for _, _, metric, x in found]))
    return plain
