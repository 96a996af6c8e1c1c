"""The form that every file takes once it is parsed: named columns of cells, with each row's line."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from ..errors import PreregError, count
from ..storage.tables import number_text
from .names import FIELD, as_pattern, loose, match

LIMITS = {"bytes": 250_000_000, "rows": 2_000_000, "cells": 20_000_000}
ROW, NONE = "#row", "#none"
"""In place of a header: the number of each row, and that the files lack the column."""
UNLOGGED = object()
"""A cell whose value is known not to have been measured. An empty cell may also be a NaN."""


class Column(NamedTuple):
    header: str
    cells: Sequence[Any]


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
        return min(
            2, len({loose(text) for text in texts if loose(text) in self.names or self.is_value(text)})
        )


@dataclass(eq=False)
class Sheet:
    name: str
    columns: list[Column]
    lines: Sequence[int]
    prefix: str = ":"
    """What stands between the name and a row's number in a message."""
    top: str = ""
    """What follows the name in a message about the header."""
    from_program: bool = True
    """Whether the format is one in which a point is always a decimal point."""
    notes: list[str] = field(default_factory=list)
    used: set[str] = field(default_factory=set)
    """The headers that were looked for and found. The others are reported as ignored."""

    @property
    def unused(self) -> list[str]:
        return [header for header, _ in self.columns if header not in ("", ROW) and header not in self.used]

    def at(self, row: int | None = None) -> str:
        return self.name + (self.top if row is None else f"{self.prefix}{self.lines[row]}")

    def refusal(self, column: Column, row: int, problem: str) -> PreregError:
        text = text_of(column.cells[row])
        return PreregError(f"{self.at(row)}: {text!r:.60} in {column.header!r} {problem}")

    def find_all(self, headers: Sequence[str]) -> dict[str, Column]:
        places = match(headers, [header for header, _ in self.columns], self.at())
        self.used.update(self.columns[place].header for place in places.values())
        return {header: self.columns[place] for header, place in places.items()}

    def find(self, header: str) -> Column | None:
        return self.find_all([header]).get(header)

    def rows_gone(self, before: Collection[int], after: Collection[int]) -> str:
        """How many of the file's own rows a filter took. Once reshaped, one of those is several here."""
        gone = {self.lines[row] for row in set(before).difference(after)}
        whole = gone.isdisjoint(self.lines[row] for row in after)
        return count(len(gone), "row") if whole else f"values in {count(len(gone), 'row')}"

    def take(self, columns: Sequence[Column], rows: Sequence[int]) -> "Sheet":
        """A sheet of these columns and rows, which shares its notes with this one."""
        taken = [Column(header, [cells[row] for row in rows]) for header, cells in columns]
        return replace(self, columns=taken, lines=[self.lines[row] for row in rows])


def each_row(columns: Sequence[Column], rows: Sequence[int], read: Callable[[int], Any]) -> list[Any]:
    """`read(row)` for each of the rows. Those that agree in these columns share one call."""
    answers: dict[str, Any] = {}
    # Cells are compared as text, since a list cannot be hashed, and True equals 1.
    texts = [repr([cells[row] for _, cells in columns]) for row in rows]
    for row, text in zip(rows, texts, strict=True):
        if text not in answers:
            answers[text] = read(row)
    return [answers[text] for text in texts]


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
