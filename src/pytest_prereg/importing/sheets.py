"""The form that every file takes once it is parsed: named columns of cells, with each row's line."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from ..errors import PreregError, count
from ..storage.tables import number_text
from .names import FIELD, as_pattern, loose, match

LIMITS = {"bytes": 250_000_000, "rows": 2_000_000, "cells": 20_000_000}
ROW, NONE = "#row", "#none"
"""In place of a header: the number of each row, and that the files lack the column."""
UNLOGGED = object()
"""A cell whose value is known not to have been measured. An empty cell may also be a NaN."""


@dataclass(frozen=True, eq=False)
class Column:
    """A column as its distinct cells, so that work is done once for each of those, and not for each row."""

    header: str
    distinct: Sequence[Any]
    """It may repeat a few, and have cells that no row has, once rows were left out."""
    codes: np.ndarray
    """For each row, the place of its cell in `distinct`."""

    @classmethod
    def of(cls, header: str, cells: Iterable[Any]) -> "Column":
        cells = list(cells)
        # A list cannot be hashed, True equals 1, and -0.0 equals 0.0.
        keys = [cell if type(cell) in (str, int, float) and cell else (repr(cell),) for cell in cells]
        distinct = dict(zip(keys, cells, strict=True))
        places = {key: place for place, key in enumerate(distinct)}
        return cls(header, list(distinct.values()), np.fromiter(map(places.__getitem__, keys), np.int32))

    @classmethod
    def constant(cls, header: str, cell: Any, rows: int) -> "Column":
        return cls(header, [cell], np.broadcast_to(np.int32(0), rows))

    @classmethod
    def counting(cls, header: str, rows: int) -> "Column":
        return cls(header, range(1, rows + 1), np.arange(rows))

    def __getitem__(self, row: int) -> Any:
        return self.distinct[self.codes[row]]

    def text(self, row: int) -> str:
        return text_of(self[row])

    def cells(self) -> list[Any]:
        return list(map(list(self.distinct).__getitem__, self.codes.tolist()))

    def take(self, rows: np.ndarray) -> "Column":
        return Column(self.header, self.distinct, self.codes[rows])

    def test(self, holds: Callable[[Any], object]) -> np.ndarray:
        """For each row, whether something holds of its cell."""
        used, places = np.unique(self.codes, return_inverse=True)
        return np.array([bool(holds(self.distinct[code])) for code in used.tolist()], bool)[places]

    def has(self, kind: type) -> bool:
        if isinstance(self.distinct, ArrowCells):
            return kind is str and self.distinct.array.type in ("string", "large_string")
        return kind in map(type, self.distinct)


@dataclass
class ArrowCells(Sequence[Any]):
    """The distinct cells of a long column, in an array of pyarrow's. They are texts or numbers, or None."""

    array: Any

    def __len__(self) -> int:
        return len(self.array)

    def __getitem__(self, place: Any) -> Any:
        return self.array[place].as_py()

    def __iter__(self) -> Iterator[Any]:
        return iter(self.array.to_pylist())


def from_arrow(header: str, cells: Any) -> Column:
    from ..storage import arrow

    distinct, codes = arrow.factorize(arrow.in_one_piece(cells))
    return Column(header, ArrowCells(distinct), codes)


def group_rows(columns: Iterable[Column], rows: np.ndarray) -> tuple[list[int], np.ndarray]:
    """The first row of each group that agrees in these columns, in their order, and each row's group."""
    firsts, groups = np.arange(min(1, len(rows))), np.zeros(len(rows), int)
    for column in columns:
        if len(column.distinct) > 1:
            pairs = groups * len(column.distinct) + column.codes[rows]
            _, firsts, groups = np.unique(pairs, return_index=True, return_inverse=True)
    order = np.argsort(firsts)
    return rows[firsts[order]].tolist(), np.argsort(order)[groups]


class Wanted(NamedTuple):
    """The names that are looked for, in their loose forms. They show where in a file the table is."""

    names: set[str]
    keys: set[str]
    values: set[str]
    templates: Sequence[str] = ()
    """Of the values' headers, such as `split{seed}_score`."""

    def is_value(self, header: str) -> bool:
        patterns = (".+".join(map(as_pattern, FIELD.split(one)[::2])) for one in self.templates)
        return loose(header) in self.values or any(re.fullmatch(one, header, re.I) for one in patterns)

    def score(self, row: Sequence[Any]) -> int:
        """How many of the names a row has, up to two. A chart's header has them as in `RUN - METRIC`."""
        texts = {text_of(cell).rpartition(" - ")[2] for cell in row}
        found = {loose(text) for text in texts if loose(text) in self.names or self.is_value(text)}
        return min(2, len(found))


@dataclass(eq=False)
class Worksheet:
    name: str
    columns: list[Column]
    lines: np.ndarray
    """The number of each row in its file."""
    prefix: str = ":"
    """What stands between the name and a row's number in a message."""
    top: str = ""
    """What follows the name in a message about the header."""
    from_program: bool = True
    """Whether the format is one in which a point is always a decimal point."""
    notes: list[str] = field(default_factory=list)
    used: set[str] = field(default_factory=set)
    """The headers that were looked for and found. The others are reported as ignored."""

    @classmethod
    def numbered(cls, name: str, noun: str, columns: list[Column], rows: int) -> "Worksheet":
        """The sheet of a file whose rows have no lines, and are counted from 1."""
        return cls(name, columns, np.arange(1, rows + 1), f", {noun} ")

    @property
    def headers(self) -> list[str]:
        return [column.header for column in self.columns]

    @property
    def unused(self) -> list[str]:
        return [header for header in self.headers if header not in ("", ROW) and header not in self.used]

    @property
    def rows(self) -> np.ndarray:
        return np.arange(len(self.lines), dtype=np.int32)

    def at(self, row: int | None = None) -> str:
        return self.name + (self.top if row is None else f"{self.prefix}{self.lines[row]}")

    def refusal(self, column: Column, row: int, problem: str) -> PreregError:
        return PreregError(f"{self.at(row)}: {column.text(row)!r:.60} in {column.header!r} {problem}")

    def find_all(self, headers: Sequence[str]) -> dict[str, Column]:
        places = match(headers, self.headers, self.at())
        self.used.update(self.columns[place].header for place in places.values())
        return {header: self.columns[place] for header, place in places.items()}

    def find(self, header: str) -> Column | None:
        return self.find_all([header]).get(header)

    def rows_gone(self, before: np.ndarray, after: np.ndarray) -> str:
        """How many of the file's own rows a filter took. Once reshaped, one of those is several here."""
        gone = np.unique(self.lines[np.setdiff1d(before, after)])
        rows = count(len(gone), "row")
        return f"values in {rows}" if np.isin(gone, self.lines[after]).any() else rows

    def take(self, columns: Iterable[Column], rows: np.ndarray) -> "Worksheet":
        """A sheet of these columns and rows, which shares its notes with this one."""
        return replace(self, columns=[column.take(rows) for column in columns], lines=self.lines[rows])


def text_of(cell: Any) -> str:
    """A cell as the text that a CSV file would hold."""
    if cell is None or cell is UNLOGGED:
        return ""
    return number_text(cell) if isinstance(cell, float) else str(cell).strip()


def limit(name: str, **sizes: int) -> None:
    for what, size in sizes.items():
        if size > LIMITS[what]:
            raise PreregError(
                f"{name} holds {size:,} {what}, over the limit of {LIMITS[what]:,}. Write only the rows and "
                "columns that the plan needs, or write several files."
            )
