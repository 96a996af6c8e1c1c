"""Reads JSON: one object on each line, a list of objects, one object, or a list of them inside these."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np

from ..errors import PreregError, listing
from .names import loose
from .options import Options
from .sheets import LIMITS, Column, Wanted, Worksheet, limit
from .states import MARKS

Record = dict[str, Any]
_BETWEEN = re.compile(r"(?:\s+|(?:#|//).*)*+")  # space and comment lines


def read_json(name: str, text: str, wanted: Wanted, options: Options) -> Worksheet:
    limit(name, cells=text.count('":'))
    if text.count("{") > LIMITS["rows"]:
        limit(name, rows=1 + sum(1 for _ in re.finditer(r"\}[\s,]*\{", text)))
    records, lines = _parse(name, text)
    sheet = Worksheet(name, [], np.array(lines))
    if len(lines) != len(records):
        sheet = Worksheet.numbered(name, "record", [], len(records))
    read: list[str] = []
    while options.records not in read and (lists := _nested_lists(records, wanted, options.records)):
        if len(lists) > 1:
            choose = options.spell("records", lists[0])
            raise PreregError(f"{name}: {listing(lists)} could each hold the table. Choose with {choose}.")
        if not all(record.get(lists[0]) and _is_list(record[lists[0]]) for record in records):
            raise PreregError(f"{name}: {lists[0]!r} is not a list of objects in every record.")
        records = [row for record in records for row in _unnest(record, lists[0], wanted)]
        read.append(lists[0])
        sheet = Worksheet.numbered(name, f"{lists[0]} no.", [], len(records))
        sheet.used.update(read)
        sheet.notes.append(f"read the list {lists[0]!r}")
    header = list(dict.fromkeys(chain.from_iterable(records)))
    limit(name, rows=len(records), cells=len(records) * len(header))
    sheet.columns = [Column.of(key, [record.get(key) for record in records]) for key in header]
    return sheet


def _flat(pairs: list[tuple[str, Any]]) -> Record:
    """An object, with the keys of those inside it joined by dots."""
    if len(record := dict(pairs)) == len(pairs) and dict not in map(type, record.values()):
        return record  # as most are, which halves the time
    cells = [pair for pair in pairs if type(pair[1]) is not dict]
    for key, value in pairs:
        if type(value) is dict:
            cells += [(f"{key}.{inner}", cell) for inner, cell in value.items()]
    if len(record := dict(cells)) < len(cells):
        raise ValueError(f"{Counter(key for key, _ in cells).most_common(1)[0][0]!r} is given twice")
    return record


def _is_list(cell: Any) -> bool:
    return isinstance(cell, list) and all(type(row) is dict for row in cell)


def _parse(name: str, text: str) -> tuple[list[Record], list[int]]:
    """The objects at the top of the text, or in its lists, and the line on which each value starts."""
    decode = json.JSONDecoder(object_pairs_hook=_flat).raw_decode
    records, lines, line, begin, end = [], [], 1, 0, 0
    while (gap := _BETWEEN.match(text, end)) and gap.end() < len(text):
        line += text.count("\n", begin, gap.end())
        try:
            value, end = decode(text, begin := gap.end())
            if not _is_list(more := value if isinstance(value, list) else [value]):
                raise ValueError("it is neither an object nor a list of objects")
        except (ValueError, RecursionError) as error:
            line, problem = getattr(error, "lineno", line), getattr(error, "msg", error)
            raise PreregError(f"{name}:{line}: this JSON cannot be read ({problem}).") from None
        records += more
        lines.append(line)
    return records, lines


def _keys_within(cell: Any) -> Iterator[str]:
    """Those of the objects in a list, and in their lists."""
    for row in cell if _is_list(cell) else ():
        yield from row
        for inner in row.values():
            yield from _keys_within(inner)


def _nested_lists(records: list[Record], wanted: Wanted, chosen: str | None) -> list[str]:
    """The lists that hold the `chosen` one or else, unless the records have the table, values of it."""
    outer = set(chain.from_iterable(records))
    if chosen in outer:
        return [str(chosen)]
    here = wanted.keys <= set(map(loose, outer)) and any(map(wanted.is_value, outer))
    if here and not chosen:
        return []
    inner: dict[str, set[str]] = defaultdict(set)
    for key, cell in chain.from_iterable(record.items() for record in records):
        if _is_list(cell):
            inner[key].update(_keys_within(cell))
    around = [key for key, names in inner.items() if chosen in names]
    return around or [key for key, names in inner.items() if not here and any(map(wanted.is_value, names))]


def _unnest(record: Record, key: str, wanted: Wanted) -> list[Record]:
    """The rows of a nested list. Each also gets what says whose it is, but no value, from around the list."""
    shared = (wanted.names | MARKS) - wanted.values
    shared -= set(map(loose, set().union(*record[key])))
    around = {name: cell for name, cell in record.items() if loose(name) in shared}
    return [around | row for row in record[key]]
