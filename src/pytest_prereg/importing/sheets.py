"""The form that every file takes once it is parsed: named columns of cells, with each row's line."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeVar

from ..errors import PreregError
from ..storage.tables import number_text
from .names import loose, match

MAX_BYTES = 250_000_000
MAX_ROWS = 2_000_000
MAX_CELLS = 20_000_000

_Answer = TypeVar("_Answer")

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

    def count_in(self, row: Sequence[Any]) -> int:
        # A chart's header is `RUN - METRIC`.
        return len(self.names & {loose(text_of(cell).rpartition(" - ")[2]) for cell in row})

    def fit(self, header: Iterable[str]) -> bool:
        forms = set(map(loose, header))
        return self.keys <= forms and bool(self.values & forms)


@dataclass(eq=False)
class Sheet:
    name: str
    columns: list[Column]
    lines: Sequence[int]
    header_line: int | None = None
    prefix: str = ":"
    """What stands between the name and a row's number in a message."""
    from_program: bool = True
    """Whether the format is one in which a point is always a decimal point."""
    long: tuple[str, str] | None = None
    """The headers of a metric's name and of its value, where the format has a row for each metric."""
    notes: list[str] = field(default_factory=list)
    used: set[str] = field(default_factory=set)
    """The headers that were looked for and found. The others are reported as ignored."""

    @property
    def header(self) -> list[str]:
        return [column.header for column in self.columns]

    @property
    def unused(self) -> list[str]:
        return [header for header in self.header if header and header not in self.used]

    @property
    def top(self) -> str:
        return f"{self.name}{self.prefix}{self.header_line}" if self.header_line else self.name

    def at(self, row: int) -> str:
        return f"{self.name}{self.prefix}{self.lines[row]}"

    def quote(self, column: Column, row: int) -> str:
        cell = column.cells[row]
        shown = repr(cell) if isinstance(cell, str) else str(cell)
        return f"{self.at(row)}: {shown:.60} in {column.header!r}"

    def refusal(self, column: Column, row: int, problem: str) -> PreregError:
        return PreregError(f"{self.quote(column, row)} {problem}")

    def find_all(self, headers: Sequence[str]) -> dict[str, Column]:
        """The columns of those headers that the sheet has. No column serves for two of them."""
        found = {header: self.columns[i] for header, i in match(headers, self.header, self.top).items()}
        self.used.update(column.header for column in found.values())
        return found

    def find(self, header: str) -> Column | None:
        return self.find_all([header]).get(header)

    def take(self, rows: Sequence[int]) -> "Sheet":
        """A sheet of these rows, which shares its notes with this one."""
        columns = [Column(header, [cells[row] for row in rows]) for header, cells in self.columns]
        return replace(self, columns=columns, lines=[self.lines[row] for row in rows])

    def each_row(self, columns: Sequence[Column], read: Callable[[int], _Answer]) -> list[_Answer]:
        """`read(row)` for every row. Rows that agree in these columns share one call."""
        answers: dict[str, _Answer] = {}
        # Cells are compared as text, since a list cannot be hashed, and True equals 1.
        rows = map(repr, zip(*(column.cells for column in columns), strict=True))
        return [
            answers[cells] if cells in answers else answers.setdefault(cells, read(row))
            for row, cells in enumerate(rows if columns else [""] * len(self.lines))
        ]


def text_of(cell: Any) -> str:
    """A cell as the text that a CSV file would hold."""
    if cell is None or cell is UNLOGGED:
        return ""
    return number_text(cell) if isinstance(cell, float) else str(cell).strip()


def limit(name: str, **sizes: int) -> None:
    """Refuse a file that has too many bytes, rows or cells."""
    limits = {"bytes": MAX_BYTES, "rows": MAX_ROWS, "cells": MAX_CELLS}
    for what, size in sizes.items():
        if size > limits[what]:
            raise PreregError(
                f"{name} holds {size:,} {what}, over the limit of {limits[what]:,}. Write only the rows and "
                "columns that the plan needs, or write several files."
            )
