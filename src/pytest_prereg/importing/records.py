"""Reads JSON: one object on each line, a list of objects, one object, or a list of them inside either."""

import json
import re
from collections import defaultdict
from itertools import chain
from typing import Any

from ..errors import PreregError, listing
from .names import loose
from .options import Options
from .sheets import MAX_ROWS, Column, Sheet, Wanted, limit

Record = dict[str, Any]
_START = re.compile(r"\S")


def read_json(name: str, text: str, wanted: Wanted, options: Options) -> Sheet:
    limit(name, cells=text.count('":'))
    if text.count("{") > MAX_ROWS:
        limit(name, rows=1 + sum(1 for _ in re.finditer(r"\}[\s,]*\{", text)))
    records, lines = _parse(name, text)
    sheet = Sheet(name, [], lines)
    if len(lines) != len(records):
        sheet = Sheet(name, [], range(1, len(records) + 1), prefix=", record ")
    if lists := _nested_lists(records, wanted, options.records):
        if len(lists) > 1:
            raise PreregError(
                f"{name}: the lists {listing(map(repr, lists))} could each hold the table. "
                f"Choose with {options.spell('records', lists[0])}."
            )
        records = _unnest(name, records, lists[0], wanted)
        sheet = Sheet(name, [], range(1, len(records) + 1), prefix=f", {lists[0]} no. ", used={lists[0]})
    header = list(dict.fromkeys(chain.from_iterable(records)))
    limit(name, rows=len(records), cells=len(records) * len(header))
    sheet.columns = [Column(key, [record.get(key) for record in records]) for key in header]
    return sheet


def _flat(pairs: list[tuple[str, Any]]) -> Record:
    """An object, with the keys of those inside it joined by dots."""
    cells = []
    for key, value in pairs:
        if type(value) is dict:
            cells += [(f"{key}.{inner}", cell) for inner, cell in value.items()]
        else:
            cells.append((key, value))
    if len(record := dict(cells)) < len(cells):
        keys = sorted(key for key, _ in cells)
        twice = next(key for key, following in zip(keys, keys[1:], strict=False) if key == following)  # noqa: RUF007
        raise ValueError(f"{twice!r} is given twice")
    return record


def _number(text: str) -> float | str:
    """A JSON number. One that overflows, such as 1e999, stays text, to be refused with the other formats'."""
    number = float(text)
    return number if number - number == 0 else text


def _parse(name: str, text: str) -> tuple[list[Record], list[int]]:
    """The objects at the top of the text, or in its lists, and the line on which each value starts."""
    decode = json.JSONDecoder(object_pairs_hook=_flat, parse_float=_number).raw_decode
    records: list[Record] = []
    lines: list[int] = []
    line, begin, end = 1, 0, 0
    while found := _START.search(text, end):
        line += text.count("\n", begin, begin := found.start())
        try:
            value, end = decode(text, begin)
            more = value if isinstance(value, list) else [value]
            if not all(type(record) is dict for record in more):
                raise ValueError("it is neither an object nor a list of objects")
        except (ValueError, RecursionError) as error:
            problem = getattr(error, "msg", error)
            raise PreregError(
                f"{name}:{getattr(error, 'lineno', line)}: this JSON cannot be read ({problem})."
            ) from None
        records += more
        lines.append(line)
    return records, lines


def _nested_lists(records: list[Record], wanted: Wanted, chosen: str | None) -> list[str]:
    """The lists inside the records that could hold the table, unless the records themselves do."""
    outer = set(chain.from_iterable(records))
    if chosen in outer:
        return [chosen]
    if wanted.fit(outer):
        return []
    inner: dict[str, set[str]] = defaultdict(set)
    for record in records:
        for key, cell in record.items():
            if _is_records(cell):
                inner[key].update(*cell)
    outer = {key for key in outer if loose(key) not in wanted.values}
    if fitting := [key for key, header in inner.items() if wanted.fit(outer | header)]:
        return fitting
    # With one of the names, the message about the others can list the columns that there are.
    return [key for key, header in inner.items() if wanted.count_in(list(header))][:1]


def _is_records(cell: Any) -> bool:
    return isinstance(cell, list) and all(type(row) is dict for row in cell)


def _unnest(name: str, records: list[Record], key: str, wanted: Wanted) -> list[Record]:
    """The rows of a nested list. Each also gets what says whose it is, but no value, from around the list."""
    rows = []
    for number, record in enumerate(records, 1):
        if not record.get(key) or not _is_records(record[key]):
            raise PreregError(f"{name}, record {number}: {key!r} is no list of objects.")
        inner = set(map(loose, chain.from_iterable(record[key])))
        shared = (wanted.names | {"state", "status"}) - wanted.values - inner
        around = {other: cell for other, cell in record.items() if loose(other) in shared}
        rows += [around | row for row in record[key]]
    return rows
